"""Runs a command through Ray's Jobs HTTP API, and removes the job afterwards."""

import contextlib
import hashlib
import re
import shlex
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from rayform.dashboard.endpoint import Endpoint
from rayform.findings import RayformError
from rayform.masking import hide, log_tail, mask

POLL_SECONDS = 0.25
_PREFIX = "rayform-gate-"
# A job's exit is read from its log, because the agent reports no status.
_EXIT = re.compile(r"^rayform-exit (\d+)$", re.MULTILINE)
_SETTING_UP = re.compile(r"^.* -- Runtime env is setting up\.\n", re.MULTILINE)
_SUPERVISOR_FAILED = re.compile(
    "(runtime_env setup failed|Job supervisor actor (died|could not)).*", re.DOTALL
)


@dataclass(frozen=True)
class JobResult:
    problem: str | None
    log: str

    def tail(self, lines: int = 12) -> str:
        return log_tail(self.log, lines)


class NoAnswer(RayformError):
    """The request may have been carried out, or not."""


class DashboardClient:
    def __init__(self, endpoint: Endpoint, token: str | None = None, retries: int = 6) -> None:
        self.endpoint, self.token = endpoint, token
        hide([token])
        self._jobs = "/api/job_agent/jobs/" if endpoint.via_agent else "/api/jobs/"
        self._session = requests.Session()
        # A proxy from the environment cannot reach this machine's loopback, and must not see the token.
        self._session.trust_env = not endpoint.jobs_url.startswith(("http://127.0.0.1:", "http://localhost:"))
        retry = Retry(total=retries, backoff_factor=0.25, status_forcelist=(502, 503))
        self._session.mount(endpoint.jobs_url, HTTPAdapter(max_retries=retry))

    def _call(self, method: str, path: str, token: str | None, **options: Any) -> requests.Response:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            url = self.endpoint.jobs_url + path
            return self._session.request(method, url, headers=headers, timeout=(10, 60), **options)
        except requests.RequestException as error:
            raise NoAnswer(f"{self.endpoint.jobs_url} does not answer ({type(error).__name__})") from None

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        response = self._call(method, path, self.token, **options)
        if not response.ok:
            reason = log_tail(response.text, lines=1)
            # A proxy's 50x says nothing of what Ray did.
            kind = NoAnswer if response.status_code in (502, 503, 504) else RayformError
            raise kind(f"{method} {path} gave {response.status_code}: {reason}")
        return response

    def status_with(self, token: str | None) -> int:
        """How the API answers a harmless request with this token: 404 if it lets it in."""
        return self._call("GET", f"{self._jobs}rayform-no-such-job/logs", token).status_code

    def info(self, job: str) -> dict[str, Any] | None:
        """None if Ray does not know the job."""
        response = self._call("GET", self._jobs + job, self.token)
        if response.status_code not in (200, 404):
            raise NoAnswer(f"GET {self._jobs}{job} gave {response.status_code}")
        return dict(response.json()) if response.ok else None

    def running(self) -> list[str]:
        """The jobs and drivers that have not ended, less the gate's own."""
        jobs = (
            job for job in self.request("GET", self._jobs).json() if job["status"] in ("PENDING", "RUNNING")
        )
        names = (job["submission_id"] or f"driver {job['job_id']}" for job in jobs)
        return sorted(name for name in names if not name.startswith(_PREFIX))

    def upload(self, archive: bytes) -> str:
        name = f"_ray_pkg_{hashlib.sha256(archive).hexdigest()[:16]}.zip"
        self.request("PUT", f"/api/packages/gcs/{name}", data=archive)
        return f"gcs://{name}"

    def run(
        self,
        command: str,
        deadline: float,
        runtime_env: dict[str, Any] | None = None,
        on_log: Callable[[str], None] = lambda log: None,
    ) -> JobResult:
        job = _PREFIX + uuid.uuid4().hex[:12]
        # The trap keeps the shell alive through a stop, so that Ray waits for the command to clean up.
        entrypoint = f"trap : TERM; bash -c {shlex.quote(command)}"
        entrypoint += r"; printf '\nrayform-exit %s\n' $?"
        body: dict[str, Any] = {
            "entrypoint": entrypoint,
            "submission_id": job,
            "runtime_env": runtime_env or {},
        }
        if self.endpoint.via_agent:
            # Without the dashboard Ray does not know its head, and would put the job and its log anywhere.
            body["entrypoint_resources"] = {"node:__internal_head__": 0.001}
        try:
            self.request("POST", self._jobs, json=body)
            echo = f"Running entrypoint for job {job}: {entrypoint}\n"
            return self._follow(job, echo, deadline, on_log)
        finally:
            with contextlib.suppress(RayformError):  # A cluster that no longer answers holds no job.
                self._remove(self._jobs + job)

    def _follow(self, job: str, echo: str, deadline: float, on_log: Callable[[str], None]) -> JobResult:
        log, next_look = "", time.monotonic() + 2
        while time.monotonic() < deadline:
            log = _SETTING_UP.sub("", self.log(job).replace(echo, ""))
            on_log(log)
            if exited := _EXIT.search(log):
                return JobResult(
                    None if exited[1] == "0" else f"exited with {exited[1]}", log[: exited.start()]
                )
            if time.monotonic() > next_look:
                next_look = time.monotonic() + 2
                if problem := self._killed(job, log):
                    return JobResult(problem, log)
            time.sleep(POLL_SECONDS)
        return JobResult("was still running when `verify.timeout` ran out", log)

    def log(self, job: str) -> str:
        response = self.request("GET", f"{self._jobs}{job}/logs")
        try:
            return str(response.json()["logs"])
        except (ValueError, KeyError):
            raise RayformError(f"{self.endpoint.jobs_url} does not answer as Ray does") from None

    def _killed(self, job: str, log: str) -> str | None:
        """Why the job ended without reporting an exit, if it did."""
        if self.endpoint.via_agent:
            reason = _SUPERVISOR_FAILED.search(log)
            return reason and f"failed: {' '.join(mask(reason[0]).split())[:400]}"
        info = self.request("GET", self._jobs + job).json()
        if info["status"] not in ("FAILED", "STOPPED"):
            return None
        return f"{info['status'].lower()}: {' '.join(mask(str(info.get('message'))).split())[-600:]}"

    def _remove(self, job: str) -> None:
        """Ray deletes only a job that has ended."""
        for attempt in range(60):
            if self._call("DELETE", job, self.token).status_code != 500:
                break
            if attempt == 4:
                self._call("POST", f"{job}/stop", self.token)
            time.sleep(POLL_SECONDS)
        # Ray looks at each job once a second. If it missed the end of this one, it records it anew as failed.
        for _ in range(12):
            time.sleep(POLL_SECONDS)
            if self._call("DELETE", job, self.token).ok:
                return
