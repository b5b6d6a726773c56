"""Decides which of the nodes that a gate has named may be taken out, and when."""

from collections import Counter
from collections.abc import Sequence

from rayform.dashboard.client import DashboardClient
from rayform.findings import RayformError, printable
from rayform.polling import poll, without_repeats
from rayform.spec import HEAD
from rayform.verify.gate import Gate
from rayform.verify.look import own_nodes
from rayform.verify.report import Check, NodeResult

_POLL_SECONDS = 3


def failed_nodes(checks: Sequence[Check]) -> list[NodeResult]:
    return list(
        {node.id: node for check in checks for node in check.nodes if node.outcome == "fail"}.values()
    )


def require_few(nodes: Sequence[NodeResult], sizes: Counter[str | None]) -> None:
    """A fault on many nodes is more likely in the image or the network, which new machines would share."""
    for group, named in sorted(Counter(node.group for node in nodes).items()):
        if group == HEAD:
            raise RayformError(
                "The head is at fault, and the cluster cannot do without it. Nothing was taken out."
            )
        if named > (most := max(1, sizes[group] // 5)):
            raise RayformError(
                f"{named} of the {sizes[group]} nodes of group {group} are at fault, and a quarantine "
                f"takes at most {most}. Look for a cause that they have in common. Nothing was taken out."
            )


def wait_until_allowed(gate: Gate, nodes: Sequence[NodeResult], when_busy: str) -> None:
    """Raises unless these nodes may be taken out. With `whenBusy: wait`, it first waits for running jobs."""
    report = without_repeats(gate.progress)
    with gate.access.open(gate.config.expectation) as endpoint:
        if endpoint.via_agent:
            raise RayformError(
                "Without the dashboard, rayform cannot tell which jobs a quarantine would end."
            )
        client = DashboardClient(endpoint, gate.token)
        require_few(nodes, Counter(node.group for node in own_nodes(client, gate.config.expectation)))
        for _ in poll(_POLL_SECONDS):
            if not (running := client.running()):
                return
            busy = printable(
                f"Cluster {gate.cluster} runs {', '.join(running[:5])}, and `whenBusy` is {when_busy}."
            )
            if when_busy == "refuse":
                raise RayformError(f"{busy} Nothing was taken out.")
            report(busy)
            if when_busy == "restart":
                return
