"""Runs a local job, as KubeRay would. It reads its `JobRequest` from standard input."""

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
from pydantic import BaseModel

from rayform.findings import RayformError
from rayform.targets.local import node, processes
from rayform.targets.local.home import home_folder
from rayform.text import script


class JobRequest(BaseModel):
    name: str
    home: str
    revision: str
    request: dict[str, Any]
    schedule: str | None = None
    time_zone: str = "UTC"
    dashboard: str | None = None
    token: str | None = None
    nodes: list[tuple[node.NodeSpec, dict[str, str]]] = []
    """A cluster of its own, the head first, each with its secret variables."""


class Progress(BaseModel):
    """Of the latest run."""

    revision: str = ""
    submission: str = ""
    succeeded: bool | None = None

    @classmethod
    def read(cls, home: str) -> "Progress":
        file = home_folder(home) / "job.json"
        return cls.model_validate_json(file.read_text()) if file.exists() else cls()

    def write(self, home: str) -> None:
        draft = home_folder(home) / "job.json.new"
        draft.write_text(self.model_dump_json())
        draft.replace(draft.with_suffix(""))


def log_file(home: str) -> Path:
    return home_folder(home) / "job.log"


def _start_cluster(order: JobRequest) -> str:
    head, *workers = order.nodes
    ports = node.start(order.home, *head, None)
    for worker in workers:
        node.start(order.home, *worker, f"{head[0].host}:{ports['gcs']}")
    return f"http://{head[0].host}:{ports['dashboard']}"


def _run_once(order: JobRequest) -> None:
    progress = Progress(revision=order.revision, submission=f"{order.name}-{time.time_ns() // 10**6}")
    progress.write(order.home)
    try:
        env = {
            "RAYFORM_JOB": json.dumps(order.request),
            "RAY_DASHBOARD_ADDRESS": (order.dashboard or _start_cluster(order)).removeprefix("http://"),
            "RAY_JOB_SUBMISSION_ID": progress.submission,
            "RAY_AUTH_MODE": "token" if order.token else "disabled",
            "RAY_AUTH_TOKEN": order.token or "",
            "no_proxy": "*",
        }
        subprocess.run([sys.executable, "-P", "-c", script("submit.py")], env=os.environ | env, check=False)
    except RayformError as error:
        print(error, flush=True)
    for spec, _ in reversed(order.nodes):
        processes.stop(node.mark(order.home, spec.group, spec.index))
    progress.succeeded = log_file(order.home).read_bytes().endswith(b"The job ended as SUCCEEDED\n")
    progress.write(order.home)


def main() -> None:
    order = JobRequest.model_validate_json(sys.stdin.read())
    while order.schedule:  # Runs never overlap: a time that passes during one is left out.
        due = next(CronSim(order.schedule, datetime.now(ZoneInfo(order.time_zone))))
        while time.time() < due.timestamp():  # In steps, since a laptop's sleep does not count in a wait.
            time.sleep(1)
        _run_once(order)
    _run_once(order)


if __name__ == "__main__":
    main()
