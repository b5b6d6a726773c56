"""Makes the RayJob of a submitted run, with all that its submitter needs."""

import contextlib
from dataclasses import replace

from rayform.findings import RayformError
from rayform.plan import JobPlan
from rayform.plan.kubernetes import jobs
from rayform.plan.kubernetes.manifests import REVISION_ANNOTATION
from rayform.runner.kube_api import owned_by
from rayform.runner.kubernetes import SUBMITTED
from rayform.runner.record import Order
from rayform.support.nested import Json, dig
from rayform.targets.common.runs import Rejected
from rayform.targets.kubernetes.api import Api, Refused
from rayform.targets.kubernetes.code import store_large

_PATHS = {
    "ConfigMap": "/api/v1/namespaces/{}/configmaps",
    "ServiceAccount": "/api/v1/namespaces/{}/serviceaccounts",
    "Role": "/apis/rbac.authorization.k8s.io/v1/namespaces/{}/roles",
    "RoleBinding": "/apis/rbac.authorization.k8s.io/v1/namespaces/{}/rolebindings",
    "RayJob": "/apis/ray.io/v1/namespaces/{}/rayjobs",
}


def _create(api: Api, item: Json, owner: Json) -> str:
    """Returns the object's path. An earlier request may have made it already."""
    path, item["metadata"]["ownerReferences"] = _PATHS[item["kind"]].format(api.namespace), owned_by(owner)
    try:
        api.create(path, item)
    except Refused as error:
        if error.status != 409:
            raise
    return f"{path}/{item['metadata']['name']}"


def _as_deployed(api: Api, ray_job: Json, job: JobPlan) -> Json:
    """Fits the RayJob to the cluster that was deployed, from which the stack's files may differ.

    Returns the object that the run is deleted with.
    """
    if job.owns:
        name = job.cluster.name
        declared = (
            dig(api.get("raycronjobs", name), "spec", "jobTemplate") or api.require("rayjobs", name)["spec"]
        )
        if not job.spec.queue:  # Kueue writes its flavor's selectors into a job that it admits.
            ray_job["spec"]["rayClusterSpec"] = declared["rayClusterSpec"]
        owner, cluster = api.require("configmaps", f"{name}-submit"), declared["rayClusterSpec"]
    else:
        cluster = (owner := api.require("rayclusters", job.cluster.name))["spec"]
    if submitter := dig(ray_job, "spec", "submitterPodTemplate", "spec", "containers"):
        submitter[0]["image"] = cluster["headGroupSpec"]["template"]["spec"]["containers"][0]["image"]
    return owner


def submit(api: Api, run: str, job: JobPlan, order: Order) -> None:
    own = replace(job, name=run, spec=job.spec.model_copy(update={"schedule": None}))
    ray_job = jobs.ray_job(own, api.namespace, order)
    ray_job["metadata"] |= {
        "name": run,
        "labels": ray_job["metadata"]["labels"] | {SUBMITTED: job.cluster.name},
    }
    del ray_job["metadata"]["annotations"][REVISION_ANNOTATION]
    try:
        owner = _as_deployed(api, ray_job, job)
        paths = [
            _create(api, item, owner)
            for item in jobs.supporting_objects(own, api.namespace, is_submitted=True)
        ]
        paths += store_large(api, run, job.cluster, job.archive, owned_by(owner))
        created = api.read(_create(api, ray_job, owner))
    except Refused as error:
        if error.status >= 500:
            raise
        raise Rejected(str(error)) from None
    with contextlib.suppress(RayformError):  # They would still go with the cluster.
        for path in paths:
            api.call("PATCH", path, {"metadata": {"ownerReferences": owned_by(created)}}, "merge-patch+json")
