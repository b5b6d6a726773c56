"""Checks that each node was given its EFA, InfiniBand or RoCE ports, and that they are up."""

from __future__ import annotations

from statistics import median_high
from typing import Any, Iterator

from .checks import Check, Result, conclude_on_nodes, count, figure
from .cluster import Cluster, Node, on
from .plan import Plan
from .rdma import ports


def _read(cluster: Cluster, groups: list[str]) -> tuple[list[tuple[Node, Any]], list[dict[str, Any]]]:
    nodes = [node for node in cluster.working if node.group in groups]
    return cluster.gather_results([(node, on(node.id, ports).remote()) for node in nodes])


def _groups_on_efa(plan: Plan) -> list[str]:
    return [name for name, group in plan.groups.items() if group.efas]


@Check("efa", 160, applies=_groups_on_efa)
def check_efas(cluster: Cluster) -> Result:
    expected = "every EFA is present and active in its pod"
    answers, results = _read(cluster, _groups_on_efa(cluster.plan))
    if not (answers or results):
        return Result("skipped", expected, "no node with EFAs is running")
    planned = [cluster.groups[node.group].efas for node, _ in answers]
    for (node, found), efas in zip(answers, planned):
        if (active := sum(port["kind"] == "EFA" and port["is_active"] for port in found)) != efas:
            results.append(node.result("fail", f"it has {active} of {efas}"))
    fix = "Check the EFA device plugin's pod on that node, and `dmesg` there for the efa driver."
    return conclude_on_nodes(
        expected, results, f"{count(sum(planned), 'EFA')} on {count(len(answers), 'node')}", fix
    )


def compare_ports(answers: list[tuple[Node, Any]]) -> Iterator[dict[str, Any]]:
    """Compares the nodes of one group. A port that is down on all of them is taken to be unused."""
    totals = [sum(port["gigabits"] for port in found) for _, found in answers]
    usual = median_high(totals)
    for (node, found), total in zip(answers, totals):
        states = [
            f"{port['device']}/{port['port']} "
            + (f"at {port['gigabits']:g}" if port["is_active"] else "down")
            for port in found
        ]
        is_faulty = total < usual or (not total and any(port["kind"] == "InfiniBand" for port in found))
        seen = f"its ports give {total:g} Gb/s, where the group's median is {usual:g}"
        seen += f": {', '.join(states)}" if states else ""
        yield node.result("fail" if is_faulty else "pass", seen, [figure("ports", "Gb/s", total, usual)])


def _other_groups(plan: Plan) -> list[str]:
    return [name for name, group in plan.groups.items() if group.all_reduce and not group.efas]


@Check("rdma", 165, applies=_other_groups)
def check_rdma(cluster: Cluster) -> Result:
    expected = "each node has as much active InfiniBand or RoCE bandwidth as its peers"
    answers, results = _read(cluster, _other_groups(cluster.plan))
    for group in sorted({node.group for node, found in answers if found}):
        results += compare_ports([(node, found) for node, found in answers if node.group == group])
    if not results:
        return Result("skipped", expected, "no running node has an InfiniBand or RoCE port")
    active = sum(port["is_active"] for _, found in answers for port in found)
    seen = f"{count(active, 'active port')} on {count(len(results), 'node')}"
    return conclude_on_nodes(
        expected, results, seen, "Check that port's cable and switch, with `ibstat` there."
    )
