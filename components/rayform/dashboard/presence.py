"""Tells a cluster that suspends itself that somebody is working on it."""

import contextlib
import secrets
import threading
from collections.abc import Callable, Iterator

from rayform.dashboard.client import DashboardClient
from rayform.findings import RayformError
from rayform.runner.idle import MARK
from rayform.support.polling import poll

# Each mark is a job that ends by itself, so a laptop that is closed does not keep the cluster up.
_LEASE_SECONDS = 600


@contextlib.contextmanager
def present(dashboard: Callable[[], contextlib.AbstractContextManager[DashboardClient]]) -> Iterator[None]:
    has_left, marks = threading.Event(), list[str]()

    def renew() -> None:
        with contextlib.suppress(RayformError), dashboard() as client:
            marks.append(MARK + secrets.token_hex(4))
            client.submit(marks[-1], f"sleep {_LEASE_SECONDS}")

    def keep_renewing() -> None:
        while not has_left.wait(_LEASE_SECONDS / 3):
            renew()

    renew()
    threading.Thread(target=keep_renewing, daemon=True).start()
    try:
        yield
    finally:
        has_left.set()
        with contextlib.suppress(RayformError), dashboard() as client:
            for mark in marks[-3:]:
                # A stop reaches only a job that has started.
                for _ in poll(0.2, timeout=10):
                    if not (job := client.job(mark)) or job.status != "PENDING":
                        break
                client.stop(mark)
