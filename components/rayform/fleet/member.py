"""One cluster of a fleet, and the connection to its dashboard."""

import contextlib
import json
from collections.abc import Iterator

from rayform import targets
from rayform.dashboard.client import DashboardClient, NoAnswer
from rayform.findings import RayformError
from rayform.fleet.ranking import Candidate, Load
from rayform.plan.expectation import Expectation
from rayform.plan.offer import ClusterOffer, Offer

# The key in a job's metadata that holds the resources which the job was placed with.
CLAIM = "rayform.claim"


class Member:
    def __init__(self, name: str, offer: Offer, cluster: ClusterOffer) -> None:
        self.name, self.offer, self.cluster = name, offer, cluster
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
        for job in jobs:
            if not job.has_ended:
                load.claimed.update(json.loads((job.metadata or {}).get(CLAIM, "{}")))
        return load
