"""The Kubernetes objects of a cluster, less its Secrets."""

import hashlib
import json
import shlex

from rayform import spec
from rayform.plan.merge import merge
from rayform.plan.model import ClusterPlan, GroupPlan
from rayform.plan.pods import Json, compact, literal, pod_template
from rayform.spec.values import quantity

REVISION_ANNOTATION = "rayform.io/revision"
# KubeRay's name for the head's group, in the label `ray.io/group`.
HEAD_GROUP = "headgroup"
# What a group's pods do not depend on.
_SCALING = ("replicas", "minReplicas", "maxReplicas", "scaleStrategy", "idleTimeoutSeconds", "priority")
# Fields of the cluster that the operator builds into the head's pod.
_HEAD_INPUTS = ("authOptions", "rayVersion", "enableInTreeAutoscaling", "autoscalerOptions")
_HEAD_INPUTS_BY_OVERRIDE = ("gcsFaultToleranceOptions", "historyServerOptions", "tlsOptions")


def token_secret_name(cluster: ClusterPlan) -> str:
    return f"{cluster.name}-token"


def service_name(cluster: ClusterPlan, port: str) -> str:
    return f"{cluster.name}-{port}"


def metadata(name: str, namespace: str) -> Json:
    return {"name": name, "namespace": namespace, "labels": {"app.kubernetes.io/managed-by": "rayform"}}


def namespace_object(namespace: str) -> Json:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}


def unstamped_ray_cluster(cluster: ClusterPlan, namespace: str) -> Json:
    workers = [
        {
            "groupName": group.name,
            "replicas": group.replicas.min,
            "minReplicas": group.replicas.min,
            "maxReplicas": group.replicas.max,
            **_group(cluster, group),
        }
        for group in cluster.workers
    ]
    body = compact(
        rayVersion=cluster.ray_version,
        authOptions={"mode": "token", "secretName": token_secret_name(cluster)} if cluster.auth else None,
        enableInTreeAutoscaling=cluster.autoscaled or None,
        headGroupSpec=_group(cluster, cluster.head),
        workerGroupSpecs=workers,
    )
    base = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": metadata(cluster.name, namespace)}
    whole = {key: value for key, value in cluster.spec.overrides.items() if key in ("metadata", "spec")}
    fields = {key: value for key, value in cluster.spec.overrides.items() if key not in whole}
    merged: Json = merge(merge({**base, "spec": body}, whole), {"spec": fields})
    return merged


def ray_cluster(cluster: ClusterPlan, namespace: str) -> Json:
    """The RayCluster, with each pod template stamped by a hash of all that its pods are made from."""
    manifest = unstamped_ray_cluster(cluster, namespace)
    body = manifest["spec"]
    # Workers cannot outlive their head, so its revision is part of theirs.
    seed = _hash({key: body[key] for key in (*_HEAD_INPUTS, *_HEAD_INPUTS_BY_OVERRIDE) if key in body})
    for name, group in groups_of(manifest).items():
        revision = _hash([seed, {key: value for key, value in group.items() if key not in _SCALING}])
        seed = revision if name == HEAD_GROUP else seed
        group["template"] = merge(
            group["template"], {"metadata": {"annotations": {REVISION_ANNOTATION: revision}}}
        )
    return manifest


def groups_of(manifest: Json) -> dict[str, Json]:
    """A RayCluster's groups by KubeRay's names, the head first."""
    body = manifest["spec"]
    workers = {group["groupName"]: group for group in body.get("workerGroupSpecs") or []}
    return {HEAD_GROUP: body["headGroupSpec"], **workers}


def revision_of(pod_or_template: Json) -> str | None:
    revision: str | None = pod_or_template.get("metadata", {}).get("annotations", {}).get(REVISION_ANNOTATION)
    return revision


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def _group(cluster: ClusterPlan, group: GroupPlan) -> Json:
    # The operator joins these into a shell command as they are.
    params = {option: literal(shlex.quote(value)) for option, value in group.start_params.items()}
    labels = dict(sorted(group.spec.labels.items()))
    return compact(labels=labels, rayStartParams=params, template=pod_template(cluster, group))


def services(cluster: ClusterPlan, namespace: str) -> list[Json]:
    """One Service for each exposed port. The operator never updates the one that it makes for the head."""
    return [
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": metadata(service_name(cluster, key), namespace)
            | compact(annotations=exposure.annotations),
            "spec": {
                "type": exposure.service_type,
                "selector": {"ray.io/cluster": cluster.name, "ray.io/node-type": "head"},
                "ports": [
                    compact(
                        name=key,
                        port=exposure.port or cluster.head.ports[key],
                        targetPort=cluster.head.ports[key],
                        nodePort=exposure.node_port,
                    )
                ],
            },
        }
        for key, exposure in sorted(cluster.spec.expose.items())
    ]


def created_claims(cluster: ClusterPlan) -> dict[str, spec.NewClaim]:
    return {m.claim: m.create for _, m in sorted(cluster.spec.mounts.items()) if m.claim and m.create}


def claim(name: str, new: spec.NewClaim, namespace: str) -> Json:
    body = compact(
        accessModes=[new.access_mode],
        storageClassName=new.storage_class,
        resources={"requests": {"storage": quantity(new.size)}},
    )
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": metadata(name, namespace),
        "spec": body,
    }


def cluster_objects(cluster: ClusterPlan, namespace: str) -> list[Json]:
    claims = [claim(name, new, namespace) for name, new in created_claims(cluster).items()]
    return [*claims, ray_cluster(cluster, namespace), *services(cluster, namespace)]
