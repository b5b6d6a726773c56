"""Says where the time and the money went while a cluster started on new machines."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import accumulate, pairwise

from rayform.plan.pools.tariff import Tariff
from rayform.support.nested import Json, dig
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.problem import condition
from rayform.verify.report import Stage

_NAMES = ("instance", "node", "image", "Ray", "checks")
# A machine that joined longer than this before the checks was not started for this deploy.
_NEW_SECONDS = 1800
_NODES_ASKED = 16


def _seconds(stamp: str | None) -> float:
    return datetime.fromisoformat(stamp).timestamp() if stamp else 0


def moments(booted: float, node: Json, pod: Json, checked: float, now: float) -> list[float]:
    """The start of each stage on one machine, and the end of the last."""
    ready = _seconds(condition(node, "Ready").get("lastTransitionTime"))
    joined = _seconds(node["metadata"]["creationTimestamp"])
    started = _seconds(dig(pod["status"]["containerStatuses"][0], "state", "running", "startedAt"))
    # KubeRay's init container has the same image, and then waits for the head.
    first = (
        dig(each, "state", "terminated", "startedAt")
        for each in pod["status"].get("initContainerStatuses", ())
    )
    pulled = min([started, *map(_seconds, filter(None, first))])
    return list(accumulate((booted or joined, joined, ready, pulled, checked, now), max))


def stages(access: KubernetesAccess, tariff: Tariff, checked: float) -> list[Stage]:
    """The checks began at the time `checked`."""
    api, now = access.api, time.time()
    nodes = {node["metadata"]["name"]: node for node in api.items("/api/v1/nodes")}
    pods = {
        pod["spec"]["nodeName"]: pod
        for pod in api.pods(access.active())
        if pod["status"]["phase"] == "Running"
    }
    new = [
        name
        for name in pods
        if name in nodes and checked - _seconds(nodes[name]["metadata"]["creationTimestamp"]) < _NEW_SECONDS
    ]

    def booted(name: str) -> float:
        said = api.run(
            pods[name], pods[name]["spec"]["containers"][0]["name"], ["grep", "^btime", "/proc/stat"]
        )
        return float(found[0]) if (found := re.search(r"\d+", said)) else 0

    with ThreadPoolExecutor(_NODES_ASKED) as threads:
        boots = dict(zip(new, threads.map(booted, new[:_NODES_ASKED]), strict=False))
    spans = [
        [
            end - start
            for start, end in pairwise(moments(boots.get(name, 0), nodes[name], pods[name], checked, now))
        ]
        for name in new
    ]
    hourly = [tariff.of_node(nodes[name]["metadata"]["labels"])[1] for name in new]
    return [
        Stage(
            cluster=access.name,
            name=name,
            seconds=round(max(seconds), 1),
            dollars=round(sum(each * price for each, price in zip(seconds, hourly, strict=True)) / 3600, 3),
        )
        for name, seconds in zip(_NAMES, zip(*spans, strict=True), strict=False)
    ]
