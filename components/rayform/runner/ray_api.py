"""The parts of Ray's HTTP API that a run needs."""

from __future__ import annotations

import hashlib
import http.client
import json
import re
import shlex
import urllib.error
import urllib.parse
import urllib.request
from typing import Any, Callable, Dict

Json = Dict[str, Any]

# A job whose ID starts with this is rayform's own, and does not make its cluster busy.
GATE_PREFIX = "rayform-gate-"
# Ray says this of a pending job whose entrypoint has asked for resources of its own.
AWAITS_RESOURCES = "waiting for resources"
# A GPU that works for less of its time is idle.
BUSY_PERCENT = 5
_LOG_BYTES = 4 * 2**20
_MOST = 10_000
# A line of `ray status`. That text is the only form in which both of Ray's autoscalers report usage.
_USAGE = re.compile(r"^ ([\d.]+)(?:([KMGTP])i)?B?/[\d.]+\w* (\S+)", re.MULTILINE)
_KILL_SUPERVISOR = """
import ray, sys
ray.init()
ray.kill(ray.get_actor("_ray_internal_job_actor_" + sys.argv[1], "SUPERVISOR_ACTOR_RAY_NAMESPACE"))
"""
# A proxy from the environment must not see the token.
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Unreachable(Exception):
    """No answer came, so it is unknown whether the request was carried out."""


class Refused(Exception):
    """Ray will never take this request."""


def kill_command(job: str) -> str:
    """Ends a job that is still pending. Ray's own stop reaches a job only once it has started."""
    return f'"$(command -v python || command -v python3)" -c {shlex.join((_KILL_SUPERVISOR, job))}'


def driver_log(job: str) -> str:
    return f"job-driver-{job}.log"


def resources_in_use(status: object) -> dict[str, float]:
    """The amount in use of each resource, from the text of `ray status`."""
    found = _USAGE.findall(status if isinstance(status, str) else "")
    return {name: float(number) * 1024 ** " KMGTP".index(unit or " ") for number, unit, name in found}


def has_ended(job: Json) -> bool:
    return job["status"] not in ("PENDING", "RUNNING")


def group_of(node: Json) -> str:
    """An older Ray has no label for a worker's group."""
    is_head = "node:__internal_head__" in node["resources_total"] or node.get("is_head_node")
    return "head" if is_head else str((node.get("labels") or {}).get("ray.io/node-group", ""))


class Ray:
    def __init__(self, locate: Callable[[], tuple[str, str]]) -> None:
        """`locate` gives the dashboard's URL and its token, which a new head may have changed."""
        self.locate = locate

    def fetch(self, url: str, method: str = "GET", body: bytes | None = None, **headers: str) -> bytes | None:
        """Returns None if there is no such thing. A `url` that is only a path is the dashboard's."""
        dashboard, token = self.locate()
        headers.update({"Authorization": f"Bearer {token}"} if token else {})
        request = urllib.request.Request(urllib.parse.urljoin(dashboard, url), body, headers, method=method)
        try:
            with _DIRECT.open(request, timeout=60 if body else 10) as answer:
                return bytes(answer.read())
        except urllib.error.HTTPError as error:
            if error.code in (404, 416):
                return None
            said = error.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise (Refused if error.code in (400, 413) else Unreachable)(f"{error.code}: {said}") from None
        except (OSError, http.client.HTTPException) as error:
            raise Unreachable(str(getattr(error, "reason", error))) from None

    def _read(self, path: str) -> Any:
        return json.loads(self.fetch(path) or "null")

    def job(self, job: str) -> Json | None:
        found: Json | None = self._read(f"/api/jobs/{job}")
        return found

    def jobs(self) -> list[Json]:
        return list(self._read("/api/jobs/") or ())

    def work(self) -> list[Json]:
        """The jobs and the drivers of users, including those that have ended."""
        return [job for job in self.jobs() if not str(job.get("submission_id")).startswith(GATE_PREFIX)]

    def submit(self, job: str, request: Json) -> None:
        body = json.dumps({**request, "submission_id": job}).encode()
        self.fetch("/api/jobs/", "POST", body, **{"Content-Type": "application/json"})

    def stop(self, job: str) -> None:
        self.fetch(f"/api/jobs/{job}/stop", "POST")

    def delete(self, job: str) -> None:
        self.fetch(f"/api/jobs/{job}", "DELETE")

    def upload(self, archive: bytes) -> str:
        name = f"_ray_pkg_{hashlib.sha256(archive).hexdigest()[:16]}.zip"
        self.fetch(f"/api/packages/gcs/{name}", "PUT", archive)
        return f"gcs://{name}"

    def log(self, job: Json, start: int) -> bytes:
        """The next part of the log, from the node's agent. The Jobs API would send all of it every time."""
        if not (agent := job.get("driver_agent_http_address")):
            return b""
        url = f"{agent}/logs/{driver_log(job['submission_id'])}"
        return self.fetch(url, Range=f"bytes={start}-{start + _LOG_BYTES - 1}") or b""

    def listed(self, kind: str, **filters: str) -> list[Json]:
        """Asks Ray's state API."""
        query = {"limit": _MOST, "detail": 1, "filter_predicates": ["="] * len(filters)}
        query.update(filter_keys=list(filters), filter_values=list(filters.values()))
        try:
            answer = self._read(f"/api/v0/{kind}?{urllib.parse.urlencode(query, doseq=True)}")
            return list(answer["data"]["result"]["result"])
        except (Refused, KeyError, TypeError) as error:
            raise Unreachable(f"it does not list its {kind}: {error}") from None

    def used(self) -> dict[str, float]:
        return resources_in_use(self._read("/api/cluster_status?format=1")["data"].get("clusterStatus"))

    def summary(self) -> list[Json]:
        return [node for node in self._read("/nodes?view=summary")["data"]["summary"] if "raylet" in node]

    def gpu_loads(self) -> dict[str, list[float]]:
        """The percentage of time that each GPU works, by the ID of its node."""
        return {
            node["raylet"]["nodeId"]: [gpu.get("utilizationGpu") or 0 for gpu in node.get("gpus") or ()]
            for node in self.summary()
            if node["raylet"]["state"] == "ALIVE"
        }
