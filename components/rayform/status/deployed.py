"""A deployed stack: its plan, and what its state says of the way to each part."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rayform import targets
from rayform.dashboard.client import DashboardClient, LiveNode
from rayform.findings import RayformError
from rayform.plan import ClusterPlan, JobPlan, Plan
from rayform.plan.expectation import Expectation
from rayform.targets.common.protocol import Target
from rayform.targets.common.runs import Runs
from rayform.verify.look import own_nodes

_ANSWER_SECONDS = 10


@dataclass(frozen=True)
class DeployedStack:
    name: str
    plan: Plan
    clusters: Mapping[str, Mapping[str, Any]]
    """The stored outputs of each cluster and service, like `jobs` for each job."""
    jobs: Mapping[str, Mapping[str, Any]]
    queues: Mapping[str, Any] | None = None

    @property
    def target(self) -> Target:
        return targets.of(self.plan.target.kind)

    def _missing(self) -> RayformError:
        return RayformError(f"The state does not have it. Run `pulumi up --stack {self.name}`.")

    def access(self, cluster: ClusterPlan) -> Mapping[str, Any]:
        if cluster.name not in self.clusters:
            if cluster.name in self.jobs and (stored := self.jobs[cluster.name].get("access")):
                return dict(stored)
            raise self._missing()
        return dict(self.clusters[cluster.name]["access"])

    @property
    def any_access(self) -> Mapping[str, Any]:
        """The stored access of any part, for what does not belong to one cluster."""
        if self.queues and not self.clusters:
            return self.queues
        if not self.plan.all_clusters:
            raise self._missing()
        return self.access(self.plan.all_clusters[0])

    def runs(self, job: JobPlan) -> Runs:
        if job.name not in self.jobs:
            raise self._missing()
        return self.target.runs(self.jobs[job.name], job)

    def submitted(self, cluster: ClusterPlan) -> Runs:
        return self.target.submitted(self.access(cluster), cluster)

    @contextlib.contextmanager
    def dashboard(self, cluster: ClusterPlan) -> Iterator[DashboardClient]:
        if not cluster.dashboard:
            raise RayformError("Its dashboard is off.")
        with targets.access(self.access(cluster)).open(Expectation()) as endpoint:
            token = self.clusters[cluster.name].get("token")
            yield DashboardClient(endpoint, token, retries=1, timeout=_ANSWER_SECONDS)

    def nodes(self, cluster: ClusterPlan, client: DashboardClient) -> list[LiveNode]:
        """The live nodes, without those that another stack has joined to the cluster."""
        site = self.access(cluster).get("site")
        return own_nodes(client, self.target.expectation(cluster).model_copy(update={"site": site}))
