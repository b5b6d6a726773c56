"""The `RayJob` component, which declares a RayCronJob and a CronJob if the job has a schedule."""

from dataclasses import replace
from functools import partial
from typing import Self

import pulumi
from pulumi import Input, Output, ResourceOptions

from rayform import spec
from rayform.args import JobArgs
from rayform.findings import RayformError
from rayform.inputs.outputs import known
from rayform.inputs.validation import without_traceback
from rayform.plan import JobPlan
from rayform.plan.job import revision
from rayform.plan.kubernetes import jobs, monitoring
from rayform.plan.kubernetes.manifests import REVISION_ANNOTATION
from rayform.plan.teams.share import QUEUE_LABEL
from rayform.steps.provider import Step, encode
from rayform.support.nested import Json, dig
from rayform.targets.common.deployed import DeployedCluster, DeployedJob
from rayform.targets.common.observation import observation
from rayform.targets.kubernetes import base, resources
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.alone import Pools, plan_alone
from rayform.targets.kubernetes.cluster import RayCluster
from rayform.targets.kubernetes.code import declare_large
from rayform.targets.kubernetes.host import provider_in
from rayform.targets.kubernetes.operator_checks import require_queue
from rayform.targets.kubernetes.run import RunProvider
from rayform.targets.kubernetes.scripts import declare_script

_REVISION_PATH = f'metadata.annotations["{REVISION_ANNOTATION}"]'


class _Run(Step, module="rayform", name="Run"):
    status: Output[str]


class RayJob(DeployedJob):
    """A job that runs once, and again whenever its block or its folder changes, or else on a schedule."""

    def __init__(
        self,
        name: str,
        job: JobArgs | spec.Job,
        *,
        namespace: Input[str],
        on: DeployedCluster | None = None,
        pools: Pools | None = None,
        kubeconfig: Input[str] | None = None,
        context: Input[str] | None = None,
        operator_namespace: str = base.OPERATOR_NAMESPACE,
        rollout_timeout: float = base.TIMEOUT,
        opts: ResourceOptions | None = None,
    ) -> None:
        """
        :param job: The keys of one job of a stack file.
        :param on: A cluster of the same namespace to run on, whose provider is then the default. Without one,
            `job` must describe its own.
        :param namespace: The Kubernetes namespace, which must exist and which a KubeRay operator must watch.
        :param pools: The pools that groups name: each a `NodePool`, or a description of nodes that exist.
        :param kubeconfig: The path or the text of a kubeconfig. By default it is that of the provider.
        :param context: The kubeconfig's context. By default it is that of the provider.
        :param operator_namespace: The operator's namespace, which the NetworkPolicy admits.
        :param rollout_timeout: How many seconds new pods may take to start.
        """
        place = base.Place(namespace, kubeconfig, context, operator_namespace, rollout_timeout)
        if not isinstance(on, RayCluster | None):
            raise pulumi.RunError(f"RayJob {name} can run only `on` a cluster that is on Kubernetes.")
        if (
            on
            and isinstance(namespace, str)
            and isinstance(theirs := on._place.namespace, str)
            and theirs != namespace
        ):
            raise pulumi.RunError(
                f"RayJob {name} is in namespace {namespace}, and its cluster is in {theirs}."
            )
        if on and not provider_in(opts) and kubeconfig is None and context is None:
            place = replace(place, kubeconfig=on._place.kubeconfig, context=on._place.context)
            provider = provider_in(ResourceOptions(parent=on))
            opts = ResourceOptions.merge(opts, ResourceOptions(providers=[provider] if provider else None))
        opts = ResourceOptions.merge(opts, ResourceOptions(depends_on=[on] if on else []))
        self._declare(name, *plan_alone("jobs", name, job, place, pools, opts, on._plan if on else None))

    def _declare(self, name: str, job: JobPlan, place: base.Place, opts: ResourceOptions) -> Self:
        self._register("RayJob", name, job.spec, opts)
        access = place.access(self, job.cluster)
        needs = self._support(name, job, place, access)
        own = ResourceOptions(
            parent=self,
            depends_on=Output.unsecret(
                access.apply(partial(_require_queue, job.spec.queue)).apply(lambda _: needs)
            ),
            # KubeRay ignores every edit to a RayJob, so a changed one is replaced.
            replace_on_changes=None if job.spec.schedule else [_REVISION_PATH],
            delete_before_replace=True,
            ignore_changes=["spec"] if _is_admitted(job, access) else None,
        )
        manifest = jobs.ray_job(job, place.where)
        ray_job = base.ray_object(name, manifest, job.cluster, access, own)
        is_queued = QUEUE_LABEL in manifest["metadata"]["labels"]
        props = {
            "access": access.apply(encode),
            "name": job.name,
            "revision": revision(job),
            "until": "scheduled" if job.spec.schedule else "succeeded" if job.spec.wait else "started",
            "operatorNamespace": place.operator_namespace if job.cluster.spec.network_policy else None,
            "timeout": place.timeout,
            "spec": Output.from_input(manifest["spec"]).apply(encode) if is_queued else None,
            "status": None,
        }
        after = ResourceOptions(parent=self, depends_on=[ray_job])
        resources.declare_all(name, jobs.clock(job, place.where), after.merge(base.UNPROTECTED))
        self.status = Output.unsecret(_Run(RunProvider(), name, props, after).status)
        where_runs = {"kind": "kubernetes", "name": job.name, "scheduled": bool(job.spec.schedule)}
        self.record(job.name, where_runs | {"access": access})
        return self

    def _support(
        self, name: str, job: JobPlan, place: base.Place, access: Output[Json]
    ) -> list[pulumi.Resource]:
        """Declares what the job needs before it starts."""
        cleared, (script, *code) = place.once_cleared(self, access), jobs.supporting_objects(job, place.where)
        child = cleared.merge(base.UNPROTECTED)
        needs = [
            declare_script(name, script, access if place.guard else None, child),
            *resources.declare_all(name, code, child),
        ]
        resources.declare_all(name, monitoring.job_monitors(job, place.where), child)
        if job.owns:
            needs += base.SupportingResources(name, job.cluster, place, access, cleared).resources
        code_of = {str(job.spec.folder): job.archive}
        needs += declare_large(
            name, job.name, job.cluster, code_of, access, child.merge(ResourceOptions(depends_on=list(needs)))
        )
        return needs


@observation(bool)
def _is_admitted(job: JobPlan, access: Output[Json]) -> bool:
    """Whether Kueue has admitted this very job, and so would restart it if its spec changed."""
    if not (job.cluster.queueing and job.cluster.queueing.as_whole):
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


@observation()
def _require_queue(queue: str | None, stored: Json) -> None:
    with without_traceback():
        if queue:
            require_queue(KubernetesAccess.model_validate(stored).api, queue)
