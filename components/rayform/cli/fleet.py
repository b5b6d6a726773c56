"""`rayform submit`."""

import dataclasses
import json
import re
import shlex
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import click
from pydantic.alias_generators import to_camel, to_snake

from rayform import stackfile
from rayform.cli.observe import open_stack
from rayform.cli.offline import json_option
from rayform.cli.online import WithCommand, duration
from rayform.cli.ranking_table import print_ranking
from rayform.cli.state import State
from rayform.findings import InvalidStack, RayformError, printable, suggest
from rayform.fleet.dispatch import Dispatcher, Run, survey
from rayform.fleet.member import Member, Place
from rayform.fleet.ranking import CRITERIA, Ordering, rank
from rayform.folders import zip_folder
from rayform.plan.offer import Offer
from rayform.spec.parse import parse_block
from rayform.spec.submission import Batch, Submission
from rayform.stackfile.document import read
from rayform.support.nested import compact
from rayform.targets.common.condition import SELF_SUSPENDED

# The options that can change a declared job.
_OF_A_JOB = {"workingDir", "checkpoints", "retries", "hangTimeout", "deadline"}


def _pair(text: str) -> tuple[str, str]:
    name, equals, amount = text.rpartition("=")
    if not equals:
        raise ValueError(f"Write {text}=AMOUNT.")
    return name, amount


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.isidentifier()):
        raise ValueError("Write KEY=VALUE.")
    return name, value


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z]([-a-z0-9]{0,36}[a-z0-9])?", text):
        raise ValueError("Use at most 38 lower-case letters, digits and '-', and start with a letter.")
    return text


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _log(text: str) -> None:
    click.echo(printable(text), err=True)


@click.command(cls=WithCommand)
@click.argument("stacks", metavar="STACK... [-- COMMAND]", nargs=-1, required=True)
@click.option(
    "--batch",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Run the jobs in this YAML file instead of COMMAND.",
)
@click.option(
    "--job", "declared", metavar="NAME", help="Run this job of the stack again. COMMAND replaces its own."
)
@click.option("--name", type=_name, metavar="NAME", help="Name the run, for `status`, `logs` and `cancel`.")
@click.option(
    "--env",
    type=_variable,
    metavar="KEY=VALUE",
    multiple=True,
    help="Set a variable. It must not be a secret.",
)
@click.option(
    "--checkpoints", metavar="FOLDER", help="Give the run a folder in here, and go on after a lost machine."
)
@click.option(
    "--resume",
    metavar="RUN",
    help="Go on from the checkpoints of this earlier run. Give its name, its ID or its checkpoints' folder.",
)
@click.option("--retries", metavar="0", help="Try the job this many more times after an error of its own.")
@click.option(
    "--hang-timeout", metavar="20m", help="End an attempt that shows no sign of life for this long."
)
@click.option("--deadline", metavar="12h", help="End the run after this long.")
@click.option("--cpus", metavar="1", help="The CPUs that the job needs on each node.")
@click.option("--gpus", metavar="0", help="The GPUs that the job needs on each node.")
@click.option("--memory", metavar="8Gi", help="The memory that the job needs on each node.")
@click.option(
    "--resource",
    "resources",
    type=_pair,
    metavar="NAME=1",
    multiple=True,
    help="A custom Ray resource that the job needs on each node.",
)
@click.option("--nodes", metavar="1", help="The number of such nodes that the job needs.")
@click.option("--reserve", is_flag=True, help="Run COMMAND on such a node, and hold its resources.")
@click.option("--working-dir", metavar="FOLDER", help="Upload this folder, and start the job in it.")
@click.option("--data", type=_pair, metavar="NAME=500G", multiple=True, help="A dataset that the job reads.")
@click.option(
    "--policy",
    type=_words,
    metavar="owned,price",
    help="Rank clusters by these criteria, in order: any of owned, price, region, carbon and data.",
)
@click.option("--region", "regions", type=_words, metavar="A,B", help="Prefer these regions, in this order.")
@click.option(
    "--max-hourly",
    metavar="DOLLARS",
    type=click.FloatRange(0),
    help="The most dollars an hour that a job may cost.",
)
@click.option("--explain", is_flag=True, help="Show how the clusters were ranked.")
@click.option("--dry-run", is_flag=True, help="Show the ranking, and submit nothing.")
@click.option(
    "--wait/--no-wait",
    default=True,
    help="Wait for the job to end, which is the default. Otherwise the cluster holds it.",
)
@click.option(
    "--timeout",
    type=duration,
    metavar="1h",
    help="How long to wait for a cluster with room. By default there is no limit.",
)
@click.option(
    "--patience",
    "unreachable_timeout",
    type=duration,
    default="60s",
    metavar="60s",
    help="How long a cluster may fail to answer before its job counts as lost.",
)
@click.option("--rerun", is_flag=True, help="Submit a lost job again, although it may then run twice.")
@json_option
def submit(
    stacks: tuple[str, ...],
    command: list[str],
    batch: Path | None,
    declared: str | None,
    name: str | None,
    env: tuple[tuple[str, str], ...],
    resume: str | None,
    policy: list[str] | None,
    regions: list[str] | None,
    max_hourly: float | None,
    explain: bool,
    dry_run: bool,
    wait: bool,
    timeout: float | None,
    unreachable_timeout: float,
    rerun: bool,
    as_json: bool,
    **needs: Any,
) -> None:
    """Run a job on the best cluster of several stacks.

    rayform streams the job's log and exits with the job's status.

    Put `--` before the command: rayform submit lab prod --gpus 8 -- python train.py
    """
    given = {
        to_camel(key): dict(value) if isinstance(value, tuple) else value
        for key, value in needs.items()
        if value
    }
    if (batch and (command or given or declared or name or resume)) or not (
        batch or command or declared or explain or dry_run
    ):
        raise click.UsageError("Give either a command after `--`, with its needs, or --job, or --batch.")
    if declared and (stacks[1:] or dry_run or given.keys() - _OF_A_JOB):
        raise click.UsageError("--job takes one STACK, and runs the job where that declares it.")
    order, place = _order(policy, regions, has_data="data" in given), None
    if declared:
        first, place = _again(stacks[0], declared, name, command, given)
        runs = [first]
    else:
        runs = (
            _batch(batch)
            if batch
            else [_run(name or "job", _parsed(_with_command(command, given)), Path.cwd())]
        )
    for run in runs:
        run.job = _with_env(run.job, dict(env))
    if resume:
        _resume(runs[0], stacks, resume)
    members, chosen = [] if declared else _members(stacks), Ordering(order, regions or (), max_hourly)
    _require_known("region", regions or (), [member.offer.region or "" for member in members])
    held = [name for member in members for name in member.offer.data]
    _require_known("dataset", [name for run in runs for name in run.job.data], held)

    only_ranks = dry_run or not (batch or command or declared)
    try:
        if only_ranks:
            _rank_only(runs, members, chosen, is_quiet=as_json)
        else:
            watch = None if batch else partial(click.echo, nl=False, err=as_json)
            placed, timeouts = partial(_placed, explain), (unreachable_timeout, timeout)
            _dispatch(Dispatcher(members, chosen, _log, placed, watch, wait, rerun, *timeouts), runs, place)
    finally:
        for member in members:
            member.close()
    if as_json:
        click.echo(json.dumps({"jobs": [_as_data(run) for run in runs]}, indent=2))
    sys.exit(_status_of_ranking(runs) if only_ranks else _exit_status(runs, is_batch=bool(batch)))


def _resume(run: Run, stacks: Sequence[str], earlier: str) -> None:
    from rayform.status.runs import NoSuchRun, folder_to_resume

    try:
        folder = folder_to_resume((open_stack(stackfile.load(stack))[0] for stack in stacks), earlier)
    except NoSuchRun as error:
        raise click.UsageError(str(error)) from None
    checkpoints, _, run.resumes = folder.rpartition("/")
    checked = _parsed({"entrypoint": run.job.entrypoint, "checkpoints": checkpoints})
    run.job = run.job.model_copy(update={"checkpoints": checked.checkpoints})
    _log(f"{run.name}: goes on from {folder}")


def _order(policy: list[str] | None, regions: list[str] | None, has_data: bool) -> list[str]:
    order = policy or [*(["region"] if regions else []), *(["data"] if has_data else []), *Ordering.order]
    if unknown := next((name for name in order if name not in CRITERIA), None):
        message = f"There is no {unknown}. {suggest(unknown, CRITERIA)}"
        raise click.BadParameter(message, param_hint="--policy")
    if "region" in order and not regions:
        raise click.UsageError("The region policy needs --region.")
    return order


def _rank_only(runs: list[Run], members: list[Member], chosen: Ordering, is_quiet: bool) -> None:
    candidates = survey(members)
    for run in runs:
        run.ranking = rank(run.job, candidates, chosen)
        if not is_quiet:
            print_ranking(run, err=False)


def _placed(explain: bool, run: Run) -> None:
    if explain and run.ranking:
        print_ranking(run, err=True)
    _log(f"{run.name}: submitted to {run.place and run.place.name} as {run.id}")


def _dispatch(dispatcher: Dispatcher, runs: list[Run], place: Place | None) -> None:
    try:
        if place and not dispatcher.start(runs[0], place.name, lambda: place):
            runs[0].status = "unplaced"
        dispatcher.run(runs)
    except KeyboardInterrupt:
        submitted = (run for run in runs if run.status == "submitted")
        if going := "".join(f"\n{run.id} goes on at {run.place.name}." for run in submitted if run.place):
            _log(f"{going} `rayform logs` follows a run, and `rayform cancel` stops it.")
        raise


def _status_of_ranking(runs: list[Run]) -> int:
    return 0 if all(any(each.takes_it for each in run.ranking) for run in runs) else 1


def _exit_status(runs: list[Run], is_batch: bool) -> int:
    failed = [run for run in runs if run.status not in ("succeeded", "submitted")]
    code = (failed[0].exit_code or 1) if failed and not is_batch else int(bool(failed))
    return code if code >= 0 else 128 - code


def _require_known(what: str, names: Sequence[str], known: list[str]) -> None:
    for name in (name for name in names if name not in known):
        hint = suggest(name, filter(None, known)) if any(known) else "Declare it in `rayform:site`."
        raise click.UsageError(f"No stack has the {what} {name}. {hint}")


def _run(name: str, job: Any, root: Path) -> Run:
    return Run(name, job, zip_folder(root / job.folder, follow_links=True) if job.folder else b"")


def _with_command(command: list[str], given: dict[str, Any]) -> dict[str, Any]:
    return {"entrypoint": shlex.join(command) or "true", **compact(**given)}


def _parsed(keys: dict[str, Any]) -> Submission:
    job, findings = parse_block(Submission, keys)
    if job is None:
        lines = (f"--{to_snake(str(f.path[0])).replace('_', '-')}: {f.message} {f.fix}" for f in findings)
        raise click.UsageError("\n".join(lines))
    return job


def _with_env(job: Submission, env: dict[str, str]) -> Submission:
    """Ray would put a node's own variables in the place of `$NAME`, and has no escape for that."""
    if any("$" in value for value in env.values()):
        exports = shlex.join(f"{name}={value}" for name, value in env.items() if "$" in value)
        job = job.model_copy(update={"entrypoint": f"export {exports}; {job.entrypoint}"})
    variables = compact(env_vars=(job.runtime_env.get("env_vars") or {}) | env)
    return job.model_copy(update={"runtime_env": job.runtime_env | variables})


def _again(
    stack: str, declared: str, name: str | None, command: list[str], given: dict[str, Any]
) -> tuple[Run, Place]:
    """The job as the stack's files have it now, with what the options change."""
    deployed = open_stack(stackfile.load(stack))[0]
    jobs = {job.name: job for job in deployed.plan.jobs}
    if not (job := jobs.get(declared)):
        raise click.UsageError(f"The stack has no job {declared}. {suggest(declared, jobs)}")
    changed = _parsed(_with_command(command, given))
    keys = job.spec.model_dump(include=set(Submission.model_fields), by_alias=False)
    keys |= changed.model_dump(
        include=changed.model_fields_set - (set() if command else {"entrypoint"}), by_alias=False
    )
    run = Run(
        name or declared, Submission.model_construct(**keys), b"" if changed.working_dir else job.archive
    )
    run.archive = _run(run.name, changed, Path.cwd()).archive or run.archive
    if run.job.folder and not run.archive:
        raise RayformError(f"The folder {run.job.folder} cannot be packed. Run `rayform check {stack}`.")
    if not job.owns and deployed.target.condition(deployed.access(job.cluster)).suspended_at:
        raise RayformError(SELF_SUSPENDED)
    run.declared = job
    runs = deployed.runs(job) if job.owns else deployed.submitted(job.cluster)
    return run, Place(f"{stack}/{job.cluster.name}", runs, job.cluster, job.verify)


def _batch(file: Path) -> list[Run]:
    document = read(file, str(file))
    batch, findings = parse_block(Batch, document.values)
    if batch is None:
        raise InvalidStack(
            dataclasses.replace(f, file=str(file), line=document.line_of(f.path)) for f in findings
        )
    return [_run(name, job, file.parent) for name, job in batch.jobs.items()]


def _members(stacks: Sequence[str]) -> list[Member]:
    """Returns the stacks' clusters. A stack whose outputs cannot be read is skipped with a message."""

    def members_of(stack: str, source: stackfile.StackSource) -> list[Member]:
        try:
            state = State(source)
            if not (output := state.outputs.get("fleet")):
                raise RayformError("it is not deployed")
        except RayformError as error:
            _log(f"Stack {stack} is passed over: {error}")
            return []
        offer, opened = Offer.model_validate(output), cache(partial(open_stack, source, state))

        def place(name: str) -> Place:
            deployed = opened()[0]
            if not (found := [cluster for cluster in deployed.plan.clusters if cluster.name == name]):
                raise RayformError("the stack's files no longer have it")
            return Place(f"{stack}/{name}", deployed.submitted(found[0]), found[0], deployed.plan.verify)

        return [
            Member(f"{stack}/{name}", offer, own, partial(place, name))
            for name, own in offer.clusters.items()
        ]

    sources = {stack: stackfile.load(stack) for stack in stacks}
    with ThreadPoolExecutor(8) as pool:
        members = [member for some in pool.map(members_of, sources, sources.values()) for member in some]
    if not members:
        raise RayformError("None of these stacks has a deployed cluster. Run `pulumi up`.")
    return members


def _as_data(run: Run) -> dict[str, object]:
    ranking = [{to_camel(key): value for key, value in vars(each).items()} for each in run.ranking]
    placed = {"cluster": run.place.name, "id": run.id} if run.place else {}
    return {"name": run.name, "status": run.status, "exitCode": run.exit_code, **placed, "ranking": ranking}
