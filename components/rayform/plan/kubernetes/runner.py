"""Renders the pods that run rayform's runner beside a cluster, and what those may do."""

from collections.abc import Sequence

from rayform.plan.kubernetes import code, manifests, pods, security
from rayform.plan.kubernetes.objects import CLUSTER_LABEL, from_secret, literal, manifest, sized, variable
from rayform.plan.merge import merge
from rayform.plan.model import ClusterPlan
from rayform.plan.pools.capacity import ON_KARPENTER, UNDISRUPTED
from rayform.plan.teams.share import quota_toleration
from rayform.spec.values import MI
from rayform.support.bundle import runner_files
from rayform.support.nested import Json, compact
from rayform.support.text import script as source

_RBAC = "rbac.authorization.k8s.io"
CONTAINER = "ray-job-submitter"
RECEIVER_PORT = 8080


def account_of(owner: str) -> str:
    return f"{owner}.runner"


def may(verbs: str, *resources: str, names: Sequence[str] = ()) -> Json:
    group = "ray.io" if resources[0].startswith("ray") else ""
    return compact(
        apiGroups=[group], resources=list(resources), verbs=verbs.split(), resourceNames=list(names)
    )


def script(owner: str, namespace: str, with_payload: bool = True) -> Json:
    return manifest("v1", "ConfigMap", f"{owner}-submit", namespace, data=runner_files(with_payload))


def rights(owner: str, namespace: str, rules: list[Json]) -> list[Json]:
    """Only the runner's own pod has this account. The user's code runs in Ray's pods."""
    name = account_of(owner)
    role, subjects = (
        {"apiGroup": _RBAC, "kind": "Role", "name": name},
        [{"kind": "ServiceAccount", "name": name}],
    )
    return [
        manifest("v1", "ServiceAccount", name, namespace),
        manifest(f"{_RBAC}/v1", "Role", name, namespace, rules=rules),
        manifest(f"{_RBAC}/v1", "RoleBinding", name, namespace, roleRef=role, subjects=subjects),
    ]


def pod(owner: str, cluster: ClusterPlan, files: Json, env: list[Json], *arguments: str) -> Json:
    """A pod template that runs the runner from the volume `files`."""
    head, labels = cluster.head, {CLUSTER_LABEL: cluster.name}
    container = compact(
        name=CONTAINER,
        image=head.image,
        command=["bash", "-c", literal(f'exec python {code.FOLDER}/submit.py "$@"'), "runner", *arguments],
        env=env,
        resources={"requests": {"cpu": "100m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
        volumeMounts=[code.MOUNT],
    )
    # It prefers the head's node, which has the image already.
    beside_head = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": labels | {"ray.io/node-type": "head"}},
    }
    preferred = [{"weight": 100, "podAffinityTerm": beside_head}]
    body = compact(
        restartPolicy="Never",
        serviceAccountName=account_of(owner),
        automountServiceAccountToken=True,
        containers=[container],
        volumes=[files],
        affinity={"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}},
        tolerations=pods.tolerations(head) + ([quota_toleration(None)] if cluster.queueing else []),
        imagePullSecrets=[{"name": name} for name in cluster.spec.pull_secrets],
        securityContext=compact(runAsUser=pods.identity(cluster, head).get("runAsUser")),
    )
    template = {"metadata": {"labels": labels}, "spec": security.restrict(body) if head.restricted else body}
    return merge(merge(template, UNDISRUPTED), ON_KARPENTER if cluster.is_on_karpenter else {})


def receiver_of(cluster: ClusterPlan, archive: bytes) -> Json | None:
    """The spec of a pod that writes the archive to the cluster's mount, as the head's user."""
    if not (path := code.path_on_mount(cluster, archive)):
        return None
    head = manifests.ray_cluster(cluster, "")["spec"]["headGroupSpec"]["template"]["spec"]
    ray = head["containers"][0]
    (mount,) = (each for each in ray["volumeMounts"] if each["mountPath"] == code.shared_mount(cluster))
    command = ["python", "-c", source("receive_code.py"), str(RECEIVER_PORT), path, str(len(archive))]
    container = compact(
        name="receiver",
        image=ray["image"],
        command=list(map(literal, command)),
        resources=sized(0.2, 256 * MI),
        securityContext=ray.get("securityContext"),
        volumeMounts=[mount],
    )
    kept = ("serviceAccountName", "imagePullSecrets", "tolerations", "securityContext", "nodeSelector")
    return {key: head[key] for key in kept if key in head} | {
        "containers": [container],
        "volumes": [volume for volume in head["volumes"] if volume["name"] == mount["name"]],
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "activeDeadlineSeconds": 3600,
    }


def cron_job(name: str, namespace: str, template: Json, schedule: str, time_zone: str = "UTC") -> Json:
    """A time that was missed by more than two minutes is left out."""
    job = {"spec": {"template": template, "backoffLimit": 2, "activeDeadlineSeconds": 1800}}
    body: Json = {
        "schedule": schedule,
        "timeZone": time_zone,
        "jobTemplate": job,
        "concurrencyPolicy": "Forbid",
    }
    body |= {"startingDeadlineSeconds": 120, "successfulJobsHistoryLimit": 1, "failedJobsHistoryLimit": 1}
    return manifest("batch/v1", "CronJob", name, namespace, spec=body)


def watcher_name(cluster: str) -> str:
    """A CronJob's name has at most 52 characters."""
    return f"{cluster[:47]}.idle"


def idle_watch(cluster: ClusterPlan, namespace: str, node_groups: str = "{}") -> list[Json]:
    """What suspends the cluster, with the script first and the CronJob last.

    `node_groups` lists those to empty, as JSON, by their EKS cluster.
    """
    if not (after := cluster.spec.suspend_after) or cluster.spec.suspend:
        return []
    name, kind = cluster.name, "rayservices" if cluster.service else "rayclusters"
    env = [variable("RAY_DASHBOARD_ADDRESS", f"{name}-head-svc:{cluster.head.ports['dashboard']}")]
    if cluster.auth:
        env.append(from_secret("RAY_AUTH_TOKEN", security.credential_name(cluster, "token"), "auth_token"))
    files = script(name, namespace, with_payload=False)
    template = pod(
        name, cluster, code.volume([files]), env, "idle", f"{kind}/{name}", f"{after:.0f}", node_groups
    )
    minutes = next((each for each in (15, 5) if after >= each * 60 * 12), 1)
    return [
        files,
        *rights(name, namespace, [may("get patch", kind, names=[name]), may("list", "rayjobs")]),
        cron_job(watcher_name(name), namespace, template, f"*/{minutes} * * * *"),
    ]
