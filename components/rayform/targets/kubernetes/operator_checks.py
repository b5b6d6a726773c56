"""Checks that the installed operator can run a service or job, which would otherwise wait in silence."""

from rayform.findings import RayformError
from rayform.support.nested import Json
from rayform.targets.kubernetes.api import Api, Refused

_OPERATOR = "app.kubernetes.io/name=kuberay-operator"


def _operators(api: Api) -> list[Json]:
    try:
        return api.items("/apis/apps/v1/deployments", labelSelector=_OPERATOR)
    except Refused:  # A user may see only their own namespace.
        return []


def require_operator(api: Api, namespace: str | None) -> None:
    """`namespace` is where the NetworkPolicy admits the operator from, if there is a policy."""
    found = _operators(api)
    places = sorted({deployment["metadata"]["namespace"] for deployment in found})
    if places and namespace and namespace not in places:
        raise RayformError(
            f"The KubeRay operator runs in namespace {places[0]}, and the NetworkPolicy admits it from "
            f"{namespace}.\nSet the target's `operator.namespace` to {places[0]}."
        )


def operator_trouble(api: Api) -> str | None:
    found = _operators(api)
    if any(deployment["status"].get("readyReplicas") for deployment in found):
        return None
    # An operator that was installed in another way may not have that label.
    return "the KubeRay operator is down, so no pod is replaced and no run starts" if found else None


def _kueue(api: Api) -> str:
    group = api.read("/apis/kueue.x-k8s.io")["preferredVersion"]["groupVersion"]
    return f"/apis/{group}/namespaces/{api.namespace}"


def deactivate_workloads(api: Api, job: Json) -> None:
    """Kueue resumes a suspended job that it has admitted, unless the job's Workload is inactive."""
    workloads = f"{_kueue(api)}/workloads"
    for each in api.items(workloads, labelSelector=f"kueue.x-k8s.io/job-uid={job['metadata']['uid']}"):
        api.call(
            "PATCH",
            f"{workloads}/{each['metadata']['name']}",
            {"spec": {"active": False}},
            "merge-patch+json",
        )


def require_queue(api: Api, queue: str) -> None:
    """Checks that the LocalQueue exists. Without Kueue the job would ignore its label and start at once."""
    try:
        api.read(f"{_kueue(api)}/localqueues/{queue}")
    except Refused as error:
        if error.status == 404:
            raise RayformError(
                f"Namespace {api.namespace} has no Kueue LocalQueue {queue}.\n"
                "Install Kueue and create the queue, or remove `queue`."
            ) from None
