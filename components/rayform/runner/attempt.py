"""One attempt of a run, as a Ray job: its start, its log and its stop."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import shlex
import sys
import time
from pathlib import Path
from typing import Any

from .ray_api import GATE_PREFIX, Json, Ray, Refused, Unreachable, has_ended, kill_command
from .record import CLAIM_KEY, NAME_KEY, RUN_KEY, Attempt, Order, Record

_TAIL_BYTES, _TAIL_LINES, _LONGEST_LINE = 20_000, 12, 1000
_REMARKS = ("Running entrypoint for job ", "Runtime env is setting up.")


def say(text: str) -> None:
    sys.stdout.buffer.write(f"{text}\n".encode(errors="replace"))
    sys.stdout.buffer.flush()


def _variables(order: Order, record: Record, attempt: Attempt) -> dict[str, str]:
    env = {"RAYFORM_RUN_ID": order.resumes or record.id, "RAYFORM_ATTEMPT": str(attempt.number)}
    if record.checkpoints:
        env["RAYFORM_CHECKPOINTS"] = record.checkpoints
    if order.hang_timeout:
        # With the first, a worker's title leaves its variables readable. With the second, a process that
        # nothing may trace still prints the stacks of all its threads when it is aborted.
        env.update(SPT_NOENV="1", PYTHONFAULTHANDLER="1")
    return env


def _through_sdk(ray: Ray, submission: str, request: Json) -> None:
    """Only Ray's own client uploads `py_modules` and reads files of requirements."""
    url, token = ray.locate()
    os.environ.update(RAY_AUTH_MODE="token" if token else "disabled", RAY_AUTH_TOKEN=token, no_proxy="*")
    from ray.job_submission import JobSubmissionClient

    try:
        JobSubmissionClient(url).submit_job(submission_id=submission, **request)
    except (ValueError, TypeError, FileNotFoundError) as error:
        raise Refused(str(error)) from None
    except (OSError, RuntimeError) as error:
        raise Unreachable(str(error).strip().rpartition("\n")[2]) from None


def submit(ray: Ray, files: Path, order: Order, record: Record, attempt: Attempt) -> None:
    """Ray refuses an ID that it has, so a request whose answer was lost starts nothing twice."""
    env: dict[str, Any] = dict(order.request.get("runtime_env") or {})
    env["env_vars"] = {**_variables(order, record, attempt), **env.get("env_vars", {})}
    if order.archive:
        parts = sorted(files.glob(f"{order.archive}*"))
        env["working_dir"] = ray.upload(b"".join(part.read_bytes() for part in parts))
    metadata = {RUN_KEY: record.id, **(order.request.get("metadata") or {})}
    metadata.update({CLAIM_KEY: json.dumps(order.claim)} if order.is_submitted else {NAME_KEY: order.name})
    request = {**order.request, "runtime_env": env, "metadata": metadata}
    if record.checkpoints and "://" not in record.checkpoints:
        request["entrypoint"] = f"mkdir -p {shlex.quote(record.checkpoints)} && {request['entrypoint']}"
    names_a_file = any(isinstance(env.get(key), str) for key in ("pip", "uv", "conda"))
    if names_a_file or env.get("py_modules"):
        _through_sdk(ray, attempt.submission, request)
    else:
        ray.submit(attempt.submission, request)


def stop(ray: Ray, submission: str) -> Json | None:
    """Returns the job's record once it has ended."""
    was_killed = False
    while (job := ray.job(submission)) and not has_ended(job):
        if job["status"] == "PENDING" and not was_killed:
            ray.submit(GATE_PREFIX + secrets.token_hex(6), {"entrypoint": kill_command(submission)})
            was_killed = True
        ray.stop(submission)
        time.sleep(0.5)
    return job


def stop_earlier_runs(ray: Ray, name: str) -> None:
    """Whatever has lost track of an earlier run of a declared job, that run ends before this one starts."""
    for job in ray.jobs():
        if (job.get("metadata") or {}).get(NAME_KEY) == name and not has_ended(job):
            say(f"Stopping the earlier run {job['submission_id']}.")
            stop(ray, job["submission_id"])


class Log:
    """Copies an attempt's log to this process's output, where it outlives the head."""

    def __init__(self, ray: Ray) -> None:
        self._ray, self._copied, self._end = ray, 0, b""
        self.grew_at = time.time()

    def copy(self, job: Json) -> bool:
        """Returns False only if it is certain that the log has not grown."""
        before = self._copied
        with contextlib.suppress(Unreachable):
            while data := self._ray.log(job, self._copied):
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
                self._copied, self._end = self._copied + len(data), (self._end + data)[-_TAIL_BYTES:]
                self.grew_at = time.time()
                if len(data) < _TAIL_BYTES:  # A job that never pauses must not keep the caller here.
                    break
            return self._copied > before or not self._copied
        return True

    def close(self) -> None:
        if self._end and not self._end.endswith(b"\n"):
            say("")

    @property
    def text(self) -> str:
        """The end of the log. It starts with a whole line, because a part of a secret cannot be masked."""
        text = self._end.decode(errors="replace")
        return text.partition("\n")[2] if self._copied > len(self._end) else text


def last_lines(text: str) -> str:
    lines = (line for line in text.split("\n") if line.strip() and len(line) < _LONGEST_LINE)
    return "\n".join([line for line in lines if not any(each in line for each in _REMARKS)][-_TAIL_LINES:])
