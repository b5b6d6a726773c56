"""Finds the resources that no job is using, and takes free GPUs for a check."""

from __future__ import annotations

import contextlib
import os
from typing import Any, Callable, Dict, Iterator, Sequence

import ray

from .checks import listed
from .cluster import Cluster, Node, on
from .polling import poll

Free = Dict[str, Dict[str, float]]


class GpusTaken(Exception):
    """A job took GPUs that were free a moment ago."""


def free_resources(cluster: Cluster, is_enough: Callable[[Free], bool]) -> Free:
    """The free resources by node. Unless they are enough, it first waits for Ray's view to catch up.

    Each raylet reports to the head periodically, so what has just been released still shows as in use.
    """
    from ray._private.state import state

    read = getattr(state, "available_resources_per_node", None) or state._available_resources_per_node
    period = float(os.environ.get("RAY_raylet_report_resources_period_milliseconds", 100)) / 1000  # noqa: SIM112
    for _ in poll(0.1, min(3 + 2 * period, cluster.check_timeout)):
        if is_enough(free := dict(read())):
            break
    return free


def _free_gpus(cluster: Cluster, nodes: Sequence[Node]) -> dict[str, int]:
    def by_node(free: Free) -> dict[str, int]:
        return {node.id: int(free.get(node.id, {}).get("GPU", 0)) for node in nodes}

    every = {node.id: int(node.resources.get("GPU", 0)) for node in nodes}
    return by_node(free_resources(cluster, lambda free: by_node(free) == every))


def idle_gpus(cluster: Cluster) -> dict[str, int]:
    """How many GPUs of each node were free before the gate took any, so that it never counts its own."""
    if cluster.idle_gpus is None:
        cluster.idle_gpus = _free_gpus(cluster, cluster.nodes)
    return cluster.idle_gpus


@contextlib.contextmanager
def holding_gpus(cluster: Cluster, actor: type, places: Sequence[tuple[Node, int]]) -> Iterator[list[Any]]:
    """Starts an actor with that many GPUs on each of these nodes. Its class needs a method `started`."""
    actors = [on(node.id, actor, num_gpus=gpus).remote() for node, gpus in places]
    try:
        calls = {each.started.remote(): node for (node, _), each in zip(places, actors)}
        _, waiting = ray.wait(list(calls), num_returns=len(calls), timeout=cluster.check_timeout)
        if not waiting:
            yield actors
            return
    finally:
        for each in actors:
            ray.kill(each)
    late = [node for call, node in calls.items() if call in waiting]
    idle, now = idle_gpus(cluster), _free_gpus(cluster, late)
    if any(now[node.id] < idle[node.id] for node in late):
        idle.update(now)
        raise GpusTaken
    raise RuntimeError(listed([f"{node} started no worker in {cluster.check_timeout:g} s" for node in late]))
