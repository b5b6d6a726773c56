"""Makes a changed RayCluster take effect.

KubeRay restarts nothing when a pod template changes, and leaves a removed group's pods running. So a
broken edit would look healthy on its old pods. This deletes them, for the operator to replace.
"""

import json
import time

from rayform.dynamic import Props, Provider, log
from rayform.findings import RayformError, failure
from rayform.nested import Json
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.adoption import adopt_pods, take_over
from rayform.targets.kubernetes.api import Api, Refused
from rayform.targets.kubernetes.diagnosis import Problem, is_ready
from rayform.targets.kubernetes.watch import GroupState, Snapshot, look


class RolloutProvider(Provider):
    inputs = ("access", "revisions", "workers", "manifest")

    def make(self, props: Props) -> Props:
        access = KubernetesAccess.model_validate_json(props["access"])
        take_over(access.api, "rayclusters", access.name)
        if workers := props.get("workers"):
            write_groups(access.api, access.name, json.loads(workers))
        if props.get("adopt"):
            adopt_pods(access.api, access.name)
        roll(access, time.monotonic() + props["timeout"])
        return {}

    def is_stale(self, state: Props) -> bool:
        """Pods that are outdated or not ready call for a rollout, and with it for the gate."""
        access = KubernetesAccess.model_validate_json(state["access"])
        try:
            return not look(access.api, access.name).settled
        except RayformError:
            return True


def write_groups(api: Api, name: str, groups: list[Json]) -> None:
    """Replaces an autoscaled cluster's groups, but for what the autoscaler has decided."""
    while True:
        cluster = api.require("rayclusters", name)
        live = {group["groupName"]: group for group in cluster["spec"].get("workerGroupSpecs") or []}
        kept = [_with_decisions(group, live.get(group["groupName"], {})) for group in groups]
        unless_changed = {"resourceVersion": cluster["metadata"]["resourceVersion"]}
        try:
            return api.patch(
                "rayclusters", name, {"metadata": unless_changed, "spec": {"workerGroupSpecs": kept}}
            )
        except Refused as error:
            if error.status != 409:
                raise


def _with_decisions(group: Json, live: Json) -> Json:
    at_least = max(live.get("replicas", 0), group.get("minReplicas", 0))
    leaving = {"scaleStrategy": live["scaleStrategy"]} if "scaleStrategy" in live else {}
    return group | leaving | {"replicas": min(at_least, group.get("maxReplicas", at_least))}


def roll(access: KubernetesAccess, deadline: float) -> None:
    api, name = access.api, access.name
    diagnosis, snapshot = access.diagnosis(), look(api, name)
    if snapshot.cluster["spec"].get("suspend") or not any(group.stale for group in snapshot.groups):
        return
    # An operator that refuses the new spec would replace none of the pods. Let it have its say first.
    time.sleep(2)
    _raise(name, diagnosis.of_spec(look(api, name).cluster))

    def pause(what: str) -> Snapshot:
        if time.monotonic() > deadline:
            _raise(name, Problem(f"time ran out waiting for {what}", "Raise `verify.timeout`."))
        snapshot.pause()
        return look(api, name)

    while any(group.stale for group in snapshot.groups):
        head, *workers = snapshot.groups
        if head.stale:
            log(f"{name}: restarting the head, and every worker with it")
            api.delete_pod(head.stale[0])
            while any(pod["metadata"]["uid"] == head.stale[0]["metadata"]["uid"] for pod in api.pods(name)):
                snapshot = pause("the head to stop")
            # Only now: a worker that started while the old head still answered would join that one.
            for group in snapshot.groups[1:]:
                for pod in group.stale + group.current:
                    api.delete_pod(pod)
        else:
            trying = [group for group in workers if group.stale and not _advance(api, name, group)]
            _raise(name, snapshot.problem(diagnosis, trying))
        snapshot = pause(f"new pods ({snapshot.census()})")


def _advance(api: Api, cluster: str, group: GroupState) -> bool:
    """Replaces one pod, and the rest once a new one is ready, so a bad edit costs a group one worker."""
    proven = group.ready > 0 or group.desired == 0
    doomed = [pod for pod in group.stale if proven or not is_ready(pod)]
    if not doomed and not group.current and len(group.stale) >= group.desired:
        doomed = group.stale[:1]
    if doomed:
        log(f"{cluster}: group {group.name}: stopping {len(doomed)} of {len(group.stale)} outdated pods")
    for pod in doomed:
        api.delete_pod(pod)
    return proven


def _raise(cluster: str, problem: Problem | None) -> None:
    if problem:
        raise failure(f"The change to cluster {cluster} cannot run.", problem.cause, problem.fix)
