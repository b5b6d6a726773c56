"""One cluster of a fleet, as its dashboard shows it."""

import contextlib
import json
import re
from collections.abc import Iterator

import websocket

from rayform import targets
from rayform.dashboard.client import DashboardClient, NoAnswer
from rayform.findings import RayformError
from rayform.fleet.ranking import Candidate, Load
from rayform.nested import Json, dig
from rayform.plan.expectation import Expectation
from rayform.plan.offer import ClusterOffer, Offer
from rayform.spec.values import UNITS

CLAIM = "rayform.claim"
# A line of `ray status`, which is the only form that both of Ray's autoscalers give the use in.
_USE = re.compile(r"^ ([\d.]+)([KMGTP]i)?B?/[\d.]+\w* (\S+)", re.MULTILINE)


class Member:
    def __init__(self, name: str, site: Offer, cluster: ClusterOffer) -> None:
        self.name, self.site, self.cluster = name, site, cluster
        self._open = contextlib.ExitStack()
        self._jobs: DashboardClient | None = None

    @contextlib.contextmanager
    def dashboard(self) -> Iterator[DashboardClient]:
        """After a failure the way in is opened anew, since the head may have moved."""
        try:
            if not self._jobs:
                try:
                    endpoint = self._open.enter_context(
                        targets.access(self.cluster.access).open(Expectation())
                    )
                except RayformError as error:
                    raise NoAnswer(str(error)) from None
                self._jobs = DashboardClient(endpoint, self.cluster.token, retries=2)
            yield self._jobs
        except NoAnswer:
            self.close()
            raise

    def close(self) -> None:
        self._jobs = None
        self._open.close()

    def survey(self) -> Candidate:
        try:
            load = self.cluster.closed or self._load()
        except RayformError as error:
            load = str(error)
        return Candidate(self.name, self.site, self.cluster, load)

    def _load(self) -> Load:
        with self.dashboard() as api:
            jobs = api.request("GET", "/api/jobs/").json()
            alive = {"filter_keys": "state", "filter_predicates": "=", "filter_values": "ALIVE"}
            listed = api.request("GET", "/api/v0/nodes", params={"limit": 10_000, **alive}).json()
            status = api.request("GET", "/api/cluster_status", params={"format": 1}).json()
        load = Load(
            nodes=[
                (dig(node, "labels", "ray.io/node-group") or "head", node["resources_total"])
                for node in dig(listed, "data", "result", "result") or ()
            ],
            used=usage(dig(status, "data", "clusterStatus")),
        )
        for job in jobs:
            if job["status"] in ("PENDING", "RUNNING"):
                load.claimed.update(json.loads((job["metadata"] or {}).get(CLAIM, "{}")))
        return load

    def info(self, job: str) -> Json | None:
        with self.dashboard() as api:
            return api.info(job)

    def log(self, job: str) -> str:
        with self.dashboard() as api:
            return api.log(job)

    def tail(self, job: str) -> Iterator[str]:
        """The log from its start, until the job ends or the connection does."""
        with self.dashboard() as api:
            url = f"ws{api.endpoint.jobs_url.removeprefix('http')}/api/jobs/{job}/logs/tail"
        header = {"Authorization": f"Bearer {api.token}"} if api.token else {}
        with contextlib.suppress(websocket.WebSocketException, OSError):
            stream = websocket.create_connection(url, timeout=15, header=header, http_no_proxy=["*"])
            with contextlib.closing(stream):
                while stream.connected:
                    try:
                        yield str(stream.recv())
                    except websocket.WebSocketTimeoutException:
                        self.info(job)  # A quiet job and a cut link look alike from here.


def usage(status: object) -> dict[str, float]:
    found = _USE.findall(status if isinstance(status, str) else "")
    return {name: float(number) * UNITS.get(unit, 1) for number, unit, name in found}
