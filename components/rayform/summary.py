"""Summarises a stack, so that a pull request's comment can say what a change does.

Each successful update stores a summary in the state, so a preview's JSON holds the old one and the new one.
It is a stored format, and so every field has a default.
"""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from rayform import targets
from rayform.plan import ClusterPlan, Plan, serve
from rayform.plan import job as jobs
from rayform.plan.capacity import NodeCapacity
from rayform.spec import HEAD
from rayform.targets.common.effects import HEAD_RESTARTS, SUSPENDED

TYPE = "rayform:index:Summary"


def _span(least: int, most: int) -> str:
    return str(least) if least == most else f"{least} to {most}"


class Pool(BaseModel):
    machine: str = ""
    build: str = ""
    zones: list[str] = []
    nodes: str = ""

    @classmethod
    def of(cls, capacity: NodeCapacity) -> "Pool":
        nodes = _span(capacity.nodes.min, capacity.nodes.max)
        return cls(machine=capacity.machine, build=capacity.build, zones=list(capacity.zones), nodes=nodes)

    def is_replaced_by(self, new: "Pool") -> bool:
        return self.build != new.build or not set(self.zones) <= set(new.zones)


class Group(BaseModel):
    revision: str = ""
    nodes: str = ""
    pool: str | None = None


class Cluster(BaseModel):
    groups: dict[str, Group] = {}
    suspend: bool = False
    version: str | None = None
    """The version of the applications, if the cluster belongs to a service."""


class Summary(BaseModel):
    clusters: dict[str, Cluster] = {}
    jobs: dict[str, str] = {}
    pools: dict[str, Pool] = {}
    cost: dict[str, tuple[float, float]] = {}
    """The floor and the ceiling of each line of the cost, in dollars an hour."""

    @classmethod
    def of(cls, plan: Plan, root: Path) -> "Summary":
        target = targets.of(plan.target.kind)
        versions = {service.name: serve.version(service) for service in plan.services}

        def cluster(own: ClusterPlan) -> Cluster:
            revisions = target.revisions(own, root)
            groups = {
                group.name: Group(
                    revision=revisions.get(group.name, ""),
                    nodes=_span(group.replicas.min, group.replicas.max),
                    pool=group.spec.pool,
                )
                for group in own.groups
            }
            return Cluster(groups=groups, suspend=own.spec.suspend, version=versions.get(own.name))

        return cls(
            clusters={own.name: cluster(own) for own in plan.standing},
            jobs={job.name: jobs.revision(job) for job in plan.jobs},
            pools={name: Pool.of(capacity) for name, capacity in plan.pools.items() if capacity.build},
            cost={
                line.item: (round(line.floor, 4), round(line.ceiling, 4)) for line in target.cost(plan).lines
            },
        )

    def changes_to(self, new: "Summary") -> list[tuple[str, str]]:
        """Lists the changes, each as a subject and a sentence about it."""
        replaced = {
            name for name, pool in self.pools.items() if pool.is_replaced_by(new.pools.get(name, pool))
        }
        found = []
        for name in sorted(self.pools.keys() | new.pools.keys()):
            found += [(f"pool {name}", text) for text in _of_pool(self.pools.get(name), new.pools.get(name))]
        for name, cluster in sorted((self.clusters | new.clusters).items()):
            texts = _of_cluster(self.clusters.get(name), new.clusters.get(name), replaced)
            found += [(f"{'service' if cluster.version else 'cluster'} {name}", text) for text in texts]
        for name in sorted(self.jobs.keys() | new.jobs.keys()):
            if name not in new.jobs:
                found.append((f"job {name}", "It is stopped and removed."))
            elif self.jobs.get(name) != new.jobs[name]:
                change = "It has changed, and runs again." if name in self.jobs else "It is new."
                found.append((f"job {name}", change))
        return found


def _of_pool(old: Pool | None, new: Pool | None) -> Iterator[str]:
    if not (old and new):
        yield (
            f"It is new, with {new.nodes} of {new.machine}."
            if new
            else "It is removed, with any machines that it made."
        )
        return
    if old.is_replaced_by(new):
        kinds = f": {old.machine} becomes {new.machine}" if old.machine != new.machine else ""
        yield f"Its machines are replaced{kinds}."
    if old.nodes != new.nodes:
        yield f"It has {new.nodes} node(s) instead of {old.nodes}."


def _of_cluster(old: Cluster | None, new: Cluster | None, replaced_pools: set[str]) -> Iterator[str]:
    if not (old and new):
        yield "It is new." if new else "It is removed: every node stops."
        return
    if old.suspend or new.suspend:
        yield from [SUSPENDED if new.suspend else "It resumes."] * (old.suspend != new.suspend)
        return
    kept = [name for name in new.groups if name in old.groups]
    edited = {name for name in kept if old.groups[name].revision != new.groups[name].revision}
    moved = {name for name in kept if new.groups[name].pool in replaced_pools}
    if new.version and (edited or old.version != new.version):
        yield "A new version takes the traffic once it passes its probes."
        edited = set()
    if HEAD in edited | moved:
        yield HEAD_RESTARTS
        edited = moved = set()
    for name in sorted(old.groups.keys() | new.groups.keys()):
        if name not in kept:
            yield f"Group {name} " + ("is new." if name in new.groups else "is removed: its nodes stop.")
            continue
        if name in edited | moved:
            yield f"Group {name} restarts" + (", on its pool's new machines." if name in moved else ".")
        if (before := old.groups[name].nodes) != (after := new.groups[name].nodes):
            yield f"Group {name} is resized: {after} node(s) instead of {before}."
