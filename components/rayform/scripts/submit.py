"""Submits the job in RAYFORM_JOB unless it is there already, and prints its log until it ends.

The job goes on while the dashboard restarts, so an error of the dashboard is never taken for the job's end.
"""

from __future__ import annotations

import asyncio
import codecs
import contextlib
import copy
import io
import json
import logging
import os
import queue
import re
import shlex
import sys
import threading
import time
from typing import Any, Callable, Iterable, Iterator

NAME_KEY = "rayform.job"
ENDED = "The job ended as"
# How long the dashboard may give no answer before the job's end counts as unknown.
PATIENCE = 300
LOG_PATIENCE = 20
# The Jobs API fails with this on a log that is not UTF-8. The API for a node's files gives its bytes.
UNDECODABLE = "UnicodeDecodeError"
# Ray ends the download of a whole file after this many seconds. Its own default is 30.
DOWNLOAD_SECONDS = 3600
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


def submitted(job: str) -> str:
    """The line that stands before the job's log, as one with `ENDED` stands after it."""
    return f"Submitted as {job}."


def driver_log(job: str) -> str:
    return f"job-driver-{job}.log"


def decoded(chunks: Iterable[bytes]) -> Iterator[str]:
    """Translates line ends as the Jobs API does, so that a position in the text is the same in both."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8")("replace"), translate=True)
    yield from map(decoder.decode, chunks)
    yield decoder.decode(b"", final=True)


def until(has_ended: Callable[[], bool], chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Ray never ends the stream of a file, so this ends it at a silence after the job's end."""
    received: queue.Queue[bytes | None] = queue.Queue(16)

    def receive() -> None:
        with contextlib.suppress(Exception):  # The job's record tells whether there is more to come.
            for chunk in chunks:
                received.put(chunk)
        received.put(None)

    threading.Thread(target=receive, daemon=True).start()
    while True:
        try:
            if (chunk := received.get(timeout=2)) is None:
                return
            yield chunk
        except queue.Empty:
            if has_ended():
                return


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

    def __init__(self, client: Any, job: str) -> None:
        self._client, self._job, self._printed = client, job, 0

    def _show(self, text: str, start: int = 0) -> int:
        print(text[max(0, self._printed - start) :], end="", flush=True)
        self._printed = max(self._printed, start + len(text))
        return start + len(text)

    def _file(self, follow: bool) -> Iterator[bytes]:
        import requests  # Ray's client needs it too, but reads every answer to its end before it returns.

        node = self._client.get_job_info(self._job).driver_node_id
        query = {"node_id": node, "filename": driver_log(self._job), "lines": -1, "timeout": DOWNLOAD_SECONDS}
        path, wait = ("/api/v0/logs/stream", None) if follow else ("/api/v0/logs/file", 60)
        url, headers = self._client._address + path, self._client._headers
        with requests.get(url, query, headers=headers, stream=True, timeout=wait) as answer:
            answer.raise_for_status()
            yield from answer.iter_content(None)

    def _has_ended(self) -> bool:
        return bool(self._client.get_job_status(self._job).is_terminal())

    def catch_up(self, follow: bool = False) -> None:
        """Prints what the log holds. If it is not UTF-8, `follow` goes on with it until the job ends."""
        try:
            self._show(self._client.get_job_logs(self._job))
        except RuntimeError as error:
            if UNDECODABLE not in str(error):
                raise
            received, chunks = 0, self._file(follow)
            for text in decoded(until(self._has_ended, chunks) if follow else chunks):
                received = self._show(text, received)

    async def _tail_text(self) -> None:
        received = 0
        async for text in self._client.tail_job_logs(self._job):
            received = self._show(text, received)

    def tail(self) -> None:
        """The job's record tells whether there is more to come, so an error only ends this attempt."""
        with contextlib.suppress(Exception):
            asyncio.run(self._tail_text())
        with contextlib.suppress(Exception):  # Ray closes its stream at a byte that is not UTF-8.
            if not self._has_ended():
                self.catch_up(follow=True)


def _follow(client: Any, job: str) -> str:
    """Returns the status that the job ends with, or LOST if the cluster has forgotten it."""
    log, said = _Log(client, job), None
    while info := _ask(lambda: client.get_job_info(job)):
        if info.status.is_terminal():
            try:
                _ask(log.catch_up, LOG_PATIENCE)
            except Unknown as error:
                print(f"\nThe end of the log could not be read: {error}")
            if info.status != "SUCCEEDED" and info.driver_exit_code is None:  # Its log does not say why.
                print(info.message)
            return str(info.status)
        if info.status != said:
            print(f"Run {job} is {info.status}. {info.message or ''}".strip(), flush=True)
            said = info.status
        if info.status == "RUNNING":
            log.tail()
        time.sleep(0.5)
    return "LOST"


def main() -> None:
    from ray.job_submission import JobSubmissionClient

    logging.disable(logging.INFO)  # The client's remarks would stand among the job's last lines.
    if isinstance(sys.stdout, io.TextIOWrapper):  # The image's locale may lack a character of the log.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    job = os.environ["RAY_JOB_SUBMISSION_ID"]
    try:
        client = _ask(lambda: JobSubmissionClient("http://" + os.environ["RAY_DASHBOARD_ADDRESS"]))
        if not _ask(lambda: client.get_job_info(job)):
            _submit(client, job, json.loads(os.environ["RAYFORM_JOB"]))
        print(submitted(job), flush=True)
        status = _follow(client, job)
    except Unknown as error:
        raise SystemExit(f"The dashboard does not answer: {error}\n{ENDED} UNKNOWN") from None
    print(ENDED, status)


if __name__ == "__main__":
    main()
