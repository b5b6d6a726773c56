"""Takes snapshots of a RayCluster and its pods."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from rayform.plan.kubernetes import manifests
from rayform.plan.kubernetes.manifests import HEAD_GROUP
from rayform.support.nested import Json
from rayform.support.polling import poll
from rayform.targets.kubernetes.api import Api
from rayform.targets.kubernetes.diagnosis import Diagnosis, is_leaving, is_ready
from rayform.targets.kubernetes.problem import Problem

POLL_SECONDS = 1
NAMED_GROUPS = 12


@dataclass(frozen=True)
class GroupState:
    name: str
    """The group's name in the stack file."""
    needed: int
    """How many pods must be ready. This leaves out those that the autoscaler adds."""
    desired: int
    current: list[Json]
    stale: list[Json]
    """Pods made from an earlier template, or of a group that is gone."""

    @property
    def ready(self) -> int:
        return sum(map(is_ready, self.current))


@dataclass(frozen=True)
class Snapshot:
    cluster: Json
    groups: list[GroupState]
    """The head's group comes first."""
    leaving: list[Json]

    @property
    def settled(self) -> bool:
        return all(group.ready >= group.needed and not group.stale for group in self.groups)

    @property
    def wanting(self) -> list[GroupState]:
        """The groups that have fewer ready pods than the operator or the autoscaler asks for."""
        return [group for group in self.groups if group.ready < group.desired]

    def census(self) -> str:
        counts = [(group.name, group.ready, group.needed) for group in self.groups if group.needed]
        if len(counts) > NAMED_GROUPS:
            counts = [(f"{len(counts)} groups", sum(c[1] for c in counts), sum(c[2] for c in counts))]
        ready = ", ".join("{} {}/{}".format(*count) for count in counts)
        return ready + (f"; {len(self.leaving)} stopping" if self.leaving else "")

    def problem(self, diagnosis: Diagnosis, groups: list[GroupState]) -> Problem | None:
        """The first certain reason why one of these groups will not become ready."""
        lacking, head_is_ready = [], self.groups[0].ready > 0
        for group in groups:
            for pod in [pod for pod in group.current if not is_ready(pod)][:3]:
                if problem := diagnosis.of_pod(group.name, pod, bool(self.leaving), head_is_ready):
                    return replace(problem, cause=f"group {group.name}: {problem.cause}")
            if len(group.current) < max(group.needed, 1):
                lacking.append(group.name)
        if lacking and (problem := diagnosis.of_missing_pods(self.cluster)):
            return replace(problem, cause=f"group {', '.join(lacking[:5])}: {problem.cause}")
        return None


def watch(api: Api, name: str, deadline: float) -> Iterator[Snapshot]:
    """Yields snapshots until the deadline. Each lists every pod, so more pods make a longer pause."""
    pods: list[Json] = []
    for _ in poll(lambda: POLL_SECONDS / 4 + len(pods) / 250, deadline=deadline):
        yield snapshot_of(api.require("rayclusters", name), pods := api.pods(name))


def look(api: Api, name: str) -> Snapshot:
    return snapshot_of(api.require("rayclusters", name), api.pods(name))


def snapshot_of(cluster: Json, everything: list[Json]) -> Snapshot:
    pods: dict[str, list[Json]] = defaultdict(list)
    for pod in everything:
        if not is_leaving(pod):
            pods[pod["metadata"]["labels"]["ray.io/group"]].append(pod)

    groups = []
    for key, group in manifests.groups_of(cluster).items():
        least = 1 if key == HEAD_GROUP else group.get("minReplicas", 0)
        desired = min(max(least, group.get("replicas", 0)), group.get("maxReplicas", 1))
        hosts = 0 if cluster["spec"].get("suspend") or group.get("suspend") else group.get("numOfHosts", 1)
        revision, own = manifests.revision_of(group["template"]), pods.pop(key, [])
        current = [pod for pod in own if manifests.revision_of(pod) == revision]
        stale = [pod for pod in own if manifests.revision_of(pod) != revision]
        groups.append(GroupState(manifests.group_name(key), least * hosts, desired * hosts, current, stale))
    groups += [GroupState(key, 0, 0, [], orphans) for key, orphans in pods.items()]
    return Snapshot(cluster, groups, list(filter(is_leaving, everything)))
