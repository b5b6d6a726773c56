"""Starts and stops a local job. The arguments are a `RunProvider`'s properties."""

import contextlib
import json

from rayform.dashboard import jobs
from rayform.dashboard.client import DashboardClient
from rayform.dashboard.endpoint import Endpoint
from rayform.findings import RayformError, failure
from rayform.runner.record import Order
from rayform.steps.provider import Props
from rayform.targets.common.folder_runs import FORMER_RECORDS
from rayform.targets.common.serving import archives
from rayform.targets.local import folder, processes
from rayform.targets.local.runs import REQUEST, JobRequest, LocalRuns, spawn

_STOP_SECONDS = 20


def runs_of(props: Props) -> LocalRuns:
    request = json.loads(props["order"])
    return LocalRuns(props["home"], request["name"], "nodes" in request)


def run(props: Props) -> str:
    """Returns the job's status once it has started or, with `wait`, succeeded."""
    request, home, runs = JobRequest.model_validate_json(props["order"]), props["home"], runs_of(props)
    if not (request.on or request.nodes or request.schedule):
        raise failure(f"Job {request.name} failed.", "its cluster is suspended", "Remove its `suspend`.")
    if any(record.revision != request.revision for record in runs.going()):
        runs.cancel_all()  # They may be on another cluster than the one that the new request names.
    code = archives(props["folders"])
    folder.store_tls(home, props.get("tls"))
    runs.store(".", {REQUEST: props["order"].encode()})
    processes.stop(processes.helper_mark(home, "schedule"))
    if request.schedule:
        folder.store_code(home, code)
        spawn(home, folder.cluster_folder(home) / "schedule.log", "schedule")
        return "scheduled"
    return runs.follow(
        runs.declare(Order.parse(request.order), b"".join(code.values())), props["wait"], props["timeout"]
    )


def stop(props: Props) -> None:
    request, home, runs = json.loads(props["order"]), props["home"], runs_of(props)
    processes.stop(processes.helper_mark(home, "schedule"))
    former = [record.id for record in runs.records() if record.runner == FORMER_RECORDS and not record.ended]
    # The cluster may be gone. If it only fails to answer, the job's next run stops this one.
    with contextlib.suppress(RayformError):
        runs.cancel_all()
    processes.stop(processes.runner_mark(home))
    if not any(record.is_submitted and not record.ended for record in runs.records()):
        processes.stop(home)
    with contextlib.suppress(RayformError):
        for each in former if "dashboard" in request else ():
            jobs.stop(
                DashboardClient(Endpoint(request["dashboard"]), request.get("token"), retries=0),
                each,
                _STOP_SECONDS,
            )
