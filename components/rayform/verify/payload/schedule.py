"""Repeats the light checks for as long as the head lives, and publishes the results among Ray's metrics."""

from __future__ import annotations

import threading
import time

import ray
from ray.util.metrics import Gauge

from .checks import Result
from .cluster import Cluster, Node
from .free import free_resources
from .plan import Plan
from .running import run_checks

# Ray exports a gauge only if it was set since the last export.
_PUBLISH_SECONDS = 2
# A failure counts only if it is still there after this long, since a node may just be restarting.
_RETRY_SECONDS = 5


def _idle_nodes(cluster: Cluster) -> set[str]:
    """The nodes that the autoscaler may be about to remove. A task would make them count as busy again."""
    free, idle = free_resources(cluster, lambda free: True), set()
    for node in (Node(info) for info in ray.nodes() if info["Alive"]):
        group = cluster.groups.get(node.label or "")
        amounts = ((name, total) for name, total in node.resources.items() if name != "object_store_memory")
        is_unused = node.id not in free or all(free[node.id].get(name, 0) >= total for name, total in amounts)
        if group and group.min < group.max and is_unused:
            idle.add(node.id)
    return idle


def _check_once(plan: Plan) -> dict[str, Result]:
    cluster = Cluster(plan)
    cluster.left_alone = lambda: _idle_nodes(cluster)
    cluster.excuses_load = False  # An alert is there to tell of a job that runs out of memory.
    return run_checks(cluster, ["light"])


def keep_checking(plan: Plan, every: float) -> None:
    failed = Gauge("rayform_check_failed", "1 if the check failed in its last run.", ("check",))
    finished = Gauge("rayform_checks_finished_seconds", "When the checks last ran to their end.")
    latest: dict[str, Result] = {}
    finished_at = time.time()  # The gate has just run every check.

    def publish() -> None:
        while True:
            for name, result in list(latest.items()):
                failed.set(result.outcome == "fail" and name not in plan.tolerate, {"check": name})
            finished.set(finished_at)
            time.sleep(_PUBLISH_SECONDS)

    threading.Thread(target=publish, daemon=True).start()
    while True:
        time.sleep(max(0, finished_at + every - time.time()))
        results = _check_once(plan)
        if any(result.outcome == "fail" for result in results.values()):
            time.sleep(_RETRY_SECONDS)
            results = _check_once(plan)
        for name, result in results.items():
            if result.outcome == "fail" and result != latest.get(name):
                print(time.strftime("%F %T %Z"), f"{name} failed: {result.seen}", flush=True)
        latest.update(results)
        finished_at = time.time()
