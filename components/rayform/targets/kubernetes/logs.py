"""Reads the log of a pod, or what its sidecar has shipped."""

import secrets

from rayform.findings import RayformError, failure
from rayform.plan import ClusterPlan
from rayform.plan.kubernetes import manifests, shipper
from rayform.polling import poll
from rayform.targets.common.runs import Write
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.api import Api
from rayform.targets.kubernetes.diagnosis import Diagnosis

_READER_SECONDS = 300
# rclone's exit status for a folder that does not exist.
_NO_FOLDER = 3


def pod_log(api: Api, name: str, container: str) -> str:
    return api.call("GET", api.path("pods", f"{name}/log"), container=container).decode(errors="replace")


def shipped(api: Api, cluster: ClusterPlan, folder: str, files: str) -> str:
    """Returns these files of the cluster's archive. A pod reads them, as only pods may have access."""
    if not cluster.logs:
        return ""
    head = manifests.ray_cluster(cluster, api.namespace)["spec"]["headGroupSpec"]["template"]["spec"]
    api.hide_secrets(manifests.ray_cluster(cluster, api.namespace))
    name, diagnosis = f"rayform-logs-{secrets.token_hex(4)}", Diagnosis(api)
    api.call("POST", api.path("pods"), shipper.reader(cluster, cluster.logs, head, name, folder, files))
    try:
        for _ in poll(0.5, timeout=_READER_SECONDS):
            pod = api.require("pods", name)
            if pod["status"]["phase"] in ("Succeeded", "Failed"):
                break
            if problem := diagnosis.of_pod("reader", pod, room_is_coming=False):
                raise failure("The pod that reads the logs does not start.", problem.cause, problem.fix)
        else:
            raise RayformError(f"The pod that reads the logs has not ended in {_READER_SECONDS} s.")
        if pod["status"]["phase"] == "Succeeded":
            return pod_log(api, name, shipper.CONTAINER)
        if any(
            each["state"]["terminated"]["exitCode"] == _NO_FOLDER
            for each in pod["status"].get("containerStatuses", ())
        ):
            return ""
        raise failure(
            "The logs cannot be read.", api.log_tail(pod, shipper.CONTAINER), "Check `rayform:logs`."
        )
    finally:
        api.delete("pods", name, gracePeriodSeconds=0)


def write_pod_log(
    access: KubernetesAccess, cluster: ClusterPlan, name: str, files: str | None, write: Write
) -> bool:
    """`name` is a pod's or a group's. Without `files`, a pod that exists gives its container's own output."""
    for pod in () if files else access.all_pods():
        metadata = pod["metadata"]
        if name in (metadata["name"], manifests.group_name(metadata["labels"]["ray.io/group"])):
            access.api.hide_secrets(pod["spec"])
            write(pod_log(access.api, metadata["name"], pod["spec"]["containers"][0]["name"]))
            return True
    # A pod's name starts with that of its RayCluster, which KubeRay may shorten.
    if name.startswith(f"{cluster.name}-"[:25]) and (
        text := shipped(access.api, cluster, f"nodes/{name}", files or "raylet.out")
    ):
        write(text)
        return True
    return False
