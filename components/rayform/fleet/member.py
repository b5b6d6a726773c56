"""One cluster of a fleet, and the connection to its dashboard."""

import contextlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from rayform import spec, targets
from rayform.dashboard.client import DashboardClient, NoAnswer
from rayform.findings import RayformError
from rayform.fleet.ranking import Candidate, Load
from rayform.plan import ClusterPlan
from rayform.plan.expectation import Expectation
from rayform.plan.offer import ClusterOffer, Offer
from rayform.runner.record import CLAIM_KEY, RUN_KEY
from rayform.targets.common.runs import Runs


@dataclass(frozen=True)
class Place:
    """Where runs are started."""

    name: str
    runs: Runs
    cluster: ClusterPlan
    verify: spec.Verify


class Member:
    def __init__(self, name: str, offer: Offer, cluster: ClusterOffer, place: Callable[[], Place]) -> None:
        """`place` plans the cluster's stack, so it is called only if a job goes there."""
        self.name, self.offer, self.cluster, self.place = name, offer, cluster, cache(place)
        self.capacity: dict[str, float] = {}
        """The most that the cluster can hold, as of the last survey."""
        self._connection = contextlib.ExitStack()
        self._client: DashboardClient | None = None

    @contextlib.contextmanager
    def dashboard(self) -> Iterator[DashboardClient]:
        """Keeps the connection between uses, but closes it after a failure, since the head may have moved."""
        try:
            yield self._client or self._connect()
        except NoAnswer:
            self.close()
            raise

    def _connect(self) -> DashboardClient:
        try:
            endpoint = self._connection.enter_context(targets.access(self.cluster.access).open(Expectation()))
        except RayformError as error:
            raise NoAnswer(str(error)) from None
        self._client = DashboardClient(endpoint, self.cluster.token, retries=2)
        return self._client

    def close(self) -> None:
        self._client = None
        self._connection.close()

    def survey(self) -> Candidate:
        try:
            load = self.cluster.closed or self._load()
        except RayformError as error:
            load = str(error)
        return Candidate(self.name, self.offer, self.cluster, load)

    def _load(self) -> Load:
        with self.dashboard() as client:
            nodes = [(node.group or "head", node.resources_total) for node in client.live_nodes()]
            jobs, load = client.jobs(), Load(nodes, client.used_resources())
        live, planned = Counter[str](), Counter[str]()
        for _, resources in nodes:
            live.update(resources)
        for group in self.cluster.groups.values():
            planned.update({name: amount * group.max for name, amount in group.resources.items()})
        self.capacity = dict(live | planned)
        for job in jobs:
            load.runs.add((job.metadata or {}).get(RUN_KEY, ""))
            if not job.has_ended:
                load.claimed.update(json.loads((job.metadata or {}).get(CLAIM_KEY, "{}")))
        return load
