"""Starts and stops the job that repeats the light checks on the head, for `verify.every`."""

import contextlib

from rayform.dashboard import jobs
from rayform.dashboard.client import DashboardClient
from rayform.findings import RayformError
from rayform.plan.expectation import Expectation
from rayform.runner.ray_api import GATE_PREFIX
from rayform.verify.access import Access

# With this prefix the job does not make its cluster count as busy.
JOB = f"{GATE_PREFIX}schedule"


def is_watching(client: DashboardClient) -> bool:
    return bool((job := client.job(JOB)) and not job.has_ended)


def watch(client: DashboardClient, command: str | None) -> None:
    """Replaces the job with one that runs `command`, or with none."""
    if client.job(JOB):
        jobs.remove(client, JOB)
    if command:
        client.submit(JOB, command)


def stop_watching(access: Access, token: str | None) -> None:
    # A cluster that does not answer must not keep its stack from being destroyed.
    with contextlib.suppress(RayformError), access.open(Expectation()) as endpoint:
        watch(DashboardClient(endpoint, token, retries=1, timeout=10), None)
