"""Checks that the nodes are the planned ones, and work."""

from __future__ import annotations

from collections import Counter
from typing import Any, Mapping

import ray

from .checks import Check, Result, conclude, conclude_on_nodes, count, listed
from .cluster import FEW, Cluster, Node, on
from .facts import describe
from .polling import poll

SITE_LABEL = "rayform.io/site"
NO_PLAN = "no stack file to compare with"


def _describe(cluster: Cluster, nodes: list[Node]) -> list[dict[str, Any]]:
    """Fills in the facts of these nodes, and returns a result for each node that did not answer."""
    variables = {name for group in cluster.groups.values() for name in group.env}
    calls = [(node, on(node.id, describe).remote(node.info, variables)) for node in nodes if not node.facts]
    answers, faults = cluster.gather_results(calls)
    for node, facts in answers:
        node.facts = facts
    return faults


def list_nodes(cluster: Cluster) -> None:
    """Lists the live nodes. An older Ray has no label for the group, so such a node must be asked."""
    known = {node.id: node for node in cluster.nodes}
    alive = (info for info in ray.nodes() if info["Alive"])
    if cluster.groups:  # Workers that another stack has joined to this head are verified by that stack.
        alive = (info for info in alive if info.get("Labels", {}).get(SITE_LABEL) == cluster.plan.site)
    cluster.nodes = [known.get(info["NodeID"]) or Node(info) for info in alive]
    _describe(cluster, [node for node in cluster.nodes if not node.label])


def _summary(amounts: Mapping[str, object], nodes: int) -> str:
    if len(amounts) > FEW:
        return f"{nodes} nodes in {len(amounts)} groups"
    return ", ".join(f"{name}: {amount}" for name, amount in sorted(amounts.items()))


def _death(node: Node) -> str:
    return str(node.info.get("DeathReasonMessage") or "it gives no reason")


@Check("nodes", 20)
def check_nodes(cluster: Cluster) -> Result:
    spans = {
        name: str(group.min) if group.min == group.max else f"{group.min} to {group.max}"
        for name, group in cluster.groups.items()
    }
    for _ in poll(0.5, cluster.check_timeout):
        list_nodes(cluster)
        seen = Counter(node.group for node in cluster.nodes)
        faults = [
            f"group {name} has {count(seen[name], 'node')}, not {spans[name]}"
            for name, group in cluster.groups.items()
            if not group.min <= seen[name] <= group.max
        ]
        if not faults:
            break
    summary = _summary(seen, len(cluster.nodes))
    if not cluster.groups:
        return Result("skipped", "the planned nodes", f"{NO_PLAN}; found {summary}")
    expected = _summary(spans, sum(group.min for group in cluster.groups.values()))
    if not faults and seen.keys() - spans.keys():
        return Result("warn", expected, summary, "Declare the other groups, or remove their nodes.")
    short = {name for name, group in cluster.groups.items() if seen[name] < group.min}
    dead = [Node(info) for info in ray.nodes() if not info["Alive"]]
    faults += [f"Ray lists {node} as dead: {_death(node)}" for node in dead[::-1] if node.label in short]
    fix = "Restart a node that hangs: see `rayform logs STACK NODE`. After an edit, run `pulumi up`."
    return conclude(expected, faults, summary, fix)


@Check("tasks", 30)
def check_tasks(cluster: Cluster) -> Result:
    list_nodes(cluster)
    cluster.draw_sample()
    results = _describe(cluster, cluster.sample)
    for node in cluster.answering:
        fault = node.facts["agent_fault"]
        results.append(node.result("fail" if fault else "pass", fault))
    fix = "See `rayform logs STACK NODE`, or take the node out with `rayform verify STACK --quarantine`."
    seen = f"ran on {count(len(cluster.sample), 'node')}{cluster.sample_note}"
    return conclude_on_nodes("a task on every node", results, seen, fix)


@Check("resources", 50)
def check_resources(cluster: Cluster) -> Result:
    expected = "each node offers its group's CPUs, GPUs and custom resources"
    if not cluster.groups:
        return Result("skipped", expected, NO_PLAN)
    faults = []
    totals: dict[str, float] = {}
    for node, group in cluster.planned():
        for name, amount in group.resources.items():
            offered = node.resources.get(name, 0)
            totals[name] = totals.get(name, 0) + offered
            if abs(offered - amount) > 1e-4:
                faults.append(f"group {node.group} offers {offered:g} {name} a node, not {amount:g}")
    seen = ", ".join(f"{amount:.10g} {name}" for name, amount in list(totals.items())[:FEW])
    seen += f" and {len(totals) - FEW} more" if len(totals) > FEW else ""
    fix = "Run `pulumi up`, and look for a podTemplate or an override that changes the resource."
    return conclude(expected, faults, seen, fix)


@Check("versions", 60)
def check_versions(cluster: Cluster) -> Result:
    planned = cluster.plan.ray_version
    expected = f"{f'Ray {planned}' if planned else 'one Ray'} and one Python on every node"
    found = [
        (node.group, f"Ray {node.facts['ray']}, Python {node.facts['python']}") for node in cluster.answering
    ]
    if not found:
        return Result("skipped", expected, "no node ran a task")
    if len({versions for _, versions in found}) > 1:
        seen = listed([f"group {group} has {versions}" for group, versions in found])
        return Result("fail", expected, seen, "Build every group's image on the same Ray and Python.")
    running = cluster.answering[0].facts["ray"]
    if planned not in (None, running):
        outcome = "fail" if cluster.plan.version_is_binding else "warn"
        return Result(outcome, expected, found[0][1], f"Set `rayVersion: {running}`, or run Ray {planned}.")
    return Result("pass", expected, found[0][1])
