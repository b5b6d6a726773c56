"""The few calls that rayform makes to the API server itself, as plain JSON."""

import json
import socket
from pathlib import Path
from typing import Any, cast

import urllib3
import yaml
from kubernetes import client, config
from kubernetes.stream import ws_client

from rayform.findings import RayformError
from rayform.plan.pods import Json
from rayform.stackfile.project import project_root


class Refused(RayformError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Kubernetes answered {status}: {message}")
        self.status = status


def kubeconfig_location(kubeconfig: str, root: Path) -> str:
    """A kubeconfig's content as it is, or its path made absolute."""
    is_content = "\n" in kubeconfig or kubeconfig.startswith("{")
    return kubeconfig if is_content else str(root / Path(kubeconfig).expanduser())


class Api:
    def __init__(self, kubeconfig: str | None, context: str | None, namespace: str) -> None:
        self.namespace = namespace
        settings = client.Configuration()
        settings.retries = urllib3.Retry(total=4, backoff_factor=0.5)
        location = kubeconfig and kubeconfig_location(kubeconfig, project_root())
        try:
            if location and not location.startswith("/"):
                config.load_kube_config_from_dict(yaml.safe_load(location), context, settings)
            else:
                config.load_kube_config(location, context, settings, persist_config=False)
        except (config.ConfigException, OSError) as error:
            raise RayformError(f"The kubeconfig cannot be used: {error}") from None
        except yaml.YAMLError:  # Its message would quote the credentials.
            raise RayformError("The kubeconfig is not valid YAML.") from None
        self._client = client.ApiClient(settings)

    def _prepare(self, method: str, path: str, query: dict[str, object]) -> tuple[str, dict[str, str]]:
        request = self._client.param_serialize(
            method, path, query_params=list(query.items()), auth_settings=["BearerToken"]
        )
        return request[1], request[2]

    def call(self, method: str, path: str, **query: object) -> bytes:
        try:
            response = self._client.call_api(method, *self._prepare(method, path, query), _request_timeout=20)
            body: bytes = response.read()
        except (urllib3.exceptions.HTTPError, client.ApiException) as error:
            host = self._client.configuration.host
            raise RayformError(f"Kubernetes at {host} does not answer ({type(error).__name__}).") from None
        if response.status >= 400:
            message = json.loads(body).get("message") if body.startswith(b"{") else response.reason
            raise Refused(response.status, message)
        return body

    def path(self, kind: str, name: str = "") -> str:
        group = "apis/ray.io" if kind == "rayclusters" else "api"
        return f"/{group}/v1/namespaces/{self.namespace}/{kind}/{name}".rstrip("/")

    def get(self, kind: str, name: str) -> Json | None:
        try:
            return cast(Json, json.loads(self.call("GET", self.path(kind, name))))
        except Refused as error:
            if error.status != 404:
                raise
            return None

    def items(self, path: str, **query: object) -> list[Json]:
        return cast(list[Json], json.loads(self.call("GET", path, **query))["items"])

    def pods(self, cluster: str) -> list[Json]:
        return self.items(self.path("pods"), labelSelector=f"ray.io/cluster={cluster},ray.io/is-ray-node=yes")

    def events(self, item: Json) -> list[Json]:
        """The events of an object, oldest first."""
        events = self.items(
            self.path("events"), fieldSelector=f"involvedObject.uid={item['metadata']['uid']}"
        )
        return sorted(events, key=event_time)

    def delete_pod(self, pod: Json) -> None:
        try:
            self.call("DELETE", self.path("pods", pod["metadata"]["name"]))
        except Refused as error:
            if error.status != 404:
                raise

    def log_tail(self, pod: Json, container: str, previous: bool) -> str:
        path = self.path("pods", f"{pod['metadata']['name']}/log")
        try:
            log = self.call("GET", path, container=container, tailLines=12, previous=previous)
        except Refused:  # The container is gone already.
            return ""
        return "\n".join(line[:300] for line in log.decode(errors="replace").splitlines() if line.strip())

    def dial(self, pod: str, port: int) -> socket.socket:
        """A connection to a pod's port, forwarded by the API server."""
        url, headers = self._prepare("GET", self.path("pods", f"{pod}/portforward"), {"ports": port})
        try:
            forward: Any = ws_client.portforward_call(self._client.configuration, "GET", url, headers=headers)
        except client.ApiException as error:
            raise ConnectionError(str(error.reason).partition(" -+-")[0]) from None
        return cast(socket.socket, forward.socket(port))


def event_time(event: Json) -> str:
    latest = (event.get("series") or {}).get("lastObservedTime")
    return str(latest or event.get("lastTimestamp") or event.get("eventTime") or "")[:19]
