"""The way into a cluster on Slurm: through the login node."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from pydantic import BaseModel

from rayform.dashboard.client import DashboardClient
from rayform.dashboard.endpoint import Endpoint
from rayform.dashboard.tunnel import forwarded
from rayform.findings import RayformError
from rayform.plan.expectation import Expectation
from rayform.spec import HEAD
from rayform.targets.common.effects import SUSPENDED, DesiredState
from rayform.targets.slurm.allocation import Allocation
from rayform.verify.access import Progress, parked
from rayform.verify.report import Check


class SlurmAccess(BaseModel):
    allocation: Allocation
    dashboard: bool = True
    job: str | None = None
    """The one that the last update left, for its log."""

    def wait(self, expectation: Expectation, deadline: float, progress: Progress) -> Check:
        """There is nothing to wait for: the allocation's resource exists once every node is up."""
        found = self.allocation.look()
        up = Counter(node.group for node in self.allocation.ready(found.id)) if found else Counter()
        if expectation.suspended:
            return parked(up.total())
        check = Check(name="started", outcome="pass", expected="the allocation runs", seen="")
        if found and found.state == "RUNNING":
            return check.model_copy(update={"seen": f"job {found.id}, nodes started: {up.total()}"})
        ended = self.allocation.ending(self.job) if self.job else "there is no job"
        seen = f"job {found.id} is queued: {found.reason}" if found else ended
        return check.model_copy(update={"outcome": "fail", "seen": seen, "fix": "Run `pulumi up`."})

    def inspect(self, expectation: Expectation) -> Iterable[Check]:
        return ()

    @contextlib.contextmanager
    def open(self, expectation: Expectation) -> Iterator[Endpoint]:
        if not (head := self.allocation.head()):
            raise RayformError("The cluster has no running allocation. Run `pulumi up`.")
        self.allocation.hide_secrets()
        host, ports = head.address.rpartition(":")[0], head.ports
        serve = f"http://{host}:{ports['serve']}" if expectation.applications else None
        with forwarded(partial(self.allocation.login.dial, host), ports, self.dashboard) as endpoint:
            yield replace(endpoint, serve_url=serve)

    @contextlib.contextmanager
    def jobs(self, token: str | None) -> Iterator[DashboardClient]:
        with self.open(Expectation()) as endpoint:
            yield DashboardClient(endpoint, token)


@dataclass(frozen=True)
class LiveCluster:
    """A running allocation, as an update finds it."""

    access: SlurmAccess

    def effects(self, wanted: DesiredState) -> list[str]:
        found = self.access.allocation.look()
        if not found or (found.revision in wanted.revisions.values() and not wanted.suspend):
            return []
        if found.state != "RUNNING":
            return [f"Job {found.id} is cancelled, and loses its place in the queue."]
        again = f"Job {found.id} is cancelled, and the cluster queues anew. That ends running jobs."
        return [SUSPENDED if wanted.suspend else again]

    def running_jobs(self) -> list[str]:
        if not (self.access.dashboard and self.access.allocation.head()):
            return []
        with self.access.jobs(self.access.allocation.secrets()[HEAD].get("RAY_AUTH_TOKEN")) as jobs:
            return jobs.running()
