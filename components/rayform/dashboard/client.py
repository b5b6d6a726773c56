"""The client of Ray's dashboard API. No other module knows its paths or reads its JSON."""

import contextlib
import glob
import hashlib
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import requests
import websocket
from pydantic import BaseModel
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from rayform.dashboard.endpoint import Endpoint
from rayform.dashboard.log_streams import DOWNLOAD_SECONDS, UNDECODABLE, decoded, until
from rayform.dashboard.serve import ServeStatus
from rayform.findings import RayformError
from rayform.runner.ray_api import AWAITS_RESOURCES, GATE_PREFIX, driver_log, resources_in_use
from rayform.support.masking import hide, log_tail
from rayform.support.nested import Json, dig

ANSWER_SECONDS = 60
_GROUP_LABEL = "ray.io/node-group"
_SERVE = "/api/serve/applications/"
# Pydantic abridges the input that it quotes, after which a secret in it can no longer be masked.
_PYDANTIC_DETAILS = re.compile(r" \[type=\w+, input_value=.*|For further information visit .*")


class NoAnswer(RayformError):
    """The dashboard gave no answer, so it is unknown whether the request was carried out."""


class ServerError(NoAnswer):
    """Ray answered 500. It does so while a module restarts, and also when its agent refuses a request."""


class ConfigRefused(RayformError):
    """Serve has changed nothing, and would refuse the same configuration again."""

    fix = "Correct the key that Serve names, most likely in `options` or `runtimeEnv`."


class Job(BaseModel, defer_build=True):
    """Ray's record of a submitted job, or of a driver, which has no `submission_id`."""

    status: str
    submission_id: str | None = None
    job_id: str | None = None
    message: str | None = None
    metadata: dict[str, str] | None = None
    start_time: int | None = None
    end_time: int | None = None
    driver_exit_code: int | None = None
    driver_node_id: str | None = None

    @property
    def has_ended(self) -> bool:
        return self.status not in ("PENDING", "RUNNING")

    @property
    def awaits_resources(self) -> bool:
        return self.status == "PENDING" and AWAITS_RESOURCES in (self.message or "")

    @property
    def has_failed(self) -> bool:
        return self.status in ("FAILED", "STOPPED")


class Actor(BaseModel, defer_build=True):
    class_name: str
    name: str | None = None
    is_detached: bool | None = None
    required_resources: dict[str, float] | None = None

    @property
    def holds_resources(self) -> bool:
        """The helpers that Ray's own libraries leave behind hold nothing, except for a place on a node."""
        held = (self.required_resources or {}).items()
        return any(amount and not name.startswith("node:") for name, amount in held)


class LiveNode(BaseModel, defer_build=True):
    node_id: str
    node_ip: str = ""
    node_name: str = ""
    labels: dict[str, str] | None = None
    resources_total: dict[str, float]

    @property
    def group(self) -> str | None:
        """The node's group. An older Ray has no label for it."""
        is_head = "node:__internal_head__" in self.resources_total
        return "head" if is_head else (self.labels or {}).get(_GROUP_LABEL)


class DashboardClient:
    def __init__(
        self, endpoint: Endpoint, token: str | None = None, retries: int = 6, timeout: float = ANSWER_SECONDS
    ) -> None:
        self.endpoint, self.token, self.timeout = endpoint, token, timeout
        hide([token])
        self._jobs = "/api/job_agent/jobs/" if endpoint.via_agent else "/api/jobs/"
        self._session = requests.Session()
        # A proxy from the environment cannot reach this machine's loopback, and must not see the token.
        self._session.trust_env = not endpoint.jobs_url.startswith(("http://127.0.0.1:", "http://localhost:"))
        retry = Retry(total=retries, backoff_factor=0.25, status_forcelist=(502, 503))
        self._session.mount(endpoint.jobs_url, HTTPAdapter(max_retries=retry))

    def _call(self, method: str, path: str, token: str | None, **options: Any) -> requests.Response:
        try:
            url = self.endpoint.jobs_url + path
            return self._session.request(
                method, url, headers=_headers(token), timeout=(10, self.timeout), **options
            )
        except requests.RequestException as error:
            raise NoAnswer(f"{self.endpoint.jobs_url} does not answer ({type(error).__name__})") from None

    def _request(self, method: str, path: str, **options: Any) -> requests.Response:
        return _successful(self._call(method, path, self.token, **options), method, path)

    @contextlib.contextmanager
    def _parsing(self) -> Iterator[None]:
        """Reports an answer of another form without quoting it, as Pydantic would, since it is not masked."""
        try:
            yield
        except (ValueError, KeyError):
            raise RayformError(f"{self.endpoint.jobs_url} does not answer as Ray does") from None

    def status_with(self, token: str | None) -> int:
        """The HTTP status of a harmless request with this token. It is 404 if the token is accepted."""
        return self._call("GET", f"{self._jobs}rayform-no-such-job/logs", token).status_code

    def job(self, job: str) -> Job | None:
        """Returns None if Ray does not know the job."""
        response = self._call("GET", self._jobs + job, self.token)
        if response.status_code not in (200, 404):
            raise NoAnswer(f"GET {self._jobs}{job} gave {response.status_code}")
        with self._parsing():
            return Job.model_validate(response.json()) if response.ok else None

    def listed_jobs(self) -> list[Json]:
        with self._parsing():
            return list(self._request("GET", self._jobs).json())

    def jobs(self) -> list[Job]:
        with self._parsing():
            return list(map(Job.model_validate, self.listed_jobs()))

    def running(self) -> dict[str, Mapping[str, str]]:
        """The name and the metadata of all work, apart from the gate's own.

        Work is a job or a driver that has not ended, or an actor that holds resources after its job has.
        """
        jobs = [job for job in self.jobs() if not job.has_ended]
        work = {job.submission_id or f"driver {job.job_id}": job.metadata or {} for job in jobs}
        with self._parsing():
            actors = [Actor.model_validate(actor) for actor in self.alive("actors", detail=1)]
        for actor in actors:
            if actor.holds_resources and (actor.is_detached or not jobs):
                work[f"actor {actor.name or actor.class_name}"] = {}
        return {name: work[name] for name in sorted(work) if not name.startswith(GATE_PREFIX)}

    def upload(self, archive: bytes) -> str:
        """Stores a zip file in the cluster, and returns its URI for a job's `working_dir`."""
        name = f"_ray_pkg_{hashlib.sha256(archive).hexdigest()[:16]}.zip"
        self._request("PUT", f"/api/packages/gcs/{name}", data=archive)
        return f"gcs://{name}"

    def submit(self, job: str, entrypoint: str, **fields: Any) -> None:
        """`fields` are the other fields of Ray's `JobSubmitRequest`, such as `runtime_env`."""
        self._request("POST", self._jobs, json={"submission_id": job, "entrypoint": entrypoint, **fields})

    def stop(self, job: str) -> None:
        self._request("POST", f"{self._jobs}{job}/stop")

    def delete(self, job: str) -> int:
        """Deletes a job's record, and returns the HTTP status. It is 500 if the job has not ended."""
        return self._call("DELETE", self._jobs + job, self.token).status_code

    def _log_text(self, job: str) -> str | None:
        """Returns None if the Jobs API cannot decode the log."""
        response = self._call("GET", path := f"{self._jobs}{job}/logs", self.token)
        if response.status_code == 500 and UNDECODABLE in response.text:
            return None
        with self._parsing():
            return str(_successful(response, "GET", path).json()["logs"])

    def log_bytes(self, job: str, follow: bool, lines: int | None = None) -> Iterator[bytes]:
        """Streams the file. The Jobs API would hold all of it in memory, on both sides."""
        if self.endpoint.via_agent:
            yield self._request("GET", f"/logs/{driver_log(job)}").content
        elif (record := self.job(job)) and record.driver_node_id:
            yield from self.log_file(record.driver_node_id, driver_log(job), lines, follow)

    def log(self, job: str) -> str:
        """A byte that is not UTF-8 becomes a replacement character."""
        text = self._log_text(job)
        return "".join(decoded(self.log_bytes(job, follow=False))) if text is None else text

    def tail(self, job: str) -> Iterator[str]:
        """Streams a job's log from its start, until the job ends or the connection does."""

        def has_ended() -> bool:
            return not (record := self.job(job)) or record.has_ended

        url, received = f"ws{self.endpoint.jobs_url.removeprefix('http')}{self._jobs}{job}/logs/tail", 0
        with contextlib.suppress(websocket.WebSocketException, OSError):
            ws = websocket.create_connection(url, 15, header=_headers(self.token), http_no_proxy=["*"])
            with contextlib.closing(ws):
                while ws.connected:
                    try:
                        yield (text := str(ws.recv()))
                        received += len(text)
                    except websocket.WebSocketTimeoutException:
                        self.job(job)  # This raises if the silence means a cut link and not a quiet job.
        # Ray closes that stream at a byte that is not UTF-8. The file's stream is only the second choice,
        # because it takes one of the few requests that Ray's state API serves at a time.
        with contextlib.suppress(RayformError):  # The caller asks for the job's record next.
            if not has_ended() and self._log_text(job) is None:
                for text in decoded(until(has_ended, self.log_bytes(job, follow=True))):
                    yield text[received:]
                    received = max(0, received - len(text))

    def alive(self, kind: str, **options: int) -> list[Json]:
        alive = {"filter_keys": "state", "filter_predicates": "=", "filter_values": "ALIVE"}
        listed = self._request("GET", f"/api/v0/{kind}", params={"limit": 10_000, **alive, **options}).json()
        return dig(listed, "data", "result", "result") or []

    def live_nodes(self) -> list[LiveNode]:
        with self._parsing():
            return [LiveNode.model_validate(node) for node in self.alive("nodes")]

    def has_lost_its_logs(self, node: LiveNode) -> bool:
        """Whether the node says that its log folder, which is in Ray's temporary folder, is gone."""
        query = {"node_id": node.node_id, "timeout": math.ceil(self.timeout)}
        if self._call("GET", "/api/v0/logs", self.token, params=query | {"glob": "raylet*"}).ok:
            return False
        # That error does not say whether the node's agent has answered, but this one does.
        query |= {"filename": "raylet.out", "lines": 1}
        answer = self._call("GET", "/api/v0/logs/file", self.token, params=query)
        # The agent reports a missing file in gRPC metadata. A busy dashboard misses that, and sends no text.
        is_missing = "A file is not found" in answer.text or (answer.ok and not answer.text)
        return is_missing or (node.group == "head" and self.has_lost_its_modules())

    def has_lost_its_modules(self) -> bool:
        """The dashboard reaches its own modules through sockets in the head's temporary folder."""
        return self._call("GET", "/api/v0/nodes", self.token, params={"limit": 1}).status_code == 500

    def autoscaler_status(self) -> str:
        """The text that `ray status` prints."""
        status = self._request("GET", "/api/cluster_status", params={"format": 1}).json()
        return str(dig(status, "data", "clusterStatus") or "")

    def used_resources(self) -> dict[str, float]:
        return resources_in_use(self.autoscaler_status())

    def log_files(self, node_id: str, pattern: str) -> list[str]:
        """The files in the node's log folder that match, by their path from it."""
        listed = self._request("GET", "/api/v0/logs", params={"node_id": node_id, "glob": pattern}).json()
        kinds = (dig(listed, "data", "result") or {}).values()
        return sorted(name for names in kinds for name in names if not name.endswith("/"))

    def log_file(self, node_id: str, file: str, lines: int | None, follow: bool) -> Iterator[bytes]:
        """Yields the file's last lines, or all of it, and with `follow` whatever is added."""
        query = {"node_id": node_id, "filename": file, "lines": str(-1 if lines is None else lines or 1)}
        query["timeout"] = str(DOWNLOAD_SECONDS)
        url = f"{self.endpoint.jobs_url}/api/v0/logs/{'stream' if follow else 'file'}"
        wait, is_empty = (10, None if follow else self.timeout), True
        try:
            with self._session.get(
                url, params=query, headers=_headers(self.token), timeout=wait, stream=True
            ) as answer:
                if not answer.ok:
                    raise RayformError(f"Ray cannot read {file}: {log_tail(answer.text, lines=1)}")
                for chunk in answer.iter_content(None):
                    is_empty = False
                    yield chunk
        except requests.RequestException as error:
            raise NoAnswer(f"{self.endpoint.jobs_url} does not answer ({type(error).__name__})") from None
        # A busy dashboard answers for a missing file as it does for an empty one.
        if is_empty and not self.log_files(node_id, glob.escape(file)):
            raise RayformError(f"Ray cannot read {file}: node {node_id[:6]} has no such file.")

    def serve_status(self) -> ServeStatus:
        with self._parsing():
            return ServeStatus.model_validate(self._request("GET", _SERVE).json())

    def deploy_applications(self, config: Json) -> None:
        """Replaces Serve's whole configuration."""
        response = self._call("PUT", _SERVE, self.token, json=config)
        if response.status_code == 400:
            said = log_tail(_PYDANTIC_DETAILS.sub("", response.text), lines=8)
            raise ConfigRefused(f"Serve refuses the configuration\n{said}")
        _successful(response, "PUT", _SERVE)


def _successful(response: requests.Response, method: str, path: str) -> requests.Response:
    if not response.ok:
        # The other statuses come from a proxy, and do not tell what Ray did with the request.
        kinds = {500: ServerError, 502: NoAnswer, 503: NoAnswer, 504: NoAnswer}
        kind = kinds.get(response.status_code, RayformError)
        raise kind(f"{method} {path} gave {response.status_code}: {log_tail(response.text, lines=1)}")
    return response


def _headers(token: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}


def pending_in(status: str) -> list[str]:
    """The nodes that are starting and the requests that no node can take, from the text of `ray status`."""
    sections = re.findall(r"^(Pending|(?:Pending |Total )?Demands):\n((?: .*\n?)*)", status, re.MULTILINE)
    return [
        f"a node is starting: {line.strip()}"
        if title == "Pending"
        else f"no node has room for {line.strip()}"
        for title, lines in sections
        for line in lines.splitlines()
        if line.strip() and not line.startswith(" (no ")
    ]
