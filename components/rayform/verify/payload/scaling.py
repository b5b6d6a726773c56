"""Checks that the autoscaler starts a node of each empty group that sets `proveScaleUp`."""

from __future__ import annotations

import time

import ray

from .checks import Check, Result, listed
from .cluster import Cluster, Node
from .plan import Group, Plan


class _Placeholder:
    def arrived(self) -> None:
        pass


def _empty_groups(plan: Plan) -> dict[str, Group]:
    return {name: group for name, group in plan.groups.items() if group.max and not group.min}


@Check("scale-up", 10, applies=_empty_groups, weight="medium", starts_nodes=True)
def check_scale_up(cluster: Cluster) -> Result:
    expected = "the autoscaler starts a node of each empty group"
    running = {Node(info).group for info in ray.nodes() if info["Alive"]}
    reasons, start, placeholders = [], time.monotonic(), {}
    for name, group in _empty_groups(cluster.plan).items():
        if name in running:
            reasons.append(f"group {name} has a node already")
        elif not group.scale_up_by:
            reasons.append(f"group {name} has no node, and no `proveScaleUp`")
        else:
            actor = ray.remote(num_cpus=0, resources={group.scale_up_by: 1})(_Placeholder)
            placeholders[name] = actor.remote()
    # The actors keep the new nodes from being scaled down before the other checks have seen them.
    cluster.placeholders = list(placeholders.values())
    ray.get([actor.arrived.remote() for actor in placeholders.values()])
    if not placeholders:
        return Result("skipped", expected, listed(reasons))
    proven = f"{', '.join(placeholders)} went from 0 to 1 in {time.monotonic() - start:.0f} s"
    return Result("pass", expected, listed([proven, *reasons]))
