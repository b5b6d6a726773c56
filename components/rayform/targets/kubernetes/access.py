"""Reaches a RayCluster through the Kubernetes API server, so that no port has to be exposed."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

from pydantic import BaseModel

from rayform.dashboard.client import DashboardClient
from rayform.dashboard.endpoint import Endpoint, Route
from rayform.dashboard.tunnel import forwarded, tunnel
from rayform.findings import RayformError
from rayform.plan.expectation import Expectation
from rayform.plan.kubernetes.objects import CLUSTER_LABEL
from rayform.plan.kubernetes.workloads import serve_service_name
from rayform.runner.idle import STOPPING, SUSPENDED_AT
from rayform.support.masking import note_gap
from rayform.support.nested import Json, dig
from rayform.support.polling import poll, without_repeats
from rayform.targets.kubernetes.adoption import token_of
from rayform.targets.kubernetes.api import Api, Refused
from rayform.targets.kubernetes.diagnosis import Diagnosis, is_head, is_leaving
from rayform.targets.kubernetes.machines import machines
from rayform.targets.kubernetes.watch import POLL_SECONDS, look, watch
from rayform.verify.access import NotPermitted, Progress, suspended_check
from rayform.verify.payload.checks import listed
from rayform.verify.report import Check

# A new load balancer's name takes a few minutes to resolve and to find its target healthy.
LOAD_BALANCER_SECONDS = 300
# Not every Ingress controller writes an address, so the gate waits for one only with these classes.
_CLASSES_WITH_ADDRESS = ("alb",)


class KubernetesAccess(BaseModel, defer_build=True):
    name: str
    namespace: str
    kubeconfig: str | None = None
    context: str | None = None
    ports: dict[str, int]
    dashboard: bool
    nodes_boot: bool = False
    late_groups: list[str] = []
    """The groups on a Capacity Block, whose nodes come only once it has started."""
    is_service: bool = False
    serve_service: str | None = None

    @cached_property
    def api(self) -> Api:
        return Api(self.kubeconfig, self.context, self.namespace)

    def diagnosis(self) -> Diagnosis:
        return Diagnosis(self.api, self.nodes_boot, self.late_groups)

    def active(self) -> str:
        """Returns the RayCluster's name.

        For a service, that is the one with the traffic, or "" if none has it.
        """
        if not self.is_service:
            return self.name
        status = (self.api.get("rayservices", self.name) or {}).get("status", {})
        return str(status.get("activeServiceStatus", {}).get("rayClusterName", ""))

    def wait(self, expectation: Expectation, deadline: float, progress: Progress) -> Check:
        expected = "every pod is ready and every Service exists"
        check = Check(name="started", outcome="fail", expected=expected, seen="")
        diagnosis, report = self.diagnosis(), without_repeats(progress)
        diagnosis.must_stay_ready = True
        if expectation.suspended:
            return self.wait_until_suspended(deadline)
        if not (name := self.active()):
            return check.concluded("fail", "no cluster has the traffic", "Run `pulumi up`.")
        for snapshot in watch(self.api, name, deadline):
            services = self._services(expectation)
            if missing := [key for key, service in services.items() if service is None]:
                seen = f"the Service {self.service_name(missing[0])} does not exist"
                return check.concluded("fail", seen, "Run `pulumi up --refresh`.")
            if stale := [group.name for group in snapshot.groups if group.stale]:
                seen = f"group {stale[0]} still runs pods from before the last change"
                return check.concluded("fail", seen, "Run `pulumi up`, which replaces them.")
            short = [group for group in snapshot.groups if group.ready < group.needed]
            if problem := snapshot.problem(diagnosis, short):
                return check.concluded("fail", problem.cause, problem.fix)

            unaddressed = [key for key, service in services.items() if service and not _has_address(service)]
            unaddressed += ["the Ingress"] if self._awaits_ingress() else []
            status = f"pods ready: {snapshot.census()}"
            status += "".join(f"; the load balancer for {key} has no address" for key in unaddressed)
            if not (short or unaddressed or snapshot.leaving):
                return check.concluded("pass", status)
            report(status)
        fix = f"See `kubectl -n {self.namespace} get events`, or raise `verify.timeout`."
        if late := [group.name for group in short if group.name in self.late_groups]:
            fix = f"Check that the Capacity Block of group {late[0]} has started. {fix}"
        return check.concluded("fail", f"time ran out with {status}", fix)

    @property
    def _kind(self) -> str:
        return "rayservices" if self.is_service else "rayclusters"

    def suspended_at(self) -> float | None:
        """When the cluster suspended itself, if it has."""
        item = self.api.get(self._kind, self.name)
        since = dig(item, "spec", "suspend") and dig(item, "metadata", "annotations", SUSPENDED_AT)
        return float(since) if since else None

    def resume(self) -> None:
        """The cluster itself, or an update that failed, may have suspended it behind the provider's back."""
        if self.api.require(self._kind, self.name)["spec"].get("suspend"):
            marks = dict.fromkeys((SUSPENDED_AT, STOPPING))
            self.api.patch(
                self._kind, self.name, {"metadata": {"annotations": marks}, "spec": {"suspend": False}}
            )

    def is_settled(self) -> bool:
        return look(self.api, self.name).settled

    def _awaits_ingress(self) -> bool:
        path = f"/apis/networking.k8s.io/v1/namespaces/{self.namespace}/ingresses/{self.name}"
        ingress = self.api.find(path) if self.is_service and self.nodes_boot else None
        return bool(
            ingress
            and ingress["spec"].get("ingressClassName") in _CLASSES_WITH_ADDRESS
            and not _ingress(ingress)
        )

    def all_pods(self) -> list[Json]:
        """Lists the Ray pods. For a service they include those of a cluster that an upgrade has started."""
        selector = f"{CLUSTER_LABEL}={self.name},ray.io/is-ray-node=yes"
        return self.api.items(self.api.path("pods"), labelSelector=selector)

    def wait_until_suspended(self, deadline: float) -> Check:
        for _ in poll(POLL_SECONDS, deadline=deadline):
            if not (pods := self.all_pods()):
                break
        return suspended_check(len(pods))

    def inspect(self, expectation: Expectation) -> Iterator[Check]:
        wanted = {name: group.zones for name, group in expectation.groups.items() if group.zones}
        if not wanted:
            return
        expected = listed([f"{name} in {' or '.join(zones)}" for name, zones in wanted.items()])
        try:
            nodes = {node["metadata"]["name"]: node["metadata"] for node in self.api.items("/api/v1/nodes")}
        except Refused as error:
            if error.status != 403:
                raise
            yield Check(
                name="zones", outcome="skipped", expected=expected, seen="this user may not list nodes"
            )
            return

        def zone_of(group: str, pod: Json) -> str:
            label = expectation.groups[group].zone_label
            return dig(nodes, pod["spec"]["nodeName"], "labels", label) or "no known zone"

        found = {
            (group.name, zone_of(group.name, pod))
            for group in look(self.api, self.active()).groups
            for pod in group.current
            if group.name in wanted and "nodeName" in pod["spec"]
        }
        strays = [
            f"group {name} has a node in {zone}" for name, zone in sorted(found) if zone not in wanted[name]
        ]
        yield Check(
            name="zones",
            outcome="fail" if strays else "pass",
            expected=expected,
            seen=listed(strays or [f"{name} in {zone}" for name, zone in sorted(found)]),
            fix="Check which zone the pool's subnet is in." if strays else "",
        )

    def _services(self, expectation: Expectation) -> dict[str, Json | None]:
        return {key: self.api.get("services", self.service_name(key)) for key in expectation.exposed}

    def service_name(self, key: str) -> str:
        is_serve = self.is_service and key == "serve"
        return serve_service_name(self.name, self.serve_service) if is_serve else f"{self.name}-{key}"

    def _head(self, cluster: str) -> Json:
        pods = [p for p in self.api.pods(cluster) if p["status"]["phase"] == "Running" and not is_leaving(p)]
        # Whoever opens the head may quote the logs of any of these pods.
        note_gap(self.api.secrets.hide_in_use(pods))
        for pod in pods:
            if is_head(pod):
                return pod
        if self.suspended_at():
            raise RayformError(f"Cluster {self.name} has suspended itself. `pulumi up` resumes it.")
        raise RayformError(f"Cluster {self.name} has no running head in namespace {self.namespace}.")

    @contextlib.contextmanager
    def dashboard_of(self, cluster: str) -> Iterator[DashboardClient]:
        """Opens the dashboard with the token and port that the head started with, which an update
        may change."""
        head = self._head(cluster)
        ray = head["spec"]["containers"][0]
        port = next((p["containerPort"] for p in ray.get("ports", []) if p.get("name") == "dashboard"), 8265)
        with tunnel(partial(self.api.dial, head["metadata"]["name"], port)) as local:
            yield DashboardClient(Endpoint(f"http://127.0.0.1:{local}"), token_of(self.api, head))

    @contextlib.contextmanager
    def open(self, expectation: Expectation) -> Iterator[Endpoint]:
        cluster = self.active()
        head, diagnosis = self._head(cluster), self.diagnosis()

        def obstacle() -> tuple[str, str] | None:
            snapshot = look(self.api, cluster)
            problem = snapshot.problem(diagnosis, snapshot.wanting)
            return (problem.cause, problem.fix) if problem else None

        dial = partial(self.api.dial, head["metadata"]["name"])
        jobs_port = self.ports["dashboard" if self.dashboard else "dashboardAgent"]
        try:
            dial(jobs_port).close()
        except ConnectionError as error:
            if "403" in str(error).split():
                raise NotPermitted(
                    f"The API server will not forward to the head ({error}): allow pods/portforward."
                ) from None
            raise RayformError(f"The API server cannot forward to the head ({error}).") from None
        routes = tuple(self._routes(expectation, head))
        serve = next((f"http://{r.host}:{r.port}" for r in routes if r.label == "serve"), None)
        with forwarded(dial, self.ports, self.dashboard) as endpoint:
            names = partial(machines, self.api, cluster)
            yield replace(endpoint, routes=routes, serve_url=serve, obstacle=obstacle, machines=names)

    def _routes(self, expectation: Expectation, head: Json) -> Iterator[Route]:
        for key, service in self._services(expectation).items():
            if service is None:
                continue
            route = partial(Route, stand_in=self.ports[key] if key == "serve" else None)
            port = service["spec"]["ports"][0]
            yield route(key, service["spec"]["clusterIP"], port["port"])
            if key in expectation.guarded:
                continue
            if node_port := expectation.exposed[key] or port.get("nodePort"):
                yield route(f"{key} on the node", head["status"]["hostIP"], node_port)
            for ingress in _ingress(service)[:1]:
                host = ingress.get("ip") or ingress["hostname"]
                yield route(f"{key} on the load balancer", host, port["port"], LOAD_BALANCER_SECONDS)


def _ingress(service: Json) -> list[Json]:
    return list(service["status"].get("loadBalancer", {}).get("ingress", []))


def _has_address(service: Json) -> bool:
    return service["spec"]["type"] != "LoadBalancer" or bool(_ingress(service))
