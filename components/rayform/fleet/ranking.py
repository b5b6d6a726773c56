"""Which clusters can hold a job, and in what order. Pure: no network, no clock."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rayform.plan.offer import ClusterOffer, GroupOffer, Offer
from rayform.spec.submission import Submission

Amounts = Mapping[str, float]
Room = Literal["free", "scales", "busy", "never", "unreachable"]
_ROOMS: tuple[Room, ...] = ("free", "scales", "busy", "unreachable", "never")


@dataclass
class Load:
    """The nodes that a cluster has now, and how much of them is taken."""

    nodes: Sequence[tuple[str, Amounts]]
    """The group and the resources of each live node."""
    used: Amounts = field(default_factory=dict)
    claimed: Counter[str] = field(default_factory=Counter)
    """The resources of the submitted jobs that have not ended. Their tasks may not have started yet."""
    runs: set[str] = field(default_factory=set)
    """The IDs of the runs that have reached Ray."""

    def taken(self, resource: str) -> float:
        return max(self.used.get(resource, 0), self.claimed[resource])


@dataclass(frozen=True)
class Candidate:
    name: str
    offer: Offer
    cluster: ClusterOffer
    load: Load | str
    """The cluster's load, or the reason why it could not be read."""


@dataclass(frozen=True)
class Rank:
    cluster: str
    room: Room
    reason: str
    region: str | None
    owned: bool
    hourly: float | None
    """What the job's share of the nodes costs, in dollars."""
    carbon: float | None
    transfer_gb: float
    transfer_cost: float
    busy: float
    """The share in use of the resource that is scarcest for this job."""

    @property
    def takes_it(self) -> bool:
        return self.room in ("free", "scales")


@dataclass(frozen=True)
class Ordering:
    order: Sequence[str] = ("owned", "price")
    regions: Sequence[str] = ()
    max_hourly: float | None = None

    def key(self, rank: Rank) -> list[object]:
        scores = (CRITERIA[name](rank, self) for name in self.order)
        return [0 if rank.takes_it else _ROOMS.index(rank.room), *scores, _ROOMS.index(rank.room), rank.busy]


def _known_first(value: float | None) -> float:
    return math.inf if value is None else value


CRITERIA: dict[str, Callable[[Rank, Ordering], object]] = {
    "owned": lambda rank, _: not rank.owned,
    "region": lambda rank, policy: [*policy.regions, rank.region].index(rank.region),
    "price": lambda rank, _: _known_first(rank.hourly),
    "carbon": lambda rank, _: _known_first(rank.carbon),
    "data": lambda rank, _: (rank.transfer_cost, rank.transfer_gb),
}


def rank(job: Submission, candidates: Sequence[Candidate], policy: Ordering) -> list[Rank]:
    """Ranks the clusters, best first. Equal ones stay in the order in which their stacks were named."""
    offers = [candidate.offer for candidate in candidates]
    return sorted((_rank(job, candidate, offers, policy) for candidate in candidates), key=policy.key)


def _rank(job: Submission, candidate: Candidate, offers: Sequence[Offer], policy: Ordering) -> Rank:
    offer, hourly = candidate.offer, _hourly(job, candidate.cluster)
    room, reason, busy = _room(job, candidate)
    if room != "never" and policy.max_hourly is not None and _known_first(hourly) > policy.max_hourly:
        room, reason = "never", "it has no price" if hourly is None else "it is over the budget"
    moved = cost = 0.0
    for name, size in job.data.items():
        holders = [holder for holder in offers if name in holder.data]
        if not any(holder is offer or (offer.region and holder.region == offer.region) for holder in holders):
            moved += size / 1e9
            cost += size / 1e9 * min((holder.egress for holder in holders), default=0)
    facts = (offer.region, offer.owned, hourly, offer.carbon_intensity)
    return Rank(candidate.name, room, reason, *facts, moved, round(cost, 4), round(busy, 4))


def _times(bundle: Amounts, resources: Amounts) -> float:
    """How many times the bundle fits into these resources."""
    times = (max(0, resources.get(key, 0) / need + 1e-9) // 1 for key, need in bundle.items())
    return min(times, default=math.inf)


def _hourly(job: Submission, cluster: ClusterOffer) -> float | None:
    def share(group: GroupOffer) -> float:
        return max((need / group.resources[key] for key, need in job.bundle.items()), default=0)

    prices = [
        group.price * share(group) * job.nodes
        for group in cluster.groups.values()
        if group.price is not None and group.max and _times(job.bundle, group.resources)
    ]
    return round(min(prices), 6) if prices else None


def _room(job: Submission, candidate: Candidate) -> tuple[Room, str, float]:
    cluster, load, bundle = candidate.cluster, candidate.load, job.bundle
    if cluster.closed:
        return "never", cluster.closed, 0
    planned = [group.resources for group in cluster.groups.values() for _ in range(group.max)]
    live = [] if isinstance(load, str) else [resources for _, resources in load.nodes]
    if (most := max(sum(_times(bundle, node) for node in nodes) for nodes in (planned, live))) < job.nodes:
        reason = f"it holds this {most:g} time(s), not {job.nodes}" if most else "no node is that large"
        return "never", reason, 0
    if isinstance(load, str):
        return "unreachable", load, 0

    def places(nodes: list[Amounts]) -> float:
        """An upper bound on the free places, because Ray reports usage only for the whole cluster."""
        left = {key: sum(node.get(key, 0) for node in nodes) - load.taken(key) for key in bundle}
        return min(_times(bundle, left), sum(_times(bundle, node) for node in nodes))

    totals = {key: sum(node.get(key, 0) for node in live) for key in bundle}
    busy = max((load.taken(key) / total for key, total in totals.items() if total), default=0)
    if places(live) >= job.nodes:
        return "free", "it has room", busy
    running = Counter(group for group, _ in load.nodes)
    more: list[Amounts] = [
        group.resources for name, group in cluster.groups.items() for _ in range(group.max - running[name])
    ]
    if cluster.autoscaled and places(live + more) >= job.nodes:
        return "scales", "it can start nodes", busy
    if sum(_times(bundle, node) for node in live + more * cluster.autoscaled) < job.nodes:
        return "unreachable", "the nodes for it are not running", busy
    return "busy", "other jobs hold its resources", busy
