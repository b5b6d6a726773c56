"""Calls the Kubernetes API server with plain JSON, for what Pulumi's provider cannot do."""

from __future__ import annotations

import contextlib
import functools
import json
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import urllib3
import yaml
from kubernetes import client, config, dynamic, stream
from kubernetes.stream.ws_client import WSClient

from rayform.findings import RayformError
from rayform.stackfile.project import project_root
from rayform.support import masking
from rayform.support.nested import Json, dig
from rayform.support.polling import poll
from rayform.targets.kubernetes.pod_secrets import PodSecrets

T = TypeVar("T")


def _unless_forwarding(failure: threading.ExceptHookArgs) -> None:
    """The client's thread for a forwarded port raises if the pod goes away. Its caller reports that."""
    if not (failure.thread and failure.thread.name.startswith("Kubernetes port forward proxy")):
        _usual_hook(failure)


_usual_hook, threading.excepthook = threading.excepthook, _unless_forwarding
# A warning for each retry would bury the one error that says that the API server does not answer.
logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
# The API server gives these while it sheds load or restarts, and while etcd elects a leader.
_TRANSIENT = (429, 500, 502, 503, 504)
# Every method is safe to repeat: a patch sets values, and a second object of the same name is refused.
_RETRIES = urllib3.Retry(
    total=5,
    connect=4,
    read=4,
    other=4,
    backoff_factor=0.5,
    status_forcelist=_TRANSIENT,
    allowed_methods=None,
    raise_on_status=False,
)
_HANDSHAKE_SECONDS = 3
_PAGE = 500
_TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"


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


# A process stays with the context that it found first, even if the user switches to another meanwhile.
first_context = functools.cache(current_context)


class Api:
    def __init__(self, kubeconfig: str | None, context: str | None, namespace: str) -> None:
        self.namespace = namespace
        self.secrets = PodSecrets(self._secret, self.run)
        settings = client.Configuration()
        settings.retries = _RETRIES
        location = kubeconfig and kubeconfig_location(kubeconfig, project_root())
        try:
            if location and not location.startswith("/"):
                config.load_kube_config_from_dict(yaml.safe_load(location), context, settings)
            else:
                config.load_kube_config(
                    location, context or first_context(location or None), settings, persist_config=False
                )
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
        self,
        method: str,
        path: str,
        body: Json | list[Json] | None = None,
        form: str = "json",
        accept: str = "",
        **query: object,
    ) -> bytes:
        options: Json = {"content_type": f"application/{form}", "_request_timeout": 60 if body else 20}
        options["header_params"] = {"Accept": accept} if accept else {}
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

    def pages(self, path: str, limit: int = _PAGE, **query: Any) -> Iterator[Json]:
        yield (page := self.read(path, limit=limit, **query))
        while token := dig(page, "metadata", "continue"):
            yield (page := self.read(path, limit=limit, **query, **{"continue": token}))

    def items(self, path: str, **query: Any) -> list[Json]:
        return [item for page in self.pages(path, **query) for item in page["items"]]

    def rows(self, path: str, **query: Any) -> Iterator[dict[str, Any]]:
        """The columns that `kubectl get` shows, by their names in lower case."""
        for page in self.pages(path, 10 * _PAGE, accept=_TABLE, includeObject="None", **query):
            columns = [column["name"].lower() for column in page["columnDefinitions"]]
            yield from (dict(zip(columns, row["cells"], strict=True)) for row in page["rows"] or ())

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

    def _secret(self, name: str) -> Json | None:
        try:
            return self.get("secrets", name)
        except Refused as error:
            if error.status != 403:
                raise
            return {}

    def hide_secrets(self, objects: object) -> None:
        """Masks each value that a container in these objects takes from a Secret as a variable."""
        self.secrets.hide_current(objects)

    def events(self, item: Json) -> list[Json]:
        """Lists the events of an object, oldest first."""
        selector = f"involvedObject.uid={item['metadata']['uid']}"
        return sorted(self.items(self.path("events"), fieldSelector=selector), key=event_time)

    def delete_pod(self, pod: Json) -> None:
        self.delete("pods", pod["metadata"]["name"])

    def discard_pod(self, name: str) -> None:
        """A grace period of 0 would force the deletion, which can crash a kubelet of Kubernetes 1.34."""
        self.delete("pods", name, gracePeriodSeconds=1)

    def log_tail(self, pod: Json, container: str) -> str:
        path = self.path("pods", f"{pod['metadata']['name']}/log")
        try:
            log = self.call("GET", path, container=container, tailLines=100)
        except Refused:  # The container is gone already.
            return ""
        self.hide_secrets(pod["spec"])
        if reason := self.secrets.hide_in_use([pod], container):
            return f"(Its log cannot be masked, so it is not quoted: {reason}.)"
        return masking.log_tail(log.decode(errors="replace"))

    def _upgraded(self, connect: Callable[[client.CoreV1Api], T]) -> T:
        """Opens a WebSocket, for which the client does not repeat a request that has failed."""
        for _ in poll(1, timeout=_HANDSHAKE_SECONDS):
            try:
                # `stream` patches the client that it is given, so each thread's connection gets its own.
                return connect(client.CoreV1Api(client.ApiClient(self._client.configuration)))
            except client.ApiException as error:
                reason = str(error.reason).partition(" -+-")[0]
            except AttributeError as error:  # The client raises this while it handles the refusal of an exec.
                reason = str(getattr(error.__context__, "reason", error)).partition(" -+-")[0]
            if not any(f"status {status}" in reason for status in _TRANSIENT):
                break
        raise ConnectionError(reason)

    def run(self, pod: Json, container: str, command: list[str]) -> str:
        """Returns the output of a short command in a container, or nothing if it could not be run."""
        name = pod["metadata"]["name"]
        options = {"container": container, "command": command, "stdout": True, "_request_timeout": 30}
        self.hide_secrets(pod["spec"])
        with contextlib.suppress(ConnectionError):
            return str(
                self._upgraded(
                    lambda core: stream.stream(
                        core.connect_get_namespaced_pod_exec, name, self.namespace, **options
                    )
                )
            )
        return ""

    def attach(self, pod: Json, command: list[str], has_terminal: bool) -> WSClient:
        """Starts a command in the pod's first container, and returns its open streams."""
        options: Json = dict.fromkeys(("stdin", "stdout", "binary"), True) | {
            "tty": has_terminal,
            "stderr": not has_terminal,
        }
        options |= {
            "container": pod["spec"]["containers"][0]["name"],
            "command": command,
            "_preload_content": False,
        }
        name = pod["metadata"]["name"]
        return self._upgraded(
            lambda core: stream.stream(core.connect_get_namespaced_pod_exec, name, self.namespace, **options)
        )

    def dial(self, pod: str, port: int) -> socket.socket:
        """Opens a connection to a pod's port through the API server."""
        forward = self._upgraded(
            lambda core: stream.portforward(
                core.connect_get_namespaced_pod_portforward, pod, self.namespace, ports=str(port)
            )
        )
        return cast(socket.socket, forward.socket(port))


def event_time(event: Json) -> str:
    latest = (event.get("series") or {}).get("lastObservedTime")
    return str(latest or event.get("lastTimestamp") or event.get("eventTime") or "")[:19]
