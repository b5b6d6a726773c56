"""Reads the log of a pod, or what its sidecar has shipped."""

import json
import secrets
from collections.abc import Iterator
from functools import partial
from urllib.parse import quote

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from rayform.dashboard.tunnel import tunnel
from rayform.findings import RayformError, failure
from rayform.plan import ClusterPlan
from rayform.plan.kubernetes import manifests, shipper
from rayform.support.masking import note_gap
from rayform.support.nested import Json, dig
from rayform.support.polling import poll
from rayform.targets.common.runs import Write
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.api import Api
from rayform.targets.kubernetes.diagnosis import Diagnosis

_READER_SECONDS = 300
_LONG_LINE = 10_000
# rclone's exit status for a folder that does not exist.
_NO_FOLDER = 3
_OWNERS = {"cluster": ["rayclusters"], "service": ["rayservices"], "job": ["rayjobs", "raycronjobs"]}


def pod_log(api: Api, name: str, container: str) -> str:
    return api.call("GET", api.path("pods", f"{name}/log"), container=container).decode(errors="replace")


def changed_secrets(api: Api, ray_object: Json, since: str) -> str | None:
    """For a log that outlived its pods, which started at that time or later. Their values went with them."""
    containers = [template["spec"]["containers"][0] for template in _templates(ray_object)]
    reason = api.secrets.doubt(containers, since)
    return reason and f"{reason}, and the pods that wrote the log may have had another value"


def _templates(value: object) -> Iterator[Json]:
    """The pod templates of the Ray groups in a RayCluster, a RayJob or a RayService."""
    if isinstance(value, dict) and "headGroupSpec" in value:
        groups = [value["headGroupSpec"], *(value.get("workerGroupSpecs") or ())]
        yield from (group["template"] for group in groups)
    elif isinstance(value, dict):
        for item in value.values():
            yield from _templates(item)


def listed_files(output: str) -> list[str] | None:
    """The paths that the reader has printed, or None if it has not printed them all yet."""
    if "]" not in (lines := output.splitlines()):
        return None
    return sorted(json.loads(line.rstrip(","))["Path"] for line in lines if line.startswith('{"Path"'))


def download(url: str, files: list[str], tail: int | None = None) -> str:
    """Joins the files that the reader serves. If there are several, each comes after its name."""
    end = {} if tail is None else {"Range": f"bytes=-{(tail + 100) * _LONG_LINE}"}
    with requests.Session() as session:
        session.trust_env = False
        # The server starts only after the list is printed.
        session.mount(url, HTTPAdapter(max_retries=Retry(total=8, backoff_factor=0.2)))
        texts = []
        for file in files:
            try:
                answer = session.get(f"{url}/{quote(file)}", headers=end, timeout=_READER_SECONDS)
                answer.raise_for_status()
            except requests.RequestException as error:
                seen = f"{file}: {type(error).__name__}"
                fix = "Check `rayform:logs`, and that you may use pods/portforward."
                raise failure("The logs cannot be read.", seen, fix) from None
            text = answer.content.decode(errors="replace")
            texts.append(f"==> {file} <==\n" + text.removesuffix("\n") + "\n" if len(files) > 1 else text)
    return "".join(texts)


def _await_files(api: Api, name: str) -> list[str]:
    diagnosis = Diagnosis(api)
    for _ in poll(0.5, timeout=_READER_SECONDS):
        pod = api.require("pods", name)
        if pod["status"]["phase"] == "Running":
            if (files := listed_files(pod_log(api, name, shipper.CONTAINER))) is not None:
                return files
        elif pod["status"]["phase"] in ("Succeeded", "Failed"):
            statuses = pod["status"].get("containerStatuses", ())
            if any(dig(each, "state", "terminated", "exitCode") == _NO_FOLDER for each in statuses):
                return []
            seen = api.log_tail(pod, shipper.CONTAINER)
            raise failure("The logs cannot be read.", seen, "Check `rayform:logs`.")
        elif problem := diagnosis.of_pod("reader", pod, room_is_coming=False):
            raise failure("The pod that reads the logs does not start.", problem.cause, problem.fix)
    raise RayformError(f"The pod that reads the logs has not listed them in {_READER_SECONDS} s.")


def shipped(api: Api, cluster: ClusterPlan, folder: str, files: str, tail: int | None = None) -> str:
    """Returns these files of the cluster's archive. A pod reads them, as only pods may have access."""
    if not cluster.logs:
        return ""
    head = manifests.ray_cluster(cluster, api.namespace)["spec"]["headGroupSpec"]["template"]["spec"]
    api.hide_secrets(manifests.ray_cluster(cluster, api.namespace))
    name = f"rayform-logs-{secrets.token_hex(4)}"
    try:
        api.create(api.path("pods"), shipper.reader(cluster, cluster.logs, head, name, folder, files))
        found = _await_files(api, name)
        with tunnel(partial(api.dial, name, shipper.READER_PORT)) as port:
            return download(f"http://127.0.0.1:{port}", found, tail)
    finally:
        api.discard_pod(name)


def write_pod_log(
    access: KubernetesAccess, cluster: ClusterPlan, name: str, files: str | None, write: Write
) -> bool:
    """`name` is a pod's or a group's. Without `files`, a pod that exists gives its container's own output."""
    api = access.api
    for pod in () if files else access.all_pods():
        metadata = pod["metadata"]
        if name in (metadata["name"], manifests.group_name(metadata["labels"]["ray.io/group"])):
            api.hide_secrets(pod["spec"])
            note_gap(api.secrets.hide_in_use([pod]))
            write(pod_log(api, metadata["name"], pod["spec"]["containers"][0]["name"]))
            return True
    # A pod's name starts with that of its RayCluster, which KubeRay may shorten.
    if name.startswith(f"{cluster.name}-"[:25]) and (
        text := shipped(api, cluster, f"nodes/{name}", files or "raylet.out")
    ):
        owner = next(filter(None, (api.get(kind, cluster.name) for kind in _OWNERS[cluster.owner])), None)
        since = dig(owner, "metadata", "creationTimestamp") or ""
        note_gap(changed_secrets(api, owner or manifests.ray_cluster(cluster, api.namespace), since))
        write(text)
        return True
    return False
