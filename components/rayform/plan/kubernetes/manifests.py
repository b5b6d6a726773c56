"""Renders the Kubernetes objects of a cluster, except its Secrets."""

import shlex

from rayform.plan.kubernetes import (
    accounts,
    fault_tolerance,
    host_network,
    monitoring,
    objects,
    probes,
    rdma,
    security,
)
from rayform.plan.kubernetes.load_balancers import service_annotations
from rayform.plan.kubernetes.objects import CLUSTER_LABEL, literal, manifest, variable
from rayform.plan.kubernetes.pods import pod_template
from rayform.plan.merge import merge
from rayform.plan.model import ClusterPlan, GroupPlan
from rayform.plan.node_start import PROFILING
from rayform.spec import HEAD, Workers
from rayform.spec.network import ExposedPort
from rayform.support.nested import Json, compact, dig
from rayform.support.text import digest

REVISION_ANNOTATION = "rayform.io/revision"
# KubeRay's name for the head's group, in the label `ray.io/group`.
HEAD_GROUP = "headgroup"
# No pod depends on these fields. The operator and the autoscaler read them as they change.
_COUNTS = ("replicas", "minReplicas", "maxReplicas")
_SCALING = (*_COUNTS, "scaleStrategy", "priority", "idleTimeoutSeconds", "upscalingMode")
# Fields of the cluster that the operator builds into the head's pod.
_HEAD_INPUTS = (
    "authOptions",
    "rayVersion",
    "enableInTreeAutoscaling",
    "autoscalerOptions",
    "gcsFaultToleranceOptions",
    "historyServerOptions",
    "tlsOptions",
)
# Annotations of the cluster that do the same.
_HEAD_ANNOTATIONS = (
    "ray.io/overwrite-container-cmd",
    "ray.io/ft-enabled",
    "ray.io/external-storage-namespace",
)


def namespace_object(namespace: str) -> Json:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}


def with_overrides(base: Json, overrides: Json) -> Json:
    whole = {key: value for key, value in overrides.items() if key in ("metadata", "spec")}
    fields = {key: value for key, value in overrides.items() if key not in whole}
    return merge(merge(base, whole), {"spec": fields})


def unstamped_ray_cluster(cluster: ClusterPlan, namespace: str) -> Json:
    workers = [
        compact(
            groupName=group.name,
            replicas=group.replicas.min,
            minReplicas=group.replicas.min,
            maxReplicas=group.replicas.max,
            idleTimeoutSeconds=_seconds(group.spec.idle_timeout),
            **_group(cluster, group),
        )
        for group in cluster.workers
        if isinstance(group.spec, Workers)
    ]
    token = {"mode": "token", "secretName": security.credential_name(cluster, "token")}
    body = compact(
        rayVersion=cluster.ray_version,
        # KubeRay resumes a RayCluster only on an explicit false.
        suspend=cluster.spec.suspend if cluster.owner == "cluster" else cluster.spec.suspend or None,
        authOptions=token if cluster.auth else None,
        enableInTreeAutoscaling=cluster.autoscaled or None,
        autoscalerOptions=_autoscaler(cluster) if cluster.autoscaled else None,
        gcsFaultToleranceOptions=fault_tolerance.options(cluster),
        headGroupSpec=_group(cluster, cluster.head),
        workerGroupSpecs=workers,
    )
    base = manifest("ray.io/v1", "RayCluster", cluster.name, namespace, spec=body)
    return with_overrides(base, cluster.spec.overrides)


def _seconds(duration: float | None) -> int | None:
    return None if duration is None else round(duration)


def _autoscaler(cluster: ClusterPlan) -> Json:
    wanted = cluster.spec.autoscaling
    return compact(
        idleTimeoutSeconds=_seconds(wanted.idle_timeout),
        upscalingMode="Conservative" if wanted.upscaling == "conservative" else None,
        securityContext=security.RESTRICTED_CONTAINER if cluster.head.restricted else None,
        **security.tls_container(cluster),
    )


def ray_cluster(cluster: ClusterPlan, namespace: str) -> Json:
    """The RayCluster, with each pod template stamped by a hash of all that its pods are made from."""
    stamped = unstamped_ray_cluster(cluster, namespace)
    inputs = {key: stamped["spec"][key] for key in _HEAD_INPUTS if key in stamped["spec"]}
    if isinstance(options := inputs.pop("autoscalerOptions", None), dict):
        inputs |= compact(autoscalerOptions={k: value for k, value in options.items() if k not in _SCALING})
    inputs |= compact(**{key: dig(stamped, "metadata", "annotations", key) for key in _HEAD_ANNOTATIONS})
    # The head does not outlive a restart of the Valkey that holds its state.
    inputs |= compact(store=fault_tolerance.revision(cluster))
    # Workers cannot outlive their head, so its revision is part of theirs.
    seed = digest(inputs | compact(adopt=cluster.spec.adopt or None))
    for name, group in groups_of(stamped).items():
        revision = digest([seed, {key: value for key, value in group.items() if key not in _SCALING}])
        seed = revision if name == HEAD_GROUP else seed
        stamp = {"metadata": {"annotations": {REVISION_ANNOTATION: revision}}}
        group["template"] = merge(group["template"], stamp)
    if not cluster.service:  # KubeRay would answer any change to a service's pods with a new cluster.
        _add_what_can_wait(cluster, stamped)
    return stamped


def _add_what_can_wait(cluster: ClusterPlan, stamped: Json) -> None:
    """Adds what is no reason to restart a pod, and so stays out of the stamp."""
    for name, group in groups_of(stamped).items():
        ray = group["template"]["spec"]["containers"][0]
        ray |= probes.quick_to_ready(stamped["spec"], group, name == HEAD_GROUP)
        env = ray.get("env", ())
        if name == HEAD_GROUP and cluster.auth and all(each.get("name") != PROFILING for each in env):
            ray["env"] = [*env, variable(PROFILING, "1")]


def groups_of(ray_cluster: Json) -> dict[str, Json]:
    """A RayCluster's groups by KubeRay's names, the head first."""
    body = ray_cluster["spec"]
    workers = {group["groupName"]: group for group in body.get("workerGroupSpecs") or []}
    return {HEAD_GROUP: body["headGroupSpec"], **workers}


def group_name(key: str) -> str:
    """The stack file's name for a group of KubeRay's."""
    return HEAD if key == HEAD_GROUP else key


def revision_of(pod_or_template: Json) -> str | None:
    return dig(pod_or_template, "metadata", "annotations", REVISION_ANNOTATION) or None


def _group(cluster: ClusterPlan, group: GroupPlan) -> Json:
    # The operator joins these into a shell command as they are.
    params = {option: literal(shlex.quote(value)) for option, value in group.start_params.items()}
    params = host_network.start_params(group.patch) | params
    labels = dict(sorted((group.devices.labels | group.spec.labels).items()))
    return compact(labels=labels, rayStartParams=params, template=pod_template(cluster, group))


def exposed(cluster: ClusterPlan, key: str, wanted: ExposedPort) -> Json:
    """Renders the Service of an exposed port, without its name and selector."""
    target = cluster.head.ports[key]
    by_address = wanted.service_type != "ClusterIP" and any(caller.cidr for caller in wanted.callers)
    body = compact(
        type=wanted.service_type,
        # Without this, the NetworkPolicy would see a node's address in place of the caller's.
        externalTrafficPolicy="Local" if by_address else None,
        ports=[compact(name=key, port=wanted.port or target, targetPort=target, nodePort=wanted.node_port)],
    )
    return compact(metadata=compact(annotations=service_annotations(cluster, wanted)), spec=body)


def services(cluster: ClusterPlan, namespace: str) -> list[Json]:
    """One Service for each exposed port. The operator never updates the one that it makes for the head."""
    head = {"selector": {CLUSTER_LABEL: cluster.name, "ray.io/node-type": "head"}}
    return [
        merge(
            manifest("v1", "Service", f"{cluster.name}-{key}", namespace, spec=head),
            exposed(cluster, key, exposure),
        )
        for key, exposure in sorted(cluster.spec.expose.items())
    ]


def claims(cluster: ClusterPlan, namespace: str) -> list[Json]:
    return [
        objects.claim(mount.claim, namespace, new.size, new.storage_class, new.access_mode)
        for _, mount in sorted(cluster.spec.mounts.items())
        if mount.claim and (new := mount.create)
    ]


def claims_of(cluster: ClusterPlan) -> set[str]:
    """Returns the claims that the cluster's pods mount, including through `podTemplate` and `overrides`."""
    groups = groups_of(unstamped_ray_cluster(cluster, "")).values()
    volumes = (volume for group in groups for volume in dig(group, "template", "spec", "volumes") or ())
    return {name for volume in volumes if (name := dig(volume, "persistentVolumeClaim", "claimName"))}


def _stamped_valkey(cluster: ClusterPlan, namespace: str) -> list[Json]:
    stamp = {"metadata": {"annotations": {REVISION_ANNOTATION: fault_tolerance.revision(cluster)}}}
    items = fault_tolerance.valkey(cluster, namespace)
    return [merge(item, stamp) if item["kind"] == "Deployment" else item for item in items]


def supporting_objects(cluster: ClusterPlan, namespace: str, operator_namespace: str) -> list[Json]:
    """Renders the claims, policies, Valkey, Services and monitors that any cluster needs beside it."""
    return [
        *claims(cluster, namespace),
        *accounts.service_accounts(cluster, namespace),
        *rdma.claim_templates(cluster, namespace),
        *security.cluster_policies(cluster, namespace, operator_namespace, monitoring.admission(cluster)),
        *_stamped_valkey(cluster, namespace),
        *services(cluster, namespace),
        *monitoring.monitors(cluster, namespace),
    ]
