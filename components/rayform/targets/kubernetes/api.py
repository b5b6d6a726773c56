"""Calls the Kubernetes API server with plain JSON, for what Pulumi's provider cannot do."""

import base64
import contextlib
import json
import logging
import socket
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import urllib3
import yaml
from kubernetes import client, config, dynamic, stream

from rayform import masking
from rayform.findings import RayformError
from rayform.nested import Json
from rayform.stackfile.project import project_root


def _unless_forwarding(failure: threading.ExceptHookArgs) -> None:
    """The client's thread for a forwarded port raises if the pod goes away. Its caller reports that."""
    if not (failure.thread and failure.thread.name.startswith("Kubernetes port forward proxy")):
        _usual_hook(failure)


_usual_hook, threading.excepthook = threading.excepthook, _unless_forwarding
# A warning for each retry would bury the one error that says that the API server does not answer.
logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)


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
    """Returns a kubeconfig's content unchanged, or makes its path absolute."""
    is_content = "\n" in kubeconfig or kubeconfig.startswith("{")
    return kubeconfig if is_content else str(root / Path(kubeconfig).expanduser())


def current_context(kubeconfig: str | None) -> str | None:
    """The name of the context that a kubeconfig's file selects. Without a path, it is the default file."""
    try:
        return str(config.list_kube_config_contexts(kubeconfig)[1]["name"])
    except (config.ConfigException, OSError, ValueError, yaml.YAMLError):  # Its first use reports that.
        return None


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
        # Every call gives its path, so the client needs no discovery, which costs requests and a cache file.
        self._client = dynamic.DynamicClient(client.ApiClient(settings), discoverer=lambda *_: None)

    @property
    def server(self) -> str:
        return str(self._client.configuration.host)

    def call(
        self, method: str, path: str, body: Json | None = None, form: str = "json", **query: object
    ) -> bytes:
        options = {"content_type": f"application/{form}", "_request_timeout": 60 if body else 20}
        try:
            answer = self._client.request(
                method, path, body, query_params=[*query.items()], serialize=False, **options
            )
            return cast(bytes, answer.data)
        except dynamic.exceptions.DynamicApiError as error:
            if error.status:  # The client gives a TLS error the status 0.
                raise Refused(error.status, error.summary()) from None
            cause = "SSLError"
        except urllib3.exceptions.HTTPError as error:
            cause = type(error).__name__
        raise RayformError(f"Kubernetes at {self._client.configuration.host} does not answer ({cause}).")

    def path(self, kind: str, name: str = "") -> str:
        group = "apis/ray.io" if kind.startswith("ray") else "api"
        return f"/{group}/v1/namespaces/{self.namespace}/{kind}/{name}".rstrip("/")

    def locate(self, item: Json) -> str:
        """Returns the path of an object of any kind, from the API server's discovery document."""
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

    def create(self, path: str, item: Json, **query: Any) -> Json:
        return cast(Json, json.loads(self.call("POST", path, item, **query)))

    def patch(self, kind: str, name: str, changes: Json) -> None:
        """Sends a merge patch. Strict validation refuses an unknown field, which would else be dropped."""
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
        """Lists a cluster's Ray pods, and masks their secrets in whatever rayform quotes from now on."""
        pods = self.items(self.path("pods"), labelSelector=f"ray.io/cluster={cluster},ray.io/is-ray-node=yes")
        self.hide_secrets([pod["spec"]["containers"] for pod in pods])
        return pods

    def hide_secrets(self, objects: object) -> None:
        """Masks each value that a container in these objects takes from a Secret as a variable."""
        for name, key in set(_secret_references(objects)):
            if name not in self._secrets:
                try:
                    self._secrets[name] = self.read(self.path("secrets", name)).get("data") or {}
                except Refused as error:
                    if error.status == 404:  # The Secret may still be created.
                        continue
                    self._secrets[name] = {}
            values = (value for own, value in self._secrets[name].items() if key in (None, own))
            masking.hide(base64.b64decode(value).decode(errors="replace") for value in values)

    def events(self, item: Json) -> list[Json]:
        """Lists the events of an object, oldest first."""
        selector = f"involvedObject.uid={item['metadata']['uid']}"
        return sorted(self.items(self.path("events"), fieldSelector=selector), key=event_time)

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

    def run(self, pod: Json, container: str, command: list[str]) -> str:
        """Returns the output of a short command in a container, or nothing if it could not be run."""
        core = client.CoreV1Api(client.ApiClient(self._client.configuration))
        options = {"container": container, "command": command, "stdout": True, "_request_timeout": 30}
        self.hide_secrets(pod["spec"])
        try:
            execute = core.connect_get_namespaced_pod_exec
            return str(stream.stream(execute, pod["metadata"]["name"], self.namespace, **options))
        except (client.ApiException, AttributeError):  # The client raises the second when it is refused.
            return ""

    def dial(self, pod: str, port: int) -> socket.socket:
        """Opens a connection to a pod's port through the API server."""
        # `portforward` patches the client that it is given, so each thread's connection gets its own.
        core = client.CoreV1Api(client.ApiClient(self._client.configuration))
        try:
            forward = stream.portforward(
                core.connect_get_namespaced_pod_portforward, pod, self.namespace, ports=str(port)
            )
        except client.ApiException as error:
            raise ConnectionError(str(error.reason).partition(" -+-")[0]) from None
        return cast(socket.socket, forward.socket(port))


def event_time(event: Json) -> str:
    latest = (event.get("series") or {}).get("lastObservedTime")
    return str(latest or event.get("lastTimestamp") or event.get("eventTime") or "")[:19]
