"""Checks that each pod was given its EFAs, and that they are up."""

from __future__ import annotations

from pathlib import Path

from .cluster import Cluster, on
from .result import Result, count, judge


def active_efas(system: str = "/") -> int:
    """The EFAs that are up and that this container was given. /sys shows all of the host's."""
    active = 0
    for verbs in Path(system, "sys/class/infiniband_verbs").glob("uverbs*"):
        device = Path(system, "sys/class/infiniband", (verbs / "ibdev").read_text().strip())
        if (device / "device/driver").resolve().name == "efa" and Path(
            system, "dev/infiniband", verbs.name
        ).exists():
            active += "ACTIVE" in (device / "ports/1/state").read_text()
    return active


def check_efas(cluster: Cluster) -> Result:
    expected = "every EFA is present and active in its pod"
    wanted = {node.id: group["efas"] for node, group in cluster.planned() if group["efas"]}
    if not (nodes := [node for node in cluster.visited if node.id in wanted]):
        return Result("skipped", expected, f"no node with EFAs is running{cluster.of_all}")
    answers, faults = cluster.gather([(node, on(node.id, active_efas).remote()) for node in nodes])
    faults += [
        f"{node} has {found} of {wanted[node.id]}" for node, found in answers if found != wanted[node.id]
    ]
    fix = "Check the EFA device plugin's pod on that node, and `dmesg` there for the efa driver."
    seen = f"{count(sum(found for _, found in answers), 'EFA')} on {count(len(nodes), 'node')}"
    return judge(expected, faults, seen + cluster.of_all, fix)
