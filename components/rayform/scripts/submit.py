"""Submits the job in RAYFORM_JOB unless it is there already, and prints its log until it ends.

The job goes on while the dashboard restarts, so an error of the dashboard is never taken for the job's end.
"""

from __future__ import annotations

import asyncio
import contextlib
import copy
import json
import logging
import os
import re
import shlex
import time
from typing import Any, Callable

NAME_KEY = "rayform.job"
# How long the dashboard may give no answer before the job's end counts as unknown.
PATIENCE = 300
LOG_PATIENCE = 20
_KILL_SUPERVISOR = """
import ray, sys
ray.init()
ray.kill(ray.get_actor("_ray_internal_job_actor_" + sys.argv[1], "SUPERVISOR_ACTOR_RAY_NAMESPACE"))
"""


class Unknown(Exception):
    """The dashboard has not answered for too long."""


def kill_command(job: str) -> str:
    """Ends a job that is still pending. Ray's own stop reaches a job only once it has started."""
    return f'"$(command -v python || command -v python3)" -c {shlex.join((_KILL_SUPERVISOR, job))}'


def _status(error: Exception) -> int | None:
    """The HTTP status in an error of Ray's client. It is 503 if no answer came."""
    if found := re.match(r"Request failed with status code (\d+)", str(error)):
        return int(found[1])
    return (
        503 if isinstance(error, ConnectionError) or type(error).__module__.startswith("requests") else None
    )


def _ask(call: Callable[[], Any], seconds: float = PATIENCE) -> Any:
    """Repeats a request until the dashboard answers it. Returns None if it answers 404."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return call()
        except Exception as error:
            if (status := _status(error)) == 404:
                return None
            if not status or status < 500:
                raise
            if time.monotonic() > deadline:
                raise Unknown(str(error).strip().rpartition("\n")[2]) from None
        time.sleep(1)


def _stop_earlier_runs(client: Any, name: str) -> None:
    """Whatever has lost track of an earlier run, that run ends before this one starts."""
    asked: set[str] = set()
    while runs := [
        run
        for run in _ask(client.list_jobs)
        if (run.metadata or {}).get(NAME_KEY) == name and not run.status.is_terminal()
    ]:
        run = runs[0]
        if run.submission_id not in asked:
            print(f"Stopping the earlier run {run.submission_id}.", flush=True)
            asked.add(run.submission_id)
            if run.status == "PENDING":
                _ask(lambda: client.submit_job(entrypoint=kill_command(runs[0].submission_id)))
        _ask(lambda: client.stop_job(runs[0].submission_id))
        time.sleep(1)


def _submit(client: Any, job: str, request: dict[str, Any]) -> None:
    # rayform and KubeRay make a run's ID from the job's name, and the time or five random characters.
    if generated := re.fullmatch(r"(.+)-(\d{13}|[b-df-hj-np-tv-xz24-9]{5})", job):
        _stop_earlier_runs(client, generated[1])
        request["metadata"] = {**request.get("metadata", {}), NAME_KEY: generated[1]}

    def submit_unless_there() -> None:
        """Ray refuses an ID that it has, so a request whose answer was lost starts no second run."""
        if not _ask(lambda: client.get_job_info(job)):
            client.submit_job(submission_id=job, **copy.deepcopy(request))

    _ask(submit_unless_there)


class _Log:
    """Prints each part of the log once, although Ray sends it from the start on every connection."""

    def __init__(self) -> None:
        self._printed = 0

    def show(self, text: str, start: int = 0) -> None:
        print(text[max(0, self._printed - start) :], end="", flush=True)
        self._printed = max(self._printed, start + len(text))

    async def tail(self, client: Any, job: str) -> None:
        received = 0
        try:
            async for text in client.tail_job_logs(job):
                self.show(text, received)
                received += len(text)
        except Exception:  # The job's record tells whether there is more to come.
            return


def _follow(client: Any, job: str) -> str:
    """Returns the status that the job ends with, or LOST if the cluster has forgotten it."""
    log, said = _Log(), None
    while info := _ask(lambda: client.get_job_info(job)):
        if info.status.is_terminal():
            with contextlib.suppress(Unknown):  # Ray cannot read a log that is not UTF-8, for example.
                log.show(_ask(lambda: client.get_job_logs(job), LOG_PATIENCE) or "")
            if info.status != "SUCCEEDED" and info.driver_exit_code is None:  # Its log does not say why.
                print(info.message)
            return str(info.status)
        if info.status != said:
            print(f"Run {job} is {info.status}. {info.message or ''}".strip(), flush=True)
            said = info.status
        if info.status == "RUNNING":
            asyncio.run(log.tail(client, job))
        time.sleep(0.5)
    return "LOST"


def main() -> None:
    from ray.job_submission import JobSubmissionClient

    logging.disable(logging.INFO)  # The client's remarks would stand among the job's last lines.
    job = os.environ["RAY_JOB_SUBMISSION_ID"]
    try:
        client = _ask(lambda: JobSubmissionClient("http://" + os.environ["RAY_DASHBOARD_ADDRESS"]))
        if not _ask(lambda: client.get_job_info(job)):
            _submit(client, job, json.loads(os.environ["RAYFORM_JOB"]))
        print(f"Submitted as {job}.", flush=True)
        status = _follow(client, job)
    except Unknown as error:
        raise SystemExit(f"The dashboard does not answer: {error}\nThe job ended as UNKNOWN") from None
    print("The job ended as", status)


if __name__ == "__main__":
    main()
