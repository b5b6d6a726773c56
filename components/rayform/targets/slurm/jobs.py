"""Runs a stack's job on the Ray cluster in an allocation. `props` are a `RunProvider`'s properties."""

import contextlib
import json
import secrets

from rayform.dashboard.client import DashboardClient, Job
from rayform.dashboard.jobs import follow
from rayform.dynamic import Props
from rayform.findings import RayformError, failure
from rayform.folders import zip_folder
from rayform.masking import log_tail
from rayform.stackfile.project import project_root
from rayform.targets.slurm.access import connect
from rayform.targets.slurm.allocation import Allocation, AllocationRequest, bring_up


def run(allocation: Allocation, props: Props) -> str:
    """Submits the job, and returns its status at once or, with `wait`, when it has succeeded."""
    with contextlib.ExitStack() as stack:
        if request := props.get("order"):
            bring_up(allocation, AllocationRequest.model_validate_json(request))
            stack.callback(allocation.cancel)
        client = DashboardClient(stack.enter_context(connect(allocation)), props.get("token"))
        submission = _submit(client, props)
        if not props["wait"]:
            return "started"
        for record in follow(client, submission):
            if not record:
                raise RayformError(f"The cluster no longer knows job {submission}.")
            if record.has_failed:
                log = log_tail(client.log(submission) or record.message or "")
                fix = "Correct it. The next `pulumi up` runs it again."
                raise failure(f"Job {props['name']} failed.", f"it ended as {record.status}\n{log}", fix)
    return "succeeded"


def stop(allocation: Allocation, props: Props) -> None:
    # A cluster that does not answer runs no job.
    with contextlib.suppress(RayformError), connect(allocation) as endpoint:
        client = DashboardClient(endpoint, props.get("token"))
        for run in _runs(client, props["name"]):
            client.stop(str(run.submission_id))


def _runs(client: DashboardClient, name: str) -> list[Job]:
    """The runs of this job that have not failed, the latest last."""
    runs = (run for run in client.jobs() if (run.metadata or {}).get("rayform.job") == name)
    return sorted((run for run in runs if not run.has_failed), key=lambda run: run.start_time or 0)


def _submit(client: DashboardClient, props: Props) -> str:
    runs = _runs(client, props["name"])
    metadata = {"rayform.job": props["name"], "rayform.revision": props["revision"]}
    # An interrupted update may already have started this run.
    if runs and (runs[-1].metadata or {})["rayform.revision"] == props["revision"]:
        return str(runs[-1].submission_id)
    for run in runs:
        client.stop(str(run.submission_id))
    request, submission = json.loads(props["request"]), f"{props['name']}-{secrets.token_hex(4)}"
    if props.get("folder"):
        request["runtime_env"]["working_dir"] = client.upload(zip_folder(project_root() / props["folder"]))
    client.submit(submission, **request, metadata=metadata)
    return submission
