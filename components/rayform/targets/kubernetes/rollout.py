"""Makes a changed RayCluster take effect.

KubeRay restarts nothing when a pod template changes, and leaves a removed group's pods running. So a
broken edit would look healthy on its old pods. This deletes them, for the operator to replace.
"""

import time

from rayform.dynamic import Props, Provider, say
from rayform.findings import RayformError, printable
from rayform.targets.kubernetes.api import Api
from rayform.targets.kubernetes.diagnosis import Diagnosis, Problem, is_ready
from rayform.targets.kubernetes.door import KubernetesAccess
from rayform.targets.kubernetes.watch import POLL_SECONDS, GroupState, Snapshot, look


class RolloutProvider(Provider):
    inputs = ("access", "revisions", "manifest")

    def make(self, props: Props) -> Props:
        access = KubernetesAccess.model_validate_json(props["access"])
        roll(access, time.monotonic() + props["timeout"])
        return {}

    def is_stale(self, state: Props) -> str | None:
        """Pods that are outdated or not ready call for a rollout, and with it for the gate."""
        access = KubernetesAccess.model_validate_json(state["access"])
        try:
            return None if look(access.api, access.name).settled else "revisions"
        except RayformError:
            return "revisions"


def roll(access: KubernetesAccess, deadline: float) -> None:
    api, name = access.api, access.name
    diagnosis, snapshot = Diagnosis(api, access.nodes_boot), look(api, name)
    if not any(group.stale for group in snapshot.groups):
        return
    # An operator that refuses the new spec would replace none of the pods. Let it have its say first.
    time.sleep(2)
    _raise(name, diagnosis.of_spec(look(api, name).cluster))

    def pause(what: str) -> Snapshot:
        if time.monotonic() > deadline:
            _raise(name, Problem(f"time ran out waiting for {what}", "Raise `verify.timeout`."))
        time.sleep(POLL_SECONDS)
        return look(api, name)

    while any(group.stale for group in snapshot.groups):
        head, *workers = snapshot.groups
        if head.stale:
            say(f"{name}: restarting the head, and every worker with it")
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
        say(f"{cluster}: group {group.name}: stopping {len(doomed)} of {len(group.stale)} outdated pods")
    for pod in doomed:
        api.delete_pod(pod)
    return proven


def _raise(cluster: str, problem: Problem | None) -> None:
    if problem:
        cause = problem.cause.replace("\n", "\n    | ")
        raise RayformError(
            printable(f"The change to cluster {cluster} cannot run.\n  seen: {cause}\n  fix: {problem.fix}")
        )
