"""Starts and stops the process that runs a local job. The arguments are a `RunProvider`'s properties."""

import contextlib
import json
import subprocess
import sys
import time

from rayform.dashboard.client import DashboardClient
from rayform.dashboard.endpoint import Endpoint
from rayform.dynamic import Props
from rayform.findings import RayformError, failure
from rayform.masking import hide, log_tail
from rayform.polling import poll
from rayform.targets.common.serving import archives
from rayform.targets.local import folder, node, processes
from rayform.targets.local.runner import JobRequest, RunState, log_file


def run(props: Props) -> str:
    """Starts the runner, and returns the job's status once it has started or, with `wait`, succeeded."""
    request = JobRequest.model_validate_json(props["order"])
    hide([request.token])
    earlier = RunState.read(request.cluster_id)
    # An interrupted update may already have started this run.
    is_usable = earlier.succeeded or (earlier.succeeded is None and _is_alive(request))
    if request.schedule or earlier.revision != request.revision or not is_usable:
        stop(props)
        _start(request, props)
    return "scheduled" if request.schedule else _wait(request, props["wait"], props["timeout"])


def stop(props: Props) -> None:
    request, cluster_id = json.loads(props["order"]), props["home"]
    processes.stop(cluster_id)
    state = RunState.read(cluster_id)
    if request.get("dashboard") and state.submission and state.succeeded is None:
        with contextlib.suppress(RayformError):  # A cluster that does not answer runs no job.
            DashboardClient(Endpoint(request["dashboard"]), request.get("token")).stop(state.submission)
    (folder.cluster_folder(cluster_id) / "job.json").unlink(missing_ok=True)


def _is_alive(request: JobRequest) -> bool:
    return bool(processes.marked(processes.runner_mark(request.cluster_id)))


def _start(request: JobRequest, props: Props) -> None:
    if not (request.dashboard or request.nodes):
        raise failure(f"Job {request.name} failed.", "its cluster is suspended", "Remove its `suspend`.")
    folder.store_code(request.cluster_id, archives(props["folders"]))
    folder.store_tls(request.cluster_id, props.get("tls"))
    RunState(revision=request.revision).write(request.cluster_id)
    command = [sys.executable, "-P", "-m", "rayform.targets.local.runner"]
    env = node.inherited_environment() | {processes.MARK: processes.runner_mark(request.cluster_id)}
    runner = processes.spawn(command, log_file(request.cluster_id), env=env, stdin=subprocess.PIPE)
    assert runner.stdin
    with runner.stdin:
        runner.stdin.write(props["order"].encode())


def _wait(request: JobRequest, for_success: bool, timeout: float) -> str:
    """The timeout limits only the job's start."""
    title, file = f"Job {request.name} failed.", log_file(request.cluster_id)
    deadline = time.monotonic() + timeout
    for _ in poll(1):
        is_alive, state = _is_alive(request), RunState.read(request.cluster_id)
        log = file.read_text(errors="replace")
        if state.succeeded:
            return "succeeded"
        if state.succeeded is False or not is_alive:
            fix = "Correct the job. The next `pulumi up` runs it again."
            raise failure(title, f"see {file}\n{log_tail(log)}", fix)
        has_started = f"Submitted as {state.submission}." in log
        if has_started and not for_success:
            return "started"
        if not has_started and time.monotonic() > deadline:
            break
    raise failure(title, "it did not start in time", "Raise `verify.timeout`, if it only needs longer.")
