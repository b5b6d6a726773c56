"""A running RayCluster or RayService, as an update finds it."""

from collections import Counter

from rayform import spec
from rayform.nested import Json
from rayform.plan.kubernetes import manifests, workloads
from rayform.targets.common.effects import DesiredState
from rayform.targets.kubernetes import adoption
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.diagnosis import is_head, is_leaving, is_ready


class LiveCluster(KubernetesAccess):
    adopting: dict[str, Json] = {}  # noqa: RUF012
    """The groups as the update will write them, if it adopts running pods."""

    def effects(self, desired: DesiredState) -> list[str]:
        if self.is_service:
            return self._of_service(desired)
        running = Counter(
            (
                manifests.group_name(pod["metadata"]["labels"]["ray.io/group"]),
                manifests.revision_of(pod) or adoption.adopted_revision(pod, self.adopting),
            )
            for pod in self.api.pods(self.name)
            if not is_leaving(pod)
        )
        return desired.effects(running)

    def token(self) -> str | None:
        pods = self.api.pods(self.name)
        return (adoption.token_of(self.api, pods[0]) or None) if pods else None

    def _of_service(self, desired: DesiredState) -> list[str]:
        if not (name := self.active()) or not (cluster := self.api.get("rayclusters", name)):
            return []
        if desired.suspend:
            return ["It is suspended, and stops answering."]
        if workloads.release_of(cluster["spec"]) == desired.revisions[spec.HEAD]:
            return []
        return ["A second cluster starts, and takes the traffic once it passes its probes."]

    def running_jobs(self) -> list[str]:
        heads = filter(is_head, self.api.pods(self.name))
        if not self.dashboard or not any(map(is_ready, heads)):
            return []
        with self.dashboard_of(self.name) as dashboard:
            return dashboard.running()
