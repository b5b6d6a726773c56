"""Renders the Kubernetes objects of a job. `manifests.py` renders what a cluster of its own needs."""

import math
from dataclasses import replace

import yaml

from rayform.plan import job as jobs
from rayform.plan.kubernetes import code, manifests, runner
from rayform.plan.kubernetes.manifests import REVISION_ANNOTATION, with_overrides
from rayform.plan.kubernetes.objects import manifest, variable
from rayform.plan.kubernetes.runner import may
from rayform.plan.merge import merge
from rayform.plan.model import JobPlan
from rayform.plan.teams.share import QUEUE_LABEL
from rayform.runner.record import Order
from rayform.support.nested import Json, compact, dig, maps_in
from rayform.support.text import to_yaml

# The submitter goes on from the run's record, so it may be lost as often as a long run loses machines.
_SUBMITTER_RESTARTS = 20


def _small_code(job: JobPlan, namespace: str) -> list[Json]:
    return [runner.script(job.name, namespace), *code.config_maps(job.name, namespace, [job.archive])]


def supporting_objects(job: JobPlan, namespace: str, is_submitted: bool = False) -> list[Json]:
    """The runner's script comes first."""
    has_many = is_submitted or job.spec.schedule
    rules = [
        may("get patch", "rayjobs", "rayjobs/status", names=[] if job.spec.schedule else [job.name]),
        may("get", "rayclusters"),
        may("list create delete" if job.cluster.has_accelerators or _has_fabric(job) else "list", "pods"),
        *([may("list delete", "rayjobs")] if has_many else []),
    ]
    if job.spec.schedule:
        rules += [may("create", "rayjobs"), may("get", "raycronjobs", names=[job.name])]
    if is_submitted and (parts := code.parts(job.name, job.cluster, job.archive)):
        rules.append(may("delete", "configmaps", names=list(parts)))
    return [*_small_code(job, namespace), *runner.rights(job.name, namespace, rules)]


def _has_fabric(job: JobPlan) -> bool:
    return any(group.runs_all_reduce for group in job.cluster.workers)


def has_runner(job: JobPlan) -> bool:
    """Whether `overrides` leave the submitter's pod and its command in place."""
    ours = {"spec": {"containers": [{"name": runner.CONTAINER, "command": ["ours"]}]}}
    body = with_overrides({"spec": {"submitterPodTemplate": ours}}, job.spec.overrides)["spec"]
    containers = maps_in(dig(body, "submitterPodTemplate", "spec", "containers"))
    is_kept = [each.get("command") for each in containers[:1]] == [["ours"]]
    return is_kept and body.get("submissionMode", "K8sJobMode") == "K8sJobMode"


def ray_job(job: JobPlan, namespace: str, order: Order | None = None) -> Json:
    """Renders a RayJob, or a RayCronJob if the job has a schedule."""
    wanted, order = job.spec, order or jobs.order(job)
    on_mount = code.path_on_mount(job.cluster, job.archive)
    request = order.request | jobs.request(job, on_mount and f"file://{on_mount}")
    environment = request.get("runtime_env")
    body = compact(entrypoint=request["entrypoint"], runtimeEnvYAML=environment and to_yaml(environment))
    base = manifest("ray.io/v1", "RayJob", job.name, namespace)
    if job.owns:
        base = manifests.ray_cluster(job.cluster, namespace) | {"kind": "RayJob"}
        body |= compact(
            shutdownAfterJobFinishes=True,
            backoffLimit=None if has_runner(job) else wanted.retries or None,
            activeDeadlineSeconds=wanted.deadline and math.ceil(wanted.deadline),
            preRunningDeadlineSeconds=job.cluster.queueing and job.cluster.queueing.start_seconds,
            rayClusterSpec=base["spec"],
        )
    else:
        body["clusterSelector"] = {"ray.io/cluster": job.cluster.name}
    queueing = job.cluster.queueing
    marks = {"labels": queueing.labels if queueing and queueing.as_whole else {}}
    marks["labels"] |= compact(**{QUEUE_LABEL: wanted.queue})
    marks["annotations"] = {REVISION_ANNOTATION: jobs.revision(job)}
    base = merge(base, {"metadata": marks})
    if has_runner(job):
        patched = with_overrides(base | {"spec": body}, wanted.overrides)["spec"]
        body["submitterPodTemplate"] = _submitter(job, replace(order, request=request | _request_in(patched)))
        body["submitterConfig"] = {"backoffLimit": _SUBMITTER_RESTARTS}
    whole = with_overrides(base | {"spec": body}, wanted.overrides)
    if not wanted.schedule:
        return whole
    # KubeRay's own clock would overlap runs and replay missed ones, so `clock` starts them from this one.
    cron = {"schedule": wanted.schedule, "suspend": True, "jobTemplate": whole["spec"]}
    return whole | {"kind": "RayCronJob", "spec": cron}


def clock(job: JobPlan, namespace: str) -> list[Json]:
    if not job.spec.schedule:
        return []
    template = runner.pod(job.name, job.cluster, code.volume(_small_code(job, "")[:1]), [], "tick", job.name)
    return [runner.cron_job(job.name, namespace, template, job.spec.schedule, job.spec.time_zone)]


def _request_in(body: Json) -> Json:
    return compact(
        entrypoint=body.get("entrypoint"),
        runtime_env=yaml.safe_load(body.get("runtimeEnvYAML", "")),
        metadata=body.get("metadata"),
        entrypoint_num_cpus=body.get("entrypointNumCpus"),
        entrypoint_num_gpus=body.get("entrypointNumGpus"),
        entrypoint_resources=yaml.safe_load(body.get("entrypointResources", "")),
    )


def _submitter(job: JobPlan, order: Order) -> Json:
    own_name = {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.labels['job-name']"}}
    env = [
        variable("RAYFORM_JOB", order.dump()),
        {"name": "RAYFORM_RAY_JOB", "valueFrom": own_name},
        variable("RAY_AUTH_MODE", job.cluster.head.env["RAY_AUTH_MODE"]),
    ]
    files = code.volume(_small_code(job, ""), code.parts(job.name, job.cluster, job.archive))
    return runner.pod(job.name, job.cluster, files, env)
