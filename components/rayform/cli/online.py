"""`rayform verify`."""

import os
import signal
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import click
from pydantic import TypeAdapter, ValidationError

from rayform import checking, spec, stackfile, targets
from rayform.cli.offline import json_option
from rayform.cli.state import State, secret_values
from rayform.findings import RayformError, suggest
from rayform.plan.expectation import Expectation
from rayform.plan.gate import GateConfig
from rayform.spec.values import Duration
from rayform.targets.common import when_busy
from rayform.verify import formats
from rayform.verify.access import UrlAccess
from rayform.verify.gate import Gate
from rayform.verify.page import page
from rayform.verify.quarantine import verify_and_quarantine
from rayform.verify.report import Check, Report

_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
cluster_option = click.option("--cluster", metavar="NAME", help="Use only this cluster or service.")


class WithCommand(click.Command):
    """Splits the arguments at `--` into stacks and a command, which Click cannot do by itself."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:cut])
        ctx.params["command"] = args[cut + 1 :]
        return rest


def duration(text: str) -> float:
    try:
        return float(TypeAdapter(Duration).validate_python(text))
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"]) from None


@click.command()
@click.argument("stack", required=False)
@click.option(
    "--address",
    metavar="URL",
    help="Verify the Ray cluster with this dashboard URL. Its token is read from RAY_AUTH_TOKEN.",
)
@cluster_option
@click.option(
    "--timeout", type=duration, metavar="10m", help="Use this instead of the stack's verify.timeout."
)
@click.option("--last", is_flag=True, help="Print the report of the last deploy, and check nothing.")
@click.option(
    "--quarantine",
    is_flag=True,
    help="Take out the nodes that fail a check, have them replaced, and verify again.",
)
@click.option("--junit", type=_FILE, help="Also write the report to this file, as JUnit XML.")
@click.option(
    "--html", type=_FILE, help="Also write the report to this file, as a page that shows each node."
)
@click.option("--markdown", is_flag=True, help="Print Markdown, for a CI job's summary.")
@json_option
def verify(
    stack: str | None,
    address: str | None,
    cluster: str | None,
    timeout: float | None,
    last: bool,
    quarantine: bool,
    junit: Path | None,
    html: Path | None,
    markdown: bool,
    as_json: bool,
) -> None:
    """Run the gate's checks on running clusters.

    Give a STACK to verify its deployed clusters, or --address to verify any Ray cluster. With both, the
    cluster at that address is compared with the stack file. The command exits with 1 if a check fails.
    """
    if not stack and (last or not address):
        raise click.UsageError("Give a STACK." if last else "Give a STACK or --address.")
    if quarantine and (last or address):
        raise click.UsageError("--quarantine needs a STACK, and goes with neither --last nor --address.")
    if address and not address.startswith(("http://", "https://")):
        raise click.BadParameter(
            "Give the dashboard's URL, like http://127.0.0.1:8265.", param_hint="--address"
        )
    for option, file in (("--junit", junit), ("--html", html)):
        if file and not file.parent.is_dir():
            raise click.BadParameter(f"There is no folder {file.parent}.", param_hint=option)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a cancelled run removes its job.

    if stack and last:
        report = _stored_report(stack, cluster)
    else:
        report = Report(checks=list(_checks(stack, address, cluster, timeout, quarantine)))
    if junit:
        junit.write_bytes(formats.junit(report))
    if html:
        html.write_text(page(report), encoding="utf-8")
    if as_json:
        click.echo(report.model_dump_json(indent=2))
    elif markdown:
        click.echo(formats.markdown(report))
    else:
        formats.print_table(report)
    sys.exit(1 if report.outcome == "fail" else 0)


def _choose(names: Iterable[str], chosen: str | None) -> list[str]:
    if chosen is not None and chosen not in names:
        raise click.BadParameter(
            f"There is no cluster {chosen}. {suggest(chosen, names)}", param_hint="--cluster"
        )
    return [chosen] if chosen else sorted(names)


def choose_one(names: Iterable[str], chosen: str | None) -> str:
    first, *others = _choose(names, chosen)
    if others:
        raise click.UsageError(
            f"The stack has several clusters. Name one with --cluster: {', '.join(names)}."
        )
    return first


def _state_to_verify(source: stackfile.StackSource) -> State:
    """A stack of only teams or jobs is deployed although it has no cluster."""
    return State(source, needs_cluster=any(source.values.get(key) for key in ("clusters", "services")))


def _stored_report(stack: str, cluster: str | None) -> Report:
    state = _state_to_verify(stackfile.load(stack))
    return Report.joined(map(state.report, _choose(state.clusters, cluster)))


def _checks(
    stack: str | None, address: str | None, cluster: str | None, timeout: float | None, quarantine: bool
) -> Iterator[Check]:
    def progress(text: str) -> None:
        click.echo(text, err=True)

    def config_of(name: str, expectation: Expectation, settings: spec.Verify) -> GateConfig:
        settings = settings.model_copy(update={"timeout": timeout or settings.timeout})
        return GateConfig.of(name, expectation, settings)

    if stack is None:
        config = config_of("ray", Expectation(), spec.Verify())
        yield from Gate(
            "ray", UrlAccess(str(address)), _token_from_environment(), config, Path.cwd(), progress
        ).run()
        return
    source = stackfile.load(stack)
    plan = checking.valid_plan(source, lambda platform: _state_to_verify(source).of_platform(platform))
    target, clusters = targets.of(plan.target.kind), {item.name: item for item in plan.standing}
    if address:
        name = choose_one(clusters, cluster)
        if clusters[name].spec.join:
            raise click.UsageError(f"Only the state tells which nodes are {name}'s. Leave --address out.")
        config = config_of(name, target.expectation(clusters[name]), plan.verify)
        yield from Gate(
            name, UrlAccess(address), _token_from_environment(), config, source.root, progress
        ).run()
        return
    names, state = _choose(clusters, cluster), _state_to_verify(source)
    secrets = secret_values(source)
    for name in names:
        deployed = state.cluster(name)
        expected = target.expectation(clusters[name])
        expected.site = deployed["access"].get("site")
        config, access = config_of(name, expected, plan.verify), targets.access(deployed["access"])
        gate = Gate(name, access, deployed.get("token"), config, source.root, progress, secrets)
        if quarantine:
            take_out = partial(target.quarantine, plan, deployed["access"], progress=progress)
            yield from verify_and_quarantine(
                gate, when_busy.override() or clusters[name].spec.when_busy, take_out
            )
        else:
            yield from gate.run()


def _token_from_environment() -> str | None:
    """Reads the token as Ray's tools do, but not from their default file, which may be another cluster's."""
    if token := os.environ.get("RAY_AUTH_TOKEN"):
        return token.strip()
    path = os.environ.get("RAY_AUTH_TOKEN_PATH")
    try:
        return Path(path).read_text().strip() if path else None
    except OSError as error:
        raise RayformError(f"RAY_AUTH_TOKEN_PATH: {path}: {error.strerror}.") from None
