"""The way into a deployed cluster. Each target has its own."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from rayform.dashboard.endpoint import Endpoint
from rayform.plan.expectation import Expectation
from rayform.verify.report import Check

Progress = Callable[[str], None]


def parked(nodes: int) -> Check:
    """The one check of a suspended cluster."""
    check = Check(name="suspended", outcome="pass", expected="no node runs", seen=f"nodes running: {nodes}")
    return check.model_copy(update={"outcome": "fail", "fix": "Run `pulumi up`."}) if nodes else check


class Access(Protocol):
    def wait(self, expectation: Expectation, deadline: float, progress: Progress) -> Check:
        """Waits for the cluster's processes to be up, or until it is certain that they will not be."""

    def inspect(self, expectation: Expectation) -> Iterable[Check]:
        """The checks that only the target can make, from outside Ray."""

    def open(self, expectation: Expectation) -> contextlib.AbstractContextManager[Endpoint]: ...


@dataclass(frozen=True)
class UrlAccess:
    """A dashboard that is reachable as it is."""

    url: str

    def wait(self, expectation: Expectation, deadline: float, progress: Progress) -> Check:
        reason = "a dashboard's address shows nothing of the machines or pods behind it"
        return Check(name="started", outcome="skipped", expected="every node is up", seen=reason)

    def inspect(self, expectation: Expectation) -> Iterable[Check]:
        return ()

    @contextlib.contextmanager
    def open(self, expectation: Expectation) -> Iterator[Endpoint]:
        yield Endpoint(self.url.rstrip("/"))


@dataclass(frozen=True)
class JoinedAccess:
    """Workers of one stack, and the head of another."""

    own: Access
    host: Access

    def wait(self, expectation: Expectation, deadline: float, progress: Progress) -> Check:
        return self.own.wait(expectation, deadline, progress)

    def inspect(self, expectation: Expectation) -> Iterable[Check]:
        return self.own.inspect(expectation)

    def open(self, expectation: Expectation) -> contextlib.AbstractContextManager[Endpoint]:
        return self.host.open(Expectation())
