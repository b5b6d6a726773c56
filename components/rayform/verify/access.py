"""The interface through which the gate and the commands reach a deployed cluster. Each target has one."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from rayform.dashboard.endpoint import Endpoint
from rayform.findings import RayformError
from rayform.plan.expectation import Expectation
from rayform.verify.report import Check

Progress = Callable[[str], None]


class NotPermitted(RayformError):
    """These credentials may not connect to the head, which says nothing about the cluster."""


def suspended_check(nodes: int) -> Check:
    """The only check of a suspended cluster, given how many of its nodes still run."""
    check = Check(name="suspended", outcome="pass", expected="no node runs", seen=f"nodes running: {nodes}")
    return check.concluded("fail", check.seen, "Run `pulumi up`.") if nodes else check


class Access(Protocol):
    def wait(self, expectation: Expectation, deadline: float, progress: Progress) -> Check:
        """Waits for the cluster's processes to be up, or until it is certain that they will not be."""

    def inspect(self, expectation: Expectation) -> Iterable[Check]:
        """The checks that only the target can make, from outside Ray."""

    def open(self, expectation: Expectation) -> contextlib.AbstractContextManager[Endpoint]:
        """Connects to the head, through a tunnel if need be."""


@dataclass(frozen=True)
class UrlAccess:
    """Access to a cluster by its dashboard's URL alone."""

    url: str

    def wait(self, expectation: Expectation, deadline: float, progress: Progress) -> Check:
        reason = "a dashboard's address shows nothing of the machines or pods behind it"
        return Check(name="started", outcome="skipped", expected="every node is up", seen=reason)

    def inspect(self, expectation: Expectation) -> Iterable[Check]:
        return ()

    def open(self, expectation: Expectation) -> contextlib.AbstractContextManager[Endpoint]:
        return contextlib.nullcontext(Endpoint(self.url.rstrip("/")))


@dataclass(frozen=True)
class JoinedAccess:
    """Access to workers that have joined the head of another stack, which `host` reaches."""

    own: Access
    host: Access

    def wait(self, expectation: Expectation, deadline: float, progress: Progress) -> Check:
        return self.own.wait(expectation, deadline, progress)

    def inspect(self, expectation: Expectation) -> Iterable[Check]:
        return self.own.inspect(expectation)

    def open(self, expectation: Expectation) -> contextlib.AbstractContextManager[Endpoint]:
        return self.host.open(Expectation())
