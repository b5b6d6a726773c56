"""Runs a local job, as KubeRay would. It reads its `JobRequest` from standard input.

It submits with the same script as a RayJob's submitter. That script uses Ray's SDK, which uploads local
`py_modules` and reads requirements files, as the HTTP API does not.
"""

import json
import os
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim
from pydantic import BaseModel, Field

from rayform.findings import RayformError
from rayform.targets.local import node, processes
from rayform.targets.local.folder import cluster_folder
from rayform.text import script


class JobRequest(BaseModel, defer_build=True):
    name: str
    cluster_id: str = Field(alias="home")
    revision: str
    body: dict[str, Any] = Field(alias="request")
    """The arguments of Ray's `submit_job`."""
    schedule: str | None = None
    time_zone: str = "UTC"
    dashboard: str | None = None
    token: str | None = None
    nodes: list[tuple[node.NodeSpec, dict[str, str]]] = []
    """The nodes of the job's own cluster, the head first, each with its secret variables."""


class RunState(BaseModel, defer_build=True):
    """The state of the latest run, which the runner keeps in a file for the provider to read."""

    revision: str = ""
    submission: str = ""
    succeeded: bool | None = None

    @classmethod
    def read(cls, cluster_id: str) -> "RunState":
        file = cluster_folder(cluster_id) / "job.json"
        return cls.model_validate_json(file.read_text()) if file.exists() else cls()

    def write(self, cluster_id: str) -> None:
        draft = cluster_folder(cluster_id) / "job.json.new"
        draft.write_text(self.model_dump_json())
        draft.replace(draft.with_suffix(""))


def log_file(cluster_id: str) -> Path:
    return cluster_folder(cluster_id) / "job.log"


def _start_cluster(request: JobRequest) -> str:
    head, *workers = request.nodes
    ports = node.start(request.cluster_id, *head, None)
    for worker in workers:
        node.start(request.cluster_id, *worker, f"{head[0].host}:{ports['gcs']}")
    return f"http://{head[0].host}:{ports['dashboard']}"


def _run_once(request: JobRequest) -> None:
    state = RunState(revision=request.revision, submission=f"{request.name}-{time.time_ns() // 10**6}")
    state.write(request.cluster_id)
    try:
        env = {
            "RAYFORM_JOB": json.dumps(request.body),
            "RAY_DASHBOARD_ADDRESS": (request.dashboard or _start_cluster(request)).removeprefix("http://"),
            "RAY_JOB_SUBMISSION_ID": state.submission,
            "RAY_AUTH_MODE": "token" if request.token else "disabled",
            "RAY_AUTH_TOKEN": request.token or "",
            "no_proxy": "*",
        }
        subprocess.run([sys.executable, "-P", "-c", script("submit.py")], env=os.environ | env, check=False)
    except RayformError as error:
        print(error, flush=True)
    for spec, _ in reversed(request.nodes):
        processes.stop(processes.node_mark(request.cluster_id, spec.group, spec.index))
    state.succeeded = log_file(request.cluster_id).read_bytes().endswith(b"The job ended as SUCCEEDED\n")
    state.write(request.cluster_id)


def main() -> None:
    request = JobRequest.model_validate_json(sys.stdin.read())
    while request.schedule:  # Runs never overlap: a time that falls during a run is skipped.
        due = next(CronSim(request.schedule, datetime.now(ZoneInfo(request.time_zone))))
        while time.time() < due.timestamp():  # One long sleep would not count a laptop's suspension.
            time.sleep(1)
        _run_once(request)
    _run_once(request)


if __name__ == "__main__":
    main()
