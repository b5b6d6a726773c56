"""Starts a local job's runner, and follows it until the job has started or, if asked, succeeded."""

import contextlib
import json
import subprocess
import sys
import time

from pulumi import dynamic

from rayform.dashboard.client import DashboardClient
from rayform.dashboard.endpoint import Endpoint
from rayform.dynamic import Props, Provider
from rayform.findings import RayformError, failure
from rayform.masking import hide, log_tail
from rayform.targets.local import node, processes
from rayform.targets.local.home import home_folder, store_code, store_tls
from rayform.targets.local.runner import JobRequest, Progress, log_file


def _mark(home: str) -> str:
    return f"{home}/.runner"


class RunProvider(Provider):
    inputs = ("home", "revision", "standing")

    def make(self, props: Props) -> Props:
        order = JobRequest.model_validate_json(props["order"])
        hide([order.token])
        earlier = Progress.read(order.home)
        # An interrupted update may have started this very run.
        goes_on = earlier.succeeded or (earlier.succeeded is None and processes.marked(_mark(order.home)))
        if order.schedule or earlier.revision != order.revision or not goes_on:
            self.delete("", props)
            _start(order, props)
        return {"status": "scheduled" if order.schedule else _follow(order, props["wait"], props["timeout"])}

    def is_stale(self, state: Props) -> bool:
        return bool(state.get("standing")) and not processes.marked(_mark(state["home"]))

    def update(self, _id: str, _olds: Props, _news: Props) -> dynamic.UpdateResult:
        if Progress.read(_olds["home"]).revision != _news["revision"]:
            self.delete(_id, _olds)  # It may run on another cluster than the new one.
        return super().update(_id, _olds, _news)

    def delete(self, _id: str, _props: Props) -> None:
        order, home = json.loads(_props["order"]), _props["home"]
        processes.stop(home)
        progress = Progress.read(home)
        if order.get("dashboard") and progress.submission and progress.succeeded is None:
            with contextlib.suppress(RayformError):  # A cluster that does not answer runs no job.
                dashboard = DashboardClient(Endpoint(order["dashboard"]), order.get("token"))
                dashboard.request("POST", f"/api/jobs/{progress.submission}/stop")
        (home_folder(home) / "job.json").unlink(missing_ok=True)


def _start(order: JobRequest, props: Props) -> None:
    if not (order.dashboard or order.nodes):
        raise failure(f"Job {order.name} failed.", "its cluster is suspended", "Remove its `suspend`.")
    store_code(order.home, props["folders"])
    store_tls(order.home, props.get("tls"))
    Progress(revision=order.revision).write(order.home)
    with log_file(order.home).open("w") as log:
        runner = subprocess.Popen(
            [sys.executable, "-P", "-m", "rayform.targets.local.runner"],
            env=node.inherited_environment() | {processes.MARK: _mark(order.home)},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    assert runner.stdin
    with runner.stdin:
        runner.stdin.write(order.model_dump_json().encode())


def _follow(order: JobRequest, wait: bool, timeout: float) -> str:
    title, deadline = f"Job {order.name} failed.", time.monotonic() + timeout
    while True:
        is_alive, progress = processes.marked(_mark(order.home)), Progress.read(order.home)
        log = log_file(order.home).read_text(errors="replace")
        if progress.succeeded:
            return "succeeded"
        if progress.succeeded is False or not is_alive:
            seen = f"see {log_file(order.home)}\n{log_tail(log)}"
            raise failure(title, seen, "Correct the job. The next `pulumi up` runs it again.")
        if f"Submitted as {progress.submission}." in log:
            if not wait:
                return "started"
        elif time.monotonic() > deadline:
            raise failure(
                title, "it did not start in time", "Raise `verify.timeout`, if it only needs longer."
            )
        time.sleep(1)
