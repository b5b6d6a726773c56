"""The commands that show what a deployed stack is doing, and stop a run."""

import contextlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, get_args

import click

from rayform import checking, stackfile
from rayform.cli.offline import json_option
from rayform.cli.state import State, secret_values
from rayform.findings import InvalidStack, RayformError
from rayform.spec.accept import Rule
from rayform.support.masking import gaps, hide
from rayform.support.polling import poll

if TYPE_CHECKING:
    from rayform.status.deployed import DeployedStack

_WATCH_SECONDS = 5


def open_stack(source: stackfile.StackSource, known: State | None = None) -> tuple["DeployedStack", State]:
    """Pulumi exports the state while this process loads its libraries and plans the stack."""
    with ThreadPoolExecutor() as pool:
        state = pool.submit(lambda: known or State(source, needs_cluster=False))
        secrets = pool.submit(secret_values, source)
        from rayform.status.deployed import DeployedStack

        # What runs can be looked at although the files now break a rule.
        plan, findings = checking.review(
            source,
            own_rules=False,
            tolerate=(*get_args(Rule), "missing-folder"),
            of_platform=lambda platform: state.result().of_platform(platform),
        )
    if plan is None:
        raise InvalidStack(findings)
    clusters = state.result().clusters
    hide(
        [
            *secrets.result(),
            *state.result().secrets(),
            *(cluster.get("token") for cluster in clusters.values()),
        ]
    )
    stored = state.result()
    return DeployedStack(source.stack, plan, clusters, stored.jobs, stored.queues), stored


@click.command()
@click.argument("stack")
@click.option("--watch", is_flag=True, help=f"Look again every {_WATCH_SECONDS} seconds, until Ctrl-C.")
@json_option
def status(stack: str, watch: bool, as_json: bool) -> None:
    """Show a stack's nodes, jobs, services, teams and cost.

    The command exits with 1 if one of them is in trouble, or cannot be reached.
    """
    from rayform.status.survey import survey
    from rayform.status.text import text

    found = None
    with contextlib.suppress(KeyboardInterrupt) if watch else contextlib.nullcontext():
        for _ in poll(_WATCH_SECONDS):
            try:
                deployed, state = open_stack(stackfile.load(stack))
            except RayformError as error:
                if found is None:
                    raise
                click.echo(str(error), err=True)  # An edit or an update may be under way.
                continue
            found = survey(deployed, state.gates())
            if watch and not as_json:
                click.clear()
            click.echo(found.model_dump_json(indent=None if watch else 2) if as_json else text(found))
            if not watch:
                break
    sys.exit(0 if found and not found.troubles else 1)


@click.command()
@click.argument("stack")
@click.argument("name")
@click.option("--follow", "-f", is_flag=True, help="Go on printing, until the job ends or you press Ctrl-C.")
@click.option(
    "--tail", type=click.IntRange(0), metavar="N", help="Start with only the last N lines of each log."
)
@click.option(
    "--file", "files", metavar="PATTERN", help="For a node, read these log files and not raylet.out."
)
@click.option(
    "--force", is_flag=True, help="Print the log even if it may hold a secret that cannot be masked."
)
@click.option("--json", "as_json", is_flag=True, help="Print each line as a JSON object, with its source.")
def logs(
    stack: str, name: str, follow: bool, tail: int | None, files: str | None, force: bool, as_json: bool
) -> None:
    """Print the log of a job, an application or a node.

    Secrets are masked.

    NAME is a job, the name or the ID of a run that `rayform status` lists, a service or one of its
    applications, a group, a pod, or the start of a node's ID. If it could mean several, write
    CLUSTER/GROUP or SERVICE/APPLICATION.
    """
    from rayform.status.logs import LogReader, NoSuchLog

    last = None

    def emit(source: str, line: str) -> None:
        nonlocal last
        if not force and (reasons := gaps()):
            raise RayformError(
                f"The log may hold a secret that cannot be masked: {reasons[0]}. --force prints it anyway."
            )
        if source != last and not as_json:
            click.echo(f"==> {(last := source)} <==", err=True)
        click.echo(json.dumps({"source": source, "line": line}) if as_json else line)

    try:
        with contextlib.suppress(KeyboardInterrupt) if follow else contextlib.nullcontext():
            LogReader(open_stack(stackfile.load(stack))[0], emit, tail, follow, files).read(name)
    except NoSuchLog as error:
        raise click.UsageError(str(error)) from None


@click.command()
@click.argument("stack")
@click.argument("run")
def cancel(stack: str, run: str) -> None:
    """Stop a run, by its name or its ID.

    It starts no further attempt, and its log and its checkpoints stay. A schedule goes on with its next run.
    """
    from rayform.status.runs import NoSuchRun, cancel_run

    try:
        click.echo(cancel_run(open_stack(stackfile.load(stack))[0], run))
    except NoSuchRun as error:
        raise click.UsageError(str(error)) from None
