"""Checks that each pod was given its EFAs, and that they are up."""

from __future__ import annotations

from pathlib import Path

from .checks import Check, Result, conclude, count
from .cluster import Cluster


def active_efas(system: str = "/") -> int:
    """Counts the EFAs that are up and that this container was given. /sys shows all of the host's."""
    active = 0
    for verbs in Path(system, "sys/class/infiniband_verbs").glob("uverbs*"):
        device = Path(system, "sys/class/infiniband", (verbs / "ibdev").read_text().strip())
        is_given = Path(system, "dev/infiniband", verbs.name).exists()
        if is_given and (device / "device/driver").resolve().name == "efa":
            active += "ACTIVE" in (device / "ports/1/state").read_text()
    return active


@Check("efa", 160, applies=lambda plan: any(group.efas for group in plan.groups.values()))
def check_efas(cluster: Cluster) -> Result:
    expected = "every EFA is present and active in its pod"
    planned = {node.id: group.efas for node, group in cluster.planned() if group.efas}
    if not (nodes := [node for node in cluster.sample if node.id in planned]):
        return Result("skipped", expected, f"no node with EFAs is running{cluster.sample_note}")
    answers, faults = cluster.run_on(nodes, active_efas)
    faults += [
        f"{node} has {found} of {planned[node.id]}" for node, found in answers if found != planned[node.id]
    ]
    fix = "Check the EFA device plugin's pod on that node, and `dmesg` there for the efa driver."
    seen = f"{count(sum(found for _, found in answers), 'EFA')} on {count(len(nodes), 'node')}"
    return conclude(expected, faults, seen + cluster.sample_note, fix)
