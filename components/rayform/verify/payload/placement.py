"""Checks that Ray places groups of bundles together and apart."""

from __future__ import annotations

import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from .busy import excused_if_busy
from .checks import CONNECTED, Check, Result, count
from .cluster import FEW, Cluster
from .free import free_resources

# Every node has this resource, and jobs seldom take all of it, so a busy cluster can still be checked.
BUNDLE = {"memory": 2**20}


def _where() -> str:
    return str(ray.get_runtime_context().get_node_id())


def _place(cluster: Cluster, strategy: str, bundles: int, nodes: int) -> Result:
    expected = f"{strategy} puts {bundles} bundles on {count(nodes, 'node')}"
    fix = "`ray status` shows what holds the nodes' memory resource, and which nodes are missing."
    group = placement_group([BUNDLE] * bundles, strategy=strategy)
    try:
        if not group.wait(cluster.check_timeout):
            result = Result("fail", expected, f"not placed within {cluster.check_timeout:g} s", fix)
            free, needed = free_resources(cluster, lambda free: True), BUNDLE["memory"] * bundles / nodes
            with_room = sum(resources.get("memory", 0) >= needed for resources in free.values())
            return excused_if_busy(cluster, result) if with_room < nodes else result
        # An older Ray runs a task that takes nothing from its bundle anywhere.
        task = ray.remote(num_cpus=0, **BUNDLE)(_where)
        places = (PlacementGroupSchedulingStrategy(group, index) for index in range(bundles))
        tasks = [task.options(scheduling_strategy=place).remote() for place in places]
        used = len(set(ray.get(tasks, timeout=cluster.check_timeout)))
    finally:
        remove_placement_group(group)
    seen = f"their tasks ran on {count(used, 'node')}"
    return Result("pass", expected, seen) if used == nodes else Result("fail", expected, seen, fix)


@Check("strict-pack", 203, needs=CONNECTED, weight="medium")
def check_pack(cluster: Cluster) -> Result:
    return _place(cluster, "STRICT_PACK", 2, 1)


@Check("strict-spread", 206, needs=CONNECTED, weight="medium")
def check_spread(cluster: Cluster) -> Result:
    # It stays within the planned minimum, because a bundle without a node would make the autoscaler add one.
    nodes = min(FEW, len(cluster.nodes), sum(group.min for group in cluster.groups.values()) or FEW)
    if nodes < 2:
        return Result("skipped", "STRICT_SPREAD puts each bundle on its own node", "there is only one node")
    return _place(cluster, "STRICT_SPREAD", nodes, nodes)
