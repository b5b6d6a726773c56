"""The `RayJob` component, which declares a RayCronJob if the job has a schedule."""

from functools import partial
from typing import Any, cast

import pulumi
from pulumi import Input, Output, ResourceOptions, dynamic

from rayform import spec
from rayform.dynamic import Step, encode
from rayform.findings import RayformError
from rayform.inputs.arguments import deferred_arguments
from rayform.inputs.deferred import DeferredPlan, known
from rayform.inputs.validation import Block
from rayform.nested import Json, dig
from rayform.plan import JobPlan
from rayform.plan.job import revision
from rayform.plan.kubernetes import monitoring, workloads
from rayform.plan.kubernetes.manifests import REVISION_ANNOTATION
from rayform.plan.teams.share import QUEUE_LABEL
from rayform.targets.common.deployed import DeployedJob
from rayform.targets.common.mocks import is_mocked
from rayform.targets.kubernetes import base, objects
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.cluster import RayCluster
from rayform.targets.kubernetes.connection import kube_connection
from rayform.targets.kubernetes.operator_checks import require_queue
from rayform.targets.kubernetes.run import RunProvider, ScheduleProvider
from rayform.targets.kubernetes.scripts import declare_script

_REVISION_PATH = f'metadata.annotations["{REVISION_ANNOTATION}"]'


class _Run(Step, module="rayform", name="Run"):
    status: Output[str]


class _Schedule(dynamic.Resource, module="rayform", name="Schedule"):
    pass


class RayJob(DeployedJob):
    """Runs a job once, and again whenever its block or its folder changes.

    It runs `on` a `RayCluster` of the same namespace, or else on the cluster that `job.cluster` describes.
    The other arguments are those of `RayCluster`; `rollout_timeout` is how long the job may take to start.
    """

    def __init__(
        self,
        name: str,
        job: spec.Job | Block | JobPlan,
        *,
        namespace: Input[str],
        on: RayCluster | None = None,
        pools: base.Pools | None = None,
        kubeconfig: Input[str] | None = None,
        context: Input[str] | None = None,
        operator_namespace: str = base.OPERATOR_NAMESPACE,
        rollout_timeout: float = base.TIMEOUT,
        nodes_boot: bool = False,
        opts: ResourceOptions | None = None,
    ) -> None:
        def planned(block: Any) -> JobPlan:
            if isinstance(block, JobPlan):
                return block
            if on is None:
                return base.validated_plan(pools, jobs={name: block}).jobs[0]
            capacities = {str(group.spec.pool): group.capacity for group in on.plan.groups if group.capacity}
            both = base.validated_plan(
                capacities, jobs={name: block["job"]}, clusters={on.plan.name: block["on"]}
            )
            return both.jobs[0]

        # The submitter runs the cluster's image, so the job waits for that block's Outputs too.
        blocks = {"job": job, "on": on.block} if on and not isinstance(job, JobPlan) else job
        deferred = DeferredPlan(blocks, planned)
        opts = ResourceOptions.merge(opts, ResourceOptions(depends_on=[on] if on else []))
        super().__init__(
            "rayform:index:RayJob", name, deferred_arguments(deferred, lambda real: real.spec), opts
        )
        job = deferred.draft
        plan, where = job.cluster, cast(str, namespace)
        access = base.access_to(plan, namespace, kube_connection(self, kubeconfig, context), nodes_boot)
        idle = base.once_cleared(self, blocks, deferred, access)
        (script, *code), child = (
            workloads.job_code(job, where),
            ResourceOptions(parent=self, depends_on=idle).merge(base.UNPROTECTED),
        )
        needs = [
            declare_script(name, script, None if isinstance(blocks, JobPlan) else access, child),
            *objects.declare_all(name, code, child),
        ]
        objects.declare_all(name, deferred(lambda real: monitoring.job_monitors(real, where)), child)
        if job.owns:
            needs += base.SupportingResources(
                self, name, deferred, namespace, operator_namespace, access, idle
            ).resources
        if job.spec.schedule:
            ticks = {"access": access.apply(encode), "name": job.name}
            ticks["schedule"] = deferred(
                lambda real: encode(workloads.schedule_of(workloads.ray_job(real, "")))
            )
            needs.append(_Schedule(ScheduleProvider(), name, ticks, child))
        own = ResourceOptions(
            parent=self,
            depends_on=Output.unsecret(access.apply(partial(_admitted, job.spec.queue, needs))),
            # KubeRay ignores every edit to a RayJob, so a changed one is replaced.
            replace_on_changes=None if job.spec.schedule else [_REVISION_PATH],
            delete_before_replace=True,
            ignore_changes=["spec"] if _is_admitted(job, access) else None,
        )
        manifest = deferred(lambda real: workloads.ray_job(real, where))
        ray_job = base.ray_object(name, manifest, plan, access, own)
        is_queued = QUEUE_LABEL in manifest["metadata"]["labels"]
        props = {
            "access": access.apply(encode),
            "name": job.name,
            "revision": deferred(revision),
            "until": "scheduled" if job.spec.schedule else "succeeded" if job.spec.wait else "started",
            "operatorNamespace": operator_namespace if plan.spec.network_policy else None,
            "timeout": rollout_timeout,
            "spec": Output.from_input(manifest["spec"]).apply(encode) if is_queued else None,
            "status": None,
        }
        after = ResourceOptions(parent=self, depends_on=[ray_job])
        self.status = Output.unsecret(_Run(RunProvider(), name, props, after).status)
        where_runs = {"kind": "kubernetes", "name": job.name, "scheduled": bool(job.spec.schedule)}
        self.record(job.name, where_runs | {"access": access})


def _is_admitted(job: JobPlan, access: Output[Json]) -> bool:
    """Whether Kueue has admitted this very job, and so would restart it if its spec changed."""
    if not (job.cluster.queueing and job.cluster.queueing.as_whole) or is_mocked():
        return False
    try:
        live = (stored := known(access)) and KubernetesAccess.model_validate(stored).api.get(
            "rayjobs", job.name
        )
    except RayformError as error:
        raise pulumi.RunError(
            f"rayform cannot tell whether this update would restart a job. {error}"
        ) from None
    is_same = dig(live, "metadata", "annotations", REVISION_ANNOTATION) == revision(job)
    return is_same and not dig(live, "spec", "suspend")


def _admitted(
    queue: str | None, needs: list[pulumi.Resource], stored: dict[str, Any]
) -> list[pulumi.Resource]:
    try:
        if queue and not is_mocked():
            require_queue(KubernetesAccess.model_validate(stored).api, queue)
    except RayformError as error:
        raise pulumi.RunError(str(error)) from None
    return needs
