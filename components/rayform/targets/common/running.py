"""Asks a Ray cluster what work runs on it."""

import contextlib
import json
import re
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NoReturn

from rayform import targets
from rayform.dashboard.client import DashboardClient
from rayform.dashboard.endpoint import Endpoint
from rayform.dashboard.jobs import START_SECONDS, run_command
from rayform.findings import RayformError
from rayform.plan import ClusterPlan
from rayform.plan.changes.model import Work
from rayform.plan.expectation import Expectation
from rayform.runner.ray_api import GATE_PREFIX
from rayform.runner.record import NAME_KEY
from rayform.support.bundle import python_command
from rayform.support.masking import log_tail
from rayform.support.nested import Json, dig
from rayform.support.text import script
from rayform.targets.common.stored import Stored

Opener = Callable[[], AbstractContextManager[Endpoint]]
JobOf = Callable[[str, str | None], str | None]
"""Gives the stack's job that a run belongs to, from the run's ID and the name in its metadata."""
_ANSWER_SECONDS = 20
_CLUSTERS = ("index:RayCluster", "index:LocalRayCluster", "index:SlurmRayCluster")


def running_on(
    ways: Sequence[Opener], token: str | None, job_of: JobOf = lambda run, name: name
) -> list[Work]:
    """Tries each way in turn: the dashboard, and then the head's agent, since jobs outlive a dashboard."""
    failures = []
    for way in ways:
        try:
            with way() as endpoint:
                found = _ask(DashboardClient(endpoint, token, retries=2, timeout=_ANSWER_SECONDS))
        except RayformError as error:
            failures.append(error)
            continue
        return [Work(run, job_of(run, name)) for run, name in found if not run.startswith(GATE_PREFIX)]
    raise failures[0]


def _ask(client: DashboardClient) -> list[tuple[str, str | None]]:
    if not client.endpoint.via_agent:
        return [(run, metadata.get(NAME_KEY)) for run, metadata in client.running().items()]
    result = run_command(client, python_command(script("list_work.py"), ""), time.monotonic() + START_SECONDS)
    if not (listed := re.search(r"^rayform-work (.*)$", result.log, re.MULTILINE)):
        raise RayformError(
            f"The head does not list its jobs: {result.problem}\n{log_tail(result.log)}".strip()
        )
    # The agent gives no metadata, but the ID of each run that rayform submits is its name and one more word.
    return [(run, run.rpartition("-")[0] or None) for run in json.loads(listed[1])]


def at(url: str, via_agent: bool = False) -> Opener:
    return lambda: contextlib.nullcontext(Endpoint(url, via_agent))


def cannot_tell(reason: str) -> Callable[[], list[Work]]:
    def running() -> NoReturn:
        raise RayformError(reason)

    return running


def on_host(stored: Stored, cluster: str, planned: ClusterPlan | None) -> Callable[[], list[Work]] | None:
    """If the cluster's workers have joined the head of another stack, its work is that head's.

    The state lacks that head after a failed update, and its token may be out of date, so the plan's is next.
    """
    own = stored.outputs(*_CLUSTERS).get(cluster, {})
    hosts = [(access, own.get("token"))] if (access := dig(own, "access", "host")) else []
    if planned and (host := planned.host) and (hosts or "access" not in own):
        hosts.append((host.access, host.token.get_secret_value() if host.token else None))

    def ask(access: Json, token: str | None) -> list[Work]:
        return running_on(
            [partial(targets.access(access).open, Expectation())], token, lambda run, name: None
        )

    def running() -> list[Work]:
        for earlier in hosts[:-1]:
            with contextlib.suppress(RayformError):
                return ask(*earlier)
        return ask(*hosts[-1])

    return running if hosts else None
