"""The few calls that rayform makes to the API server itself, as plain JSON."""

import base64
import contextlib
import json
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import urllib3
import yaml
from kubernetes import client, config
from kubernetes.stream import ws_client

from rayform import masking
from rayform.findings import RayformError
from rayform.nested import Json
from rayform.stackfile.project import project_root


class Refused(RayformError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Kubernetes answered {status}: {message}")
        self.status = status


@contextlib.contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if error.status != 404:
            raise


def kubeconfig_location(kubeconfig: str, root: Path) -> str:
    """A kubeconfig's content as it is, or its path made absolute."""
    is_content = "\n" in kubeconfig or kubeconfig.startswith("{")
    return kubeconfig if is_content else str(root / Path(kubeconfig).expanduser())


def _secret_references(value: object) -> Iterator[tuple[str, str | None]]:
    """The name and key of each `secretKeyRef`, and the name of each `secretRef` of an `envFrom`."""
    if isinstance(value, list):
        for item in value:
            yield from _secret_references(item)
    elif isinstance(value, dict):
        source = value.get("secretKeyRef") or value.get("secretRef")
        if isinstance(source, dict) and source.get("name"):
            yield source["name"], source.get("key")
        yield from _secret_references(list(value.values()))


class Api:
    def __init__(self, kubeconfig: str | None, context: str | None, namespace: str) -> None:
        self.namespace = namespace
        self._secrets: dict[str, dict[str, str]] = {}
        settings = client.Configuration()
        settings.retries = urllib3.Retry(total=4, backoff_factor=0.5)
        location = kubeconfig and kubeconfig_location(kubeconfig, project_root())
        try:
            if location and not location.startswith("/"):
                config.load_kube_config_from_dict(yaml.safe_load(location), context, settings)
            else:
                config.load_kube_config(location, context, settings, persist_config=False)
        except (config.ConfigException, OSError, ValueError) as error:
            raise RayformError(f"The kubeconfig cannot be used: {error}") from None
        except yaml.YAMLError:  # Its message would quote the credentials.
            raise RayformError("The kubeconfig is not valid YAML.") from None
        self._client = client.ApiClient(settings)

    def _prepare(self, method: str, path: str, query: dict[str, object]) -> tuple[str, dict[str, str]]:
        request = self._client.param_serialize(
            method, path, query_params=list(query.items()), auth_settings=["BearerToken"]
        )
        return request[1], request[2]

    def call(
        self, method: str, path: str, body: Json | None = None, form: str = "", **query: object
    ) -> bytes:
        url, headers = self._prepare(method, path, query)
        headers |= {"Content-Type": f"application/{form}"} if form else {}
        try:
            response = self._client.rest_client.pool_manager.request(
                method, url, body=body and json.dumps(body), headers=headers, timeout=60 if body else 20
            )
        except urllib3.exceptions.HTTPError as error:
            host = self._client.configuration.host
            raise RayformError(f"Kubernetes at {host} does not answer ({type(error).__name__}).") from None
        answer: bytes = response.data
        if response.status >= 400:
            message = json.loads(answer).get("message") if answer.startswith(b"{") else response.reason
            raise Refused(response.status, message)
        return answer

    def path(self, kind: str, name: str = "") -> str:
        group = "apis/ray.io" if kind.startswith("ray") else "api"
        return f"/{group}/v1/namespaces/{self.namespace}/{kind}/{name}".rstrip("/")

    def locate(self, item: Json) -> str:
        """The path of any object, as the API server's own index has it."""
        group = f"/apis/{item['apiVersion']}" if "/" in item["apiVersion"] else "/api/v1"
        kind = next(each for each in self.read(group)["resources"] if each["kind"] == item["kind"])
        namespace = item["metadata"].get("namespace", self.namespace)
        scope = f"/namespaces/{namespace}" if kind["namespaced"] else ""
        return f"{group}{scope}/{kind['name']}/{item['metadata']['name']}"

    def read(self, path: str, **query: Any) -> Json:
        return cast(Json, json.loads(self.call("GET", path, **query)))

    def find(self, path: str) -> Json | None:
        with _unless_missing():
            return self.read(path)
        return None

    def get(self, kind: str, name: str) -> Json | None:
        return self.find(self.path(kind, name))

    def require(self, kind: str, name: str) -> Json:
        if (found := self.get(kind, name)) is None:
            raise RayformError(
                f"Namespace {self.namespace} has no {name} among its {kind}. "
                "Check the kubeconfig's context; if it is right, run `pulumi up --refresh`."
            )
        return found

    def items(self, path: str, **query: object) -> list[Json]:
        return cast(list[Json], self.read(path, **query)["items"])

    def patch(self, kind: str, name: str, changes: Json) -> None:
        """A field that the API server does not know is refused, where it would be dropped by default."""
        options = {"fieldManager": "rayform", "fieldValidation": "Strict"}
        self.call("PATCH", self.path(kind, name), changes, "merge-patch+json", **options)

    def apply(self, path: str, item: Json, manager: str) -> None:
        self.call("PATCH", path, item, "apply-patch+yaml", fieldManager=manager, force="true")

    def remove(self, path: str, **query: Any) -> None:
        with _unless_missing():
            self.call("DELETE", path, **query)

    def delete(self, kind: str, name: str, **query: object) -> None:
        self.remove(self.path(kind, name), **query)

    def pods(self, cluster: str) -> list[Json]:
        """Whatever quotes a cluster's logs lists its pods first, so this also has their secrets masked."""
        pods = self.items(self.path("pods"), labelSelector=f"ray.io/cluster={cluster},ray.io/is-ray-node=yes")
        self.hide_secrets([pod["spec"]["containers"] for pod in pods])
        return pods

    def hide_secrets(self, objects: object) -> None:
        """Has every value masked that a container in these objects has from a Secret as a variable."""
        for name, key in set(_secret_references(objects)):
            if name not in self._secrets:
                try:
                    self._secrets[name] = self.read(self.path("secrets", name)).get("data") or {}
                except Refused as error:
                    if error.status == 404:  # It may yet be made.
                        continue
                    self._secrets[name] = {}
            values = (value for own, value in self._secrets[name].items() if key in (None, own))
            masking.hide(base64.b64decode(value).decode(errors="replace") for value in values)

    def events(self, item: Json) -> list[Json]:
        """The events of an object, oldest first."""
        events = self.items(
            self.path("events"), fieldSelector=f"involvedObject.uid={item['metadata']['uid']}"
        )
        return sorted(events, key=event_time)

    def delete_pod(self, pod: Json) -> None:
        self.delete("pods", pod["metadata"]["name"])

    def log_tail(self, pod: Json, container: str) -> str:
        path = self.path("pods", f"{pod['metadata']['name']}/log")
        try:
            log = self.call("GET", path, container=container, tailLines=100)
        except Refused:  # The container is gone already.
            return ""
        self.hide_secrets(pod["spec"])
        return masking.log_tail(log.decode(errors="replace"))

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
