"""Says why pods are not ready, from the pods alone, so that it takes no further request."""

import contextlib
import time
from collections import Counter

from rayform.plan.kubernetes.manifests import group_name
from rayform.plan.kubernetes.runner import watcher_name
from rayform.runner.kubernetes import seconds_of
from rayform.support.masking import mask
from rayform.support.nested import Json, dig
from rayform.targets.common.condition import Condition
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.api import Refused
from rayform.targets.kubernetes.diagnosis import is_leaving, is_ready
from rayform.targets.kubernetes.operator_checks import operator_trouble
from rayform.targets.kubernetes.problem import condition
from rayform.targets.kubernetes.teams.queues import is_held_back

# That CronJob runs at least every quarter of an hour.
_WATCH_SECONDS = 2400


def _reason(pod: Json) -> str:
    if is_held_back(pod):
        return "it waits for quota"
    if (scheduled := condition(pod, "PodScheduled")).get("status") == "False":
        return str(scheduled.get("message") or scheduled.get("reason")).partition(" preemption:")[0]
    status = pod["status"]
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        if (
            reason := container["state"].get("waiting", {}).get("reason", "PodInitializing")
        ) != "PodInitializing":
            return f"container {container['name']} is in {reason}"
    return str(status.get("reason") or ("not ready" if status["phase"] == "Running" else "starting"))


def pending_pods(pods: list[Json]) -> list[str]:
    waiting = (pod for pod in pods if not (is_ready(pod) or is_leaving(pod)))
    reasons = Counter(
        (group_name(pod["metadata"]["labels"]["ray.io/group"]), _reason(pod)) for pod in waiting
    )
    return [
        f"{count} pod(s) of group {group}: {mask(reason)}"
        for (group, reason), count in sorted(reasons.items())
    ]


def condition_of(access: KubernetesAccess) -> Condition:
    api, troubles = access.api, [operator_trouble(access.api)]
    with contextlib.suppress(Refused):
        clock = api.find(f"/apis/batch/v1/namespaces/{api.namespace}/cronjobs/{watcher_name(access.name)}")
        last = clock and (
            dig(clock, "status", "lastSuccessfulTime") or clock["metadata"]["creationTimestamp"]
        )
        if last and time.time() > seconds_of(last) + _WATCH_SECONDS:
            troubles.append(f"its CronJob for `suspendAfter` has not succeeded since {last}")
    return Condition(pending_pods(access.all_pods()), list(filter(None, troubles)), access.suspended_at())
