"""Submits a stack's job to a cluster on Slurm, and follows it to its start or, if asked, its end."""

import contextlib
import json
import secrets
import time

from pulumi import dynamic

from rayform.dashboard.client import DashboardClient
from rayform.dynamic import Props, Provider, log
from rayform.findings import RayformError, failure
from rayform.folders import zip_folder
from rayform.masking import log_tail
from rayform.nested import Json
from rayform.stackfile.project import project_root
from rayform.targets.slurm.access import SlurmAccess
from rayform.targets.slurm.allocation import AllocationRequest, bring_up
from rayform.targets.slurm.providers import allocation_of


def _runs(jobs: DashboardClient, name: str) -> list[Json]:
    """Those of this job that have not failed."""
    return [
        run
        for run in jobs.request("GET", "/api/jobs/").json()
        if (run["metadata"] or {}).get("rayform.job") == name and run["status"] not in ("FAILED", "STOPPED")
    ]


def _stop(jobs: DashboardClient, runs: list[Json]) -> None:
    for run in runs:
        jobs.request("POST", f"/api/jobs/{run['submission_id']}/stop")


class RunProvider(Provider):
    inputs = ("revision",)

    def make(self, props: Props) -> Props:
        allocation = allocation_of(props)
        if props.get("order"):
            bring_up(allocation, AllocationRequest.model_validate_json(props["order"]), log)
        try:
            with SlurmAccess(allocation=allocation).jobs(props.get("token")) as jobs:
                return {"status": _follow(jobs, _submit(jobs, props), props)}
        finally:
            if props.get("order"):
                allocation.cancel()

    def update(self, _id: str, _olds: Props, _news: Props) -> dynamic.UpdateResult:
        if _olds["allocation"] != _news["allocation"]:
            self.delete(_id, _olds)
        return super().update(_id, _olds, _news)

    def delete(self, _id: str, _props: Props) -> None:
        access = SlurmAccess(allocation=allocation_of(_props))
        # A cluster that does not answer runs no job.
        with contextlib.suppress(RayformError), access.jobs(_props.get("token")) as jobs:
            _stop(jobs, _runs(jobs, _props["name"]))


def _submit(jobs: DashboardClient, props: Props) -> str:
    runs = _runs(jobs, props["name"])
    # An interrupted update may have started this very run.
    latest = max(runs, key=lambda run: run["start_time"], default=None)
    if latest and latest["metadata"]["rayform.revision"] == props["revision"]:
        return str(latest["submission_id"])
    _stop(jobs, runs)
    request, submission = json.loads(props["request"]), f"{props['name']}-{secrets.token_hex(4)}"
    if props.get("folder"):
        request["runtime_env"]["working_dir"] = jobs.upload(zip_folder(project_root() / props["folder"]))
    marks = {"rayform.job": props["name"], "rayform.revision": props["revision"]}
    jobs.request("POST", "/api/jobs/", json=request | {"submission_id": submission, "metadata": marks})
    return submission


def _follow(jobs: DashboardClient, submission: str, props: Props) -> str:
    while props["wait"]:
        info = jobs.request("GET", f"/api/jobs/{submission}").json()
        if info["status"] == "SUCCEEDED":
            return "succeeded"
        if info["status"] in ("FAILED", "STOPPED"):
            log = jobs.request("GET", f"/api/jobs/{submission}/logs").json()["logs"] or info["message"]
            seen = f"it ended as {info['status']}\n{log_tail(log)}"
            raise failure(
                f"Job {props['name']} failed.", seen, "Correct it. The next `pulumi up` runs it again."
            )
        time.sleep(1)
    return "started"
