"""Follows a RayService until the version asked for has the traffic, or it is certain that it never will.

KubeRay reports the old version as ready for as long as the new one is broken.
"""

import json
import time
from dataclasses import replace
from typing import NoReturn

import yaml

from rayform.dashboard.client import ConfigRefused, DashboardClient
from rayform.dashboard.serve import FIX
from rayform.findings import RayformError, failure
from rayform.plan.kubernetes import workloads
from rayform.steps.provider import Props, log
from rayform.support.nested import Json, dig
from rayform.support.polling import poll, without_repeats
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.adoption import take_over
from rayform.targets.kubernetes.bill import BilledProvider
from rayform.targets.kubernetes.diagnosis import CONFIG_GRACE, is_leaving
from rayform.targets.kubernetes.in_place import SAME_CLUSTER, cluster_name
from rayform.targets.kubernetes.operator_checks import require_operator
from rayform.targets.kubernetes.problem import Problem, condition
from rayform.targets.kubernetes.watch import look

POLL_SECONDS = 2
_WITHOUT_ROOM = (
    "Without room for a second cluster, new code needs `inPlace: true`, and an edit to `cluster` needs a "
    "`suspend` first."
)
_OUR_ANNOTATIONS = "rayform.io/annotations"


class UpgradeProvider(BilledProvider):
    inputs = ("access", "release", "config", "manifest", "operatorNamespace", "inPlace")

    def make(self, props: Props) -> Props:
        access = KubernetesAccess.model_validate_json(props["access"])
        require_operator(access.api, props.get("operatorNamespace"))
        take_over(access.api, "rayservices", access.name)
        if props.get("runs"):
            access.resume()
        _Upgrade(access, props["release"], props["config"]).follow(props["timeout"])
        return {}

    def is_stale(self, state: Props) -> bool:
        access = KubernetesAccess.model_validate_json(state["access"])
        try:
            service = access.api.get("rayservices", access.name)
        except RayformError:
            return True
        return not (
            service and (not state.get("runs") if service["spec"].get("suspend") else _is_serving(service))
        )


def _is_serving(service: Json) -> bool:
    return condition(service, "Ready").get("status") == "True" and not cluster_name(service, "pending")


class _Upgrade:
    def __init__(self, access: KubernetesAccess, release: str, config: str) -> None:
        self._access, self._api, self._release, self._config = access, access.api, release, config
        self._diagnosis = access.diagnosis()
        self._obstacles, self._config_due = "", 0.0

    def follow(self, timeout: float) -> None:
        # A cluster that failed last time was suspended. The operator makes it anew, from the present spec.
        pending = self._cluster(service := self._service(), "pending")
        stays = dig(service, "spec", "upgradeStrategy", "type") == SAME_CLUSTER
        if is_needless := stays and cluster_name(service, "active") and cluster_name(service, "pending"):
            # The edit that called for it has been taken back, but KubeRay never gives up a pending cluster.
            forgotten = {"status": {"pendingServiceStatus": None}}
            self._api.patch("rayservices", f"{self._access.name}/status", forgotten)
        if pending and (is_needless or pending["spec"].get("suspend")):
            self._api.delete("rayclusters", pending["metadata"]["name"])
        report = without_repeats(log)
        for _ in poll(POLL_SECONDS, timeout=timeout):
            if not (awaited := self._awaited(service := self._service())):
                self._update_serve_service(service)
                return
            report(f"{self._access.name}: {awaited}")
        cause = f"time ran out with {awaited}\n{self._obstacles}".strip()
        self._fail(service, Problem(cause, "Raise `verify.timeout`, if it only needs longer."), suspend=False)

    def _service(self) -> Json:
        return self._api.require("rayservices", self._access.name)

    def _cluster(self, service: Json, role: str) -> Json | None:
        name = cluster_name(service, role)
        cluster = self._api.get("rayclusters", name) if name else None
        return cluster if cluster and not is_leaving(cluster) else None

    def _awaited(self, service: Json) -> str | None:
        ready = condition(service, "Ready")
        is_current = ready.get("observedGeneration") == service["metadata"]["generation"]
        if ready.get("reason") == "ValidationFailed" and is_current:
            fix = "Correct the field, most likely in `overrides` or a `podTemplate`."
            self._fail(service, Problem(f"the operator refuses it: {ready['message']}", fix), suspend=False)
        if service["spec"].get("suspend"):
            return None if condition(service, "Suspended").get("status") == "True" else "its pods stopping"
        cluster = self._cluster(service, "pending" if cluster_name(service, "pending") else "active")
        if not cluster or workloads.release_of(cluster["spec"]) != self._release:
            if problem := self._diagnosis.of_operator(service):
                self._fail(service, problem, suspend=False)
            return "the operator yet to make a cluster"
        snapshot = look(self._api, cluster["metadata"]["name"])
        if problem := snapshot.problem(self._diagnosis, snapshot.wanting):
            self._fail(service, problem)
        if not snapshot.groups[0].ready:
            return f"pods ready: {snapshot.census()}"
        try:
            with self._access.dashboard_of(cluster["metadata"]["name"]) as dashboard:
                if (status := dashboard.serve_status()).revision != self._config:
                    self._send_overdue_config(dashboard, service)
                    return "Serve starting"
        except ConfigRefused as error:
            self._fail(service, Problem(str(error), error.fix))
        except RayformError as error:
            self._obstacles = str(error)
            return "Serve starting"
        if cause := status.failure():
            self._fail(service, Problem(cause, FIX))
        self._obstacles = status.obstacles()
        return None if status.is_running and _is_serving(service) else status.summary()

    def _send_overdue_config(self, dashboard: DashboardClient, service: Json) -> None:
        """Repeats the operator's request, to hear Serve's answer.

        The operator tells of a refusal only in an event. That keeps the text of its first failure, which may
        have been a timeout, and Kubernetes drops an event whose text is longer than 1 kB.
        """
        self._config_due = self._config_due or time.monotonic() + CONFIG_GRACE
        if time.monotonic() >= self._config_due:
            dashboard.deploy_applications(yaml.safe_load(service["spec"]["serveConfigV2"]))

    def _fail(self, service: Json, problem: Problem, suspend: bool = True) -> NoReturn:
        title, pending = f"Service {self._access.name} is not up to date.", cluster_name(service, "pending")
        if pending and cluster_name(service, "active"):
            title = f"The new version of service {self._access.name} has no traffic. The old one keeps it."
            if "Insufficient" in problem.cause:
                problem = replace(problem, fix=f"{problem.fix} {_WITHOUT_ROOM}")
        # Unless it is suspended, the failed cluster holds its machines until the next update.
        if pending and suspend:
            self._api.patch("rayclusters", pending, {"spec": {"suspend": True}})
        raise failure(title, problem.cause, problem.fix)

    def _update_serve_service(self, service: Json) -> None:
        """Updates Serve's Service.

        The operator does so only when it moves the traffic, and never its annotations.
        """
        name, wanted = self._access.service_name("serve"), service["spec"].get("serveService", {})
        if not (live := self._api.get("services", name)):
            return
        annotations = wanted.get("metadata", {}).get("annotations", {})
        earlier = json.loads(live["metadata"].get("annotations", {}).get(_OUR_ANNOTATIONS, "[]"))
        listing = {_OUR_ANNOTATIONS: json.dumps(sorted(annotations))}
        annotations = dict.fromkeys(earlier) | annotations | listing
        body = {"externalTrafficPolicy": None} | wanted.get("spec", {})
        self._api.patch("services", name, {"metadata": {"annotations": annotations}, "spec": body})
