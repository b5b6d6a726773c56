"""Tells a pod that is not ready yet from one that never will be."""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator

from rayform.catalog.images import USER_ID
from rayform.scripts.slurm_node import START_TRIES, TIMED_OUT
from rayform.support.nested import Json
from rayform.targets.kubernetes import waiting_workers
from rayform.targets.kubernetes.api import Api, Refused, event_time
from rayform.targets.kubernetes.node_supply import NodeSupply
from rayform.targets.kubernetes.problem import Problem, condition
from rayform.targets.kubernetes.teams import queues

# Some symptoms can pass by themselves. These are the seconds that each must last to count as a failure.
PULL_GRACE = 45
SCHEDULING_GRACE = 20
# A new node offers its GPUs and EFAs only once the device plugins have been pulled and started.
BOOTING_GRACE = 300
CONFIG_GRACE = 20
VOLUME_GRACE = 75
OPERATOR_GRACE = 45
UNREADY_GRACE = 45
# Quota comes free when the pods that an update has replaced have stopped.
QUOTA_GRACE = 90
# A worker beside a ready head is examined after this long, and again at this interval.
JOIN_SECONDS = 15
# DNS may remember for 30 s that the head's name did not exist.
JOIN_GRACE = 35
# By then KubeRay's init container has shown the errors of several attempts.
JOIN_LIMIT = 240

_NO_IMAGE = re.compile("(?i)not found|manifest unknown|denied|unauthorized|forbidden|no match for platform")
_NO_HEAD = "No node info found for head node"
_IMAGE_REASONS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_CONFIG_REASONS = ("CreateContainerConfigError", "CreateContainerError")
_STUCK_FIXES = {
    "FailedMount": "Check the claim or server in `mounts`, and that the node can reach it.",
    "FailedCreatePodSandBox": "Check the group's `runtimeClass`, and the node's runtime and network.",
}


def is_ready(pod: Json) -> bool:
    labels = pod["metadata"].get("labels", {})
    if "ray.io/serve" in labels and labels.get("ray.io/node-type") == "worker":
        # A service's worker is Ready only while it holds a replica, because only then does it run a proxy.
        statuses = pod["status"].get("containerStatuses", [])
        return any("running" in status["state"] for status in statuses) and not is_leaving(pod)
    return condition(pod, "Ready").get("status") == "True" and not is_leaving(pod)


def operator_pods(api: Api) -> list[Json]:
    return api.items("/api/v1/pods", labelSelector="app.kubernetes.io/component=kuberay-operator")


def is_head(pod: Json) -> bool:
    return bool(pod["metadata"]["labels"]["ray.io/node-type"] == "head")


def is_leaving(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


class Diagnosis:
    """Looks at the same cluster again and again, and remembers how long each symptom has lasted."""

    def __init__(self, api: Api, nodes_boot: bool = False, late_groups: Collection[str] = ()) -> None:
        """The nodes of `late_groups` may be yet to come, without any event to say so."""
        self._api, self._late_groups = api, late_groups
        self._supply = NodeSupply(api, BOOTING_GRACE if nodes_boot else SCHEDULING_GRACE)
        self._since: dict[tuple[str, str], float] = {}
        self._exits: dict[str, dict[tuple[str, int], str]] = defaultdict(dict)
        """The last lines of each exit in a group, by the pod and the number of its restarts."""
        self._examined: dict[str, tuple[float, list[Problem]]] = {}
        self.must_stay_ready = False
        """Only the gate asks for this. A job or an upgrade can outlast a pod that is unready for a while."""

    def _certain(self, subject: Json, problems: list[Problem]) -> Problem | None:
        now, uid = time.monotonic(), subject["metadata"]["uid"]
        fixes = {problem.fix for problem in problems}
        self._since = {key: at for key, at in self._since.items() if key[0] != uid or key[1] in fixes}
        return next((p for p in problems if now - self._since.setdefault((uid, p.fix), now) >= p.grace), None)

    def of_pod(
        self, group: str, pod: Json, room_is_coming: bool, head_is_ready: bool = False
    ) -> Problem | None:
        problems = [*self._containers(group, pod)]
        if head_is_ready and waiting_workers.is_waiting(pod):
            problems += self._waiting_for_head(pod)
        elif queues.is_held_back(pod):
            problems += () if room_is_coming else self._without_quota(pod)
        elif condition(pod, "PodScheduled").get("status") == "False":
            problems += self._unscheduled(pod, room_is_coming or group in self._late_groups)
        elif not problems and condition(pod, "PodReadyToStartContainers").get("status") != "True":
            problems += self._stuck(pod)
        return self._certain(pod, problems)

    def of_spec(self, cluster: Json) -> Problem | None:
        """Looks for the event by which the operator refuses a RayCluster that the API server accepted."""
        writes = [by["time"] for by in cluster["metadata"]["managedFields"] if "f:spec" in by["fieldsV1"]]
        for event in reversed(self._api.events(cluster)):
            if event["reason"].startswith("InvalidRayCluster") and event_time(event) >= max(writes)[:19]:
                fix = "Correct the field, most likely in `overrides` or a `podTemplate`."
                return Problem(f"the operator refuses the RayCluster: {event['message']}", fix)
        return None

    def of_missing_pods(self, cluster: Json) -> Problem | None:
        problems = [problem] if (problem := self.of_spec(cluster)) else []
        if (failure := condition(cluster, "ReplicaFailure")).get("status") == "True":
            fix = "Change the group to meet the rule quoted, or create what it names."
            problems.append(Problem(f"Kubernetes refuses the pod: {failure['message']}", fix, CONFIG_GRACE))
        return self._certain(cluster, [*problems, *self._operator(cluster)])

    def of_operator(self, item: Json) -> Problem | None:
        return self._certain(item, list(self._operator(item)))

    def _operator(self, cluster: Json) -> Iterator[Problem]:
        fix = "Check the target's `operator`: it must run, and watch this namespace."
        try:
            pods = operator_pods(self._api)
        except Refused:  # A user may see only their own namespace.
            pods = []
        if pods and not any(map(is_ready, pods)):
            statuses = pods[0]["status"].get("containerStatuses", [])
            waiting: Json = next((status["state"].get("waiting", {}) for status in statuses), {})
            if waiting.get("reason", "ContainerCreating") != "ContainerCreating":
                said = f"{waiting['reason']}: {waiting.get('message', '')}"
                yield Problem(f"the KubeRay operator does not start: {said}", fix, OPERATOR_GRACE)
        elif "status" not in cluster:
            yield Problem(f"no KubeRay operator has taken up the {cluster['kind']}", fix, OPERATOR_GRACE)

    def _containers(self, group: str, pod: Json) -> Iterator[Problem]:
        status = pod["status"]
        for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
            waiting = container["state"].get("waiting", {})
            said = waiting.get("message", waiting.get("reason"))
            if waiting.get("reason") in _IMAGE_REASONS:
                for_good = "Pull" not in waiting["reason"] or _NO_IMAGE.search(said)
                cause = f"the image {container['image']} cannot be pulled: {said}"
                yield Problem(cause, "Correct `image`, or add `pullSecrets`.", 0 if for_good else PULL_GRACE)
            elif waiting.get("reason") in _CONFIG_REASONS:
                fix = "Create what is named, or correct its name in `env` or `podTemplate`."
                if "non-numeric user" in said:
                    fix = f"Set the cluster's `runAsUser` to that user's ID, which is {USER_ID} for `ray`."
                yield Problem(f"its container cannot be created: {said}", fix, CONFIG_GRACE)
            elif not container["ready"]:
                yield from self._crash(group, pod, container)
                yield from self._no_longer_ready(pod, container)

    def _no_longer_ready(self, pod: Json, container: Json) -> Iterator[Problem]:
        """A raylet or GCS that hangs fails the readiness probe ten minutes before the liveness probe acts."""
        since = condition(pod, "Ready").get("lastTransitionTime", "")
        if self.must_stay_ready and since > container["state"].get("running", {}).get("startedAt", since):
            name = pod["metadata"]["name"]
            said = [event["message"] for event in self._api.events(pod) if event["reason"] == "Unhealthy"]
            cause = f"pod {name} was ready, and has failed its readiness probe since {since}"
            fix = f"Its raylet or GCS may hang. Run `kubectl -n {self._api.namespace} delete pod {name}`."
            yield Problem("\n".join([cause, *said[-1:]]), fix, UNREADY_GRACE)

    def _waiting_for_head(self, pod: Json) -> list[Problem]:
        now, uid = time.monotonic(), pod["metadata"]["uid"]
        if now - self._examined.setdefault(uid, (now, []))[0] >= JOIN_SECONDS:
            problems = [Problem(*found, JOIN_GRACE) for found in waiting_workers.obstacles(self._api, pod)]
            log = self._api.log_tail(pod, waiting_workers.CONTAINER)
            fix = "Correct what the log names. The worker needs the head's Ray version, token and TLS."
            problems.append(
                Problem(f"its pod keeps waiting for a head that is ready\n{log}", fix, JOIN_LIMIT)
            )
            self._examined[uid] = time.monotonic(), problems
        return self._examined[uid][1]

    def _crash(self, group: str, pod: Json, container: Json) -> Iterator[Problem]:
        """Reports a crash loop: two exits, in one pod or its successors.

        A worker that exits because the head's raylet has not registered is not at fault, and a node whose
        start timed out gets as many tries as on the other targets.
        """
        ended = container["state"].get("terminated") or container["lastState"].get("terminated")
        if not ended or "running" in container["state"]:
            return
        uid, restarts, exits = pod["metadata"]["uid"], container["restartCount"], self._exits[group]
        if not (log := exits.get((uid, restarts))):
            log = self._api.log_tail(pod, container["name"]) or ended.get("message", "")
        # Kubernetes keeps no log of an earlier exit, so one that was missed counts as the same as this one.
        exits.update({(uid, number): exits.get((uid, number)) or log for number in range(restarts + 1)})
        is_replaced = pod["spec"].get("restartPolicy") == "Never"
        faults = [own for (own, _), said in exits.items() if _NO_HEAD not in said]
        # The operator replaces a pod only for Ray's own container.
        is_sidecar = container["name"] in [each["name"] for each in pod["spec"]["containers"][1:]]
        if _NO_HEAD in log or (len(faults) < 2 and not (is_sidecar and is_replaced)):
            return
        if TIMED_OUT in log and (len(faults) if is_replaced else faults.count(uid)) < START_TRIES:
            return
        fix = "Correct what the log names: the group's `rayStartParams`, `env` or `image`."
        if ended.get("reason") == "OOMKilled":
            fix = "Raise the group's `memory`."
        elif TIMED_OUT in log:
            fix = "Ray's agents may need more CPU time to start. Raise the group's `cpu`, or try again."
        how = f"exit code {ended['exitCode']}, {ended.get('reason', 'Error')}"
        yield Problem(f"container {container['name']} keeps exiting ({how})\n{log}".strip(), fix)

    def _without_quota(self, pod: Json) -> Iterator[Problem]:
        wait = queues.waits(self._api, self._api.namespace).get(pod["metadata"]["uid"])
        if wait and not wait.is_about_to_end:
            yield Problem(wait.reason, queues.FIX, CONFIG_GRACE if wait.is_for_good else QUOTA_GRACE)

    def _unscheduled(self, pod: Json, room_is_coming: bool) -> Iterator[Problem]:
        scheduled = condition(pod, "PodScheduled")
        said = scheduled.get("message", "").partition(" preemption:")[0]
        if scheduled.get("reason") != "Unschedulable":
            return
        if missing := re.search(r'persistentvolumeclaim "([^"]+)" not found', said):
            cause = f"the claim {missing[1]} does not exist in namespace {self._api.namespace}: {missing[0]}"
            yield Problem(cause, "Create the claim, correct its name, or add `create` to the mount.", 3)
        elif "unbound immediate PersistentVolumeClaims" in said:
            yield from self._unbound(pod)
        elif not (room_is_coming or pod["status"].get("nominatedNodeName")):
            yield from self._supply.problems(pod, said)

    def _unbound(self, pod: Json) -> Iterator[Problem]:
        """Reports a claim only once an event complains about it, because a provisioner may take minutes."""
        for volume in pod["spec"]["volumes"]:
            name = volume.get("persistentVolumeClaim", {}).get("claimName")
            claim = name and self._api.get("persistentvolumeclaims", name)
            events = self._api.events(claim) if claim and claim["status"]["phase"] != "Bound" else []
            for event in events[-1:]:
                if event["reason"] in ("FailedBinding", "ProvisioningFailed"):
                    fix = "Give the claim a `storageClass` that exists, or a volume to bind to."
                    yield Problem(f"the claim {name} gets no volume: {event['message']}", fix, VOLUME_GRACE)

    def _stuck(self, pod: Json) -> Iterator[Problem]:
        for event in self._api.events(pod)[-1:]:
            if fix := _STUCK_FIXES.get(event["reason"]):
                yield Problem(f"{event['reason']}: {event['message']}", fix, VOLUME_GRACE)
