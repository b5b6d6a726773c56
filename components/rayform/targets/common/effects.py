"""What an update would stop in a running cluster."""

from collections import Counter
from dataclasses import dataclass
from typing import Protocol

from rayform.nested import Json
from rayform.plan.kubernetes import manifests
from rayform.spec import HEAD

HEAD_RESTARTS = "The head restarts, and every worker with it. That ends running jobs."
SUSPENDED = "It is suspended: every node stops. That ends running jobs."


@dataclass(frozen=True)
class DesiredState:
    """What an update will leave running, by group."""

    revisions: dict[str, str]
    most: dict[str, int]
    suspend: bool

    @classmethod
    def of(cls, ray_cluster: Json) -> "DesiredState":
        groups = {manifests.group_name(key): group for key, group in manifests.groups_of(ray_cluster).items()}
        return cls(
            revisions={name: str(manifests.revision_of(group["template"])) for name, group in groups.items()},
            most={
                name: group.get("maxReplicas", 1) * group.get("numOfHosts", 1)
                for name, group in groups.items()
            },
            suspend=bool(ray_cluster["spec"].get("suspend")),
        )

    def effects(self, running: Counter[tuple[str, str | None]]) -> list[str]:
        """`running` counts the nodes of each group and revision."""
        stale = Counter(
            group for group, revision in running.elements() if revision != self.revisions.get(group)
        )
        if self.suspend and running:
            return [SUSPENDED]
        if stale[HEAD]:
            return [HEAD_RESTARTS]
        effects = []
        for group, count in sorted(Counter(group for group, _ in running.elements()).items()):
            if group not in self.revisions:
                effects.append(f"Group {group} is removed: its {count} node(s) stop.")
            elif stale[group]:
                effects.append(f"Group {group} restarts {stale[group]} node(s).")
            elif count > self.most[group]:
                effects.append(f"Group {group} shrinks from {count} to {self.most[group]} node(s).")
        return effects


class Live(Protocol):
    """A cluster as it runs before an update. The cluster may not exist yet."""

    def effects(self, desired: DesiredState) -> list[str]:
        """A sentence for each thing that the update will stop."""

    def running_jobs(self) -> list[str]: ...
