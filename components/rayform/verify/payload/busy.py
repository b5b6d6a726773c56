"""Tells a cluster that is busy with other people's work from one that is broken."""

from __future__ import annotations

import re
import signal
import threading
import time
from typing import Callable, TypeVar

import ray

from .checks import Result
from .cluster import Cluster
from .free import Free, free_resources

T = TypeVar("T")

_RAYS_OWN_DRIVERS = re.compile(r"^ray(::|-dashboard)|/ray/dashboard/")
# Every entrypoint of the payload holds the name of its package.
_PAYLOAD = "rayform_gate"


class CpusTaken(Exception):
    """Other work has held every CPU for as long as a check may wait."""


def other_drivers() -> list[str]:
    """The entrypoints of the drivers that run beside this one, without Ray's own."""
    from ray._private.state import jobs

    this_job = ray.get_runtime_context().get_job_id()
    running = (job["Entrypoint"] for job in jobs() if job["JobID"] != this_job and not job["IsDead"])
    return [entrypoint for entrypoint in running if not _RAYS_OWN_DRIVERS.search(entrypoint)]


def excused_if_busy(cluster: Cluster, result: Result) -> Result:
    """Makes a warning of a shortage that a running job or service explains."""
    if result.outcome != "fail" or not cluster.excuses_load:
        return result
    if cluster.plan.applications or any(_PAYLOAD not in entrypoint for entrypoint in other_drivers()):
        return result._replace(outcome="warn", seen=f"{result.seen}, while the cluster is in use")
    return result


def has_a_cpu(free: Free) -> bool:
    """Ray Data's tasks ask for a little memory too, so a CPU without any is of no use to them."""
    return any(each.get("CPU", 0) >= 1 and each.get("memory", 0) >= 2**20 for each in free.values())


def _others_run() -> bool:
    """A detached actor holds its CPUs without a driver."""
    from ray._private.state import actors

    this_job = ray.get_runtime_context().get_job_id()
    return bool(other_drivers()) or any(
        actor["State"] == "ALIVE"
        and actor["JobID"] != this_job
        and "JobSupervisor" not in actor["ActorClassName"]
        for actor in actors().values()
    )


def unless_cpus_are_taken(cluster: Cluster, work: Callable[[], T]) -> T:
    """Does the work, or raises `CpusTaken` once it starves. It must be called in the main thread.

    Ray Data has no timeout, but it stops waiting on a KeyboardInterrupt.
    """
    has_ended, has_starved = threading.Event(), threading.Event()

    def watch(thread: int) -> None:
        last_free = time.monotonic()
        while not has_ended.wait(0.5):
            if has_a_cpu(free_resources(cluster, lambda free: True)):
                last_free = time.monotonic()
            elif time.monotonic() > last_free + cluster.check_timeout and _others_run():
                has_starved.set()
                signal.pthread_kill(thread, signal.SIGUSR1)
                return

    def interrupt(*_: object) -> None:
        if not has_ended.is_set():
            raise KeyboardInterrupt

    signal.signal(signal.SIGUSR1, interrupt)
    threading.Thread(target=watch, args=(threading.get_ident(),), daemon=True).start()
    try:
        return work()
    except KeyboardInterrupt:
        if has_starved.is_set():
            cluster.has_stranded_work = True
            raise CpusTaken from None
        raise
    finally:
        has_ended.set()
