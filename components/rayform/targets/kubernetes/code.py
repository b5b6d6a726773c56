"""Stores an archive that is too large for one ConfigMap, and for Pulumi's state."""

import base64
import json
import secrets
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from pulumi import Output, Resource, ResourceOptions, dynamic

from rayform.findings import RayformError, failure
from rayform.plan import ClusterPlan
from rayform.plan.kubernetes import code
from rayform.plan.kubernetes.objects import manifest
from rayform.plan.kubernetes.runner import RECEIVER_PORT, receiver_of
from rayform.steps.provider import Props, Provider, encode
from rayform.support.nested import Json
from rayform.support.polling import poll
from rayform.support.text import digest

if TYPE_CHECKING:
    from rayform.targets.kubernetes.api import Api

_START_SECONDS = 600


def _in_parts(api: "Api", parts: Mapping[str, str], archive: bytes, owners: Sequence[Json] = ()) -> list[str]:
    """Returns the paths of the ConfigMaps. The kubelet does not watch one that is immutable."""

    def store(number: int, name: str) -> str:
        data = base64.b64encode(archive[number * code.PART_BYTES :][: code.PART_BYTES]).decode()
        item = manifest(
            "v1", "ConfigMap", name, api.namespace, binaryData={parts[name]: data}, immutable=True
        )
        item["metadata"]["ownerReferences"] = list(owners)
        api.apply(path := api.path("configmaps", name), item, "rayform")
        return path

    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(store, range(len(parts)), sorted(parts)))


def _on_mount(api: "Api", receiver: Json, archive: bytes) -> None:
    """Only a pod can reach the mount, so one takes the archive through a forwarded port."""
    from rayform.targets.kubernetes.diagnosis import Diagnosis

    name = f"rayform-code-{secrets.token_hex(4)}"
    try:
        api.create(api.path("pods"), manifest("v1", "Pod", name, api.namespace, spec=receiver))
        is_sent = False
        for _ in poll(0.5, timeout=_START_SECONDS):
            phase = (pod := api.require("pods", name))["status"]["phase"]
            if phase == "Succeeded":
                return
            if phase == "Failed":
                raise failure(
                    "The code cannot be stored on the mount.",
                    api.log_tail(pod, "receiver"),
                    "Check the mount.",
                )
            if phase == "Running" and not is_sent and "ready" in api.log_tail(pod, "receiver"):
                connection, is_sent = api.dial(name, RECEIVER_PORT), True
                connection.sendall(archive)
            elif phase == "Pending" and (
                problem := Diagnosis(api, True).of_pod("receiver", pod, room_is_coming=True)
            ):
                raise failure("The pod that stores the code does not start.", problem.cause, problem.fix)
        raise RayformError(f"The code has not been stored on the mount in {_START_SECONDS} s.")
    finally:
        api.discard_pod(name)


def store_large(
    api: "Api", owner: str, cluster: ClusterPlan, archive: bytes, owners: Sequence[Json]
) -> list[str]:
    if receiver := receiver_of(cluster, archive):
        _on_mount(api, receiver, archive)
    return _in_parts(api, code.parts(owner, cluster, archive), archive, owners)


def _api(props: Props) -> "Api":
    from rayform.targets.kubernetes.access import KubernetesAccess

    return KubernetesAccess.model_validate_json(props["access"]).api


class CodeProvider(Provider):
    inputs = ("access", "parts", "path")

    def make(self, props: Props) -> Props:
        from rayform.targets.common.serving import archives

        (archive,) = archives([props["folder"]]).values()
        if digest(archive) != props["digest"]:
            raise RayformError(
                f"The files in {props['folder']} have changed during the update. Run it again."
            )
        if props.get("path"):
            _on_mount(_api(props), json.loads(props["receiver"]), archive)
        _in_parts(_api(props), json.loads(props["parts"]), archive)
        return {}

    def delete(self, _id: str, _props: Props) -> None:
        api = _api(_props)
        for name in json.loads(_props["parts"]):
            api.delete("configmaps", name)


class _Code(dynamic.Resource, module="rayform", name="Code"):
    pass


def declare_large(
    name: str,
    owner: str,
    cluster: ClusterPlan,
    archives: Mapping[str, bytes],
    access: Output[Json],
    opts: ResourceOptions,
) -> list[Resource]:
    """`archives` are by their folders."""
    return [
        _Code(
            CodeProvider(),
            f"{name}.{digest(archive)}",
            {
                "access": access.apply(encode),
                "folder": folder,
                "digest": digest(archive),
                "parts": encode(code.parts(owner, cluster, archive)),
                "path": code.path_on_mount(cluster, archive),
                "receiver": Output.from_input(receiver_of(cluster, archive)).apply(encode),
            },
            opts,
        )
        for archive, folder in {archive: folder for folder, archive in archives.items()}.items()
        if code.is_large(archive)
    ]
