"""Access to a cluster on Slurm, through the login node."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from pydantic import BaseModel

from rayform.dashboard.endpoint import Endpoint
from rayform.dashboard.tunnel import forwarded
from rayform.findings import RayformError
from rayform.plan.expectation import Expectation
from rayform.spec import HEAD
from rayform.targets.common.effects import SUSPENDED, DesiredState
from rayform.targets.slurm.allocation import Allocation
from rayform.verify.access import Progress, suspended_check
from rayform.verify.report import Check


class SlurmAccess(BaseModel, defer_build=True):
    allocation: Allocation
    dashboard: bool = True
    job: str | None = None
    """The id of the job that the last update left running. Its log is quoted if the job has ended."""

    def wait(self, expectation: Expectation, deadline: float, progress: Progress) -> Check:
        """There is nothing to wait for: the allocation's resource exists once every node is up."""
        found = self.allocation.look()
        up = Counter(node.group for node in self.allocation.ready(found.id)) if found else Counter()
        if expectation.suspended:
            return suspended_check(up.total())
        check = Check(name="started", outcome="pass", expected="the allocation runs", seen="")
        if found and found.state == "RUNNING":
            return check.concluded("pass", f"job {found.id}, nodes started: {up.total()}")
        ended = self.allocation.ending(self.job) if self.job else "there is no job"
        seen = f"job {found.id} is queued: {found.reason}" if found else ended
        return check.concluded("fail", seen, "Run `pulumi up`.")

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


def connect(allocation: Allocation) -> contextlib.AbstractContextManager[Endpoint]:
    """Opens a tunnel to the dashboard of the cluster in this allocation."""
    return SlurmAccess(allocation=allocation).open(Expectation())


@dataclass(frozen=True)
class LiveCluster:
    """A running allocation, as an update finds it."""

    access: SlurmAccess

    def effects(self, desired: DesiredState) -> list[str]:
        found = self.access.allocation.look()
        if not found or (found.revision in desired.revisions.values() and not desired.suspend):
            return []
        if found.state != "RUNNING":
            return [f"Job {found.id} is cancelled, and loses its place in the queue."]
        again = f"Job {found.id} is cancelled, and the cluster queues anew. That ends running jobs."
        return [SUSPENDED if desired.suspend else again]

    def running_jobs(self) -> list[str]:
        from rayform.dashboard.client import DashboardClient  # Most previews never need it.

        allocation = self.access.allocation
        if not (self.access.dashboard and allocation.head()):
            return []
        with connect(allocation) as endpoint:
            return DashboardClient(endpoint, allocation.secrets()[HEAD].get("RAY_AUTH_TOKEN")).running()
