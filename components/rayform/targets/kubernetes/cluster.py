"""The `RayCluster` component."""

from collections.abc import Callable
from typing import Any, cast

import pulumi
from pulumi import Input, Output, ResourceOptions

from rayform import spec
from rayform.dynamic import Step, encode
from rayform.findings import RayformError
from rayform.inputs.arguments import deferred_arguments
from rayform.inputs.deferred import DeferredPlan, known
from rayform.inputs.validation import Block
from rayform.nested import Json, dig
from rayform.plan import ClusterPlan
from rayform.plan.kubernetes import manifests
from rayform.plan.kubernetes.objects import amount
from rayform.plan.rules.earlier_defaults import kept_head
from rayform.targets.common.changes import is_mocked, when_idle
from rayform.targets.common.deployed import DeployedCluster
from rayform.targets.common.effects import DesiredState
from rayform.targets.kubernetes import base
from rayform.targets.kubernetes.as_running import as_running
from rayform.targets.kubernetes.connection import kube_connection
from rayform.targets.kubernetes.live import LiveCluster
from rayform.targets.kubernetes.rollout import RolloutProvider
from rayform.targets.kubernetes.target import expectation
from rayform.text import digest


class _Rollout(Step, module="rayform", name="Rollout"):
    pass


def _live_token(live: LiveCluster) -> Output[str | None]:
    try:
        return Output.secret(live.token())
    except RayformError as error:
        raise pulumi.RunError(f"Cluster {live.name} cannot be adopted: {error}") from None


def _runs_smaller_head(plan: ClusterPlan, access: Output[Json]) -> bool:
    if not plan.smaller_head or is_mocked() or not (stored := known(access)):
        return False
    try:
        running = LiveCluster(**stored).api.get("rayclusters", plan.name)
    except RayformError:  # The update will report later that Kubernetes cannot be reached.
        return False

    def size(ray_cluster: Json) -> list[object]:
        ray = ray_cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]
        return [amount(dig(ray, "resources", "limits", name)) for name in ("cpu", "memory")]

    return running is not None and size(running) == size(manifests.ray_cluster(plan.with_smaller_head(), ""))


class RayCluster(DeployedCluster):
    """A Ray cluster in a namespace that a KubeRay operator watches.

    `name` is the RayCluster's name too. Text in a `cluster` that is given as a mapping may be an Output.
    Rollouts and the gate use the `kubeconfig` (a path or its content) and `context` of the provider in
    `opts`, unless they are given. With `nodes_boot`, they allow for nodes that have only just started and do
    not offer their devices yet. The NetworkPolicy admits the operator from `operator_namespace`.
    """

    def __init__(
        self,
        name: str,
        cluster: spec.Cluster | Block | ClusterPlan,
        *,
        namespace: Input[str],
        pools: base.Pools | None = None,
        kubeconfig: Input[str] | None = None,
        context: Input[str] | None = None,
        operator_namespace: str = base.OPERATOR_NAMESPACE,
        rollout_timeout: float = base.TIMEOUT,
        nodes_boot: bool = False,
        opts: ResourceOptions | None = None,
    ) -> None:
        def planned(block: Any) -> ClusterPlan:
            if isinstance(block, ClusterPlan):
                return block
            return base.validated_plan(pools, clusters={name: block}).clusters[0]

        deferred = DeferredPlan(cluster, planned)
        super().__init__(
            "rayform:index:RayCluster", name, deferred_arguments(deferred, lambda real: real.spec), opts
        )
        connection = kube_connection(self, kubeconfig, context)
        self.access = base.access_to(deferred.draft, namespace, connection, nodes_boot)
        replanned: Callable[[Any], ClusterPlan] = planned
        if _runs_smaller_head(deferred.draft, self.access):
            if "earlier-default" not in deferred.draft.head.accepted:
                pulumi.log.warn(str(kept_head(deferred.draft)), self)
            deferred = DeferredPlan(cluster, replanned := lambda block: planned(block).with_smaller_head())
        deferred = as_running(cluster, replanned, deferred, manifests.ray_cluster, self.access)
        plan = self.plan = deferred.draft
        self.block = plan.spec if isinstance(cluster, ClusterPlan) else cluster
        manifest = deferred(lambda real: manifests.ray_cluster(real, cast(str, namespace)))
        unplaced = deferred.whole(lambda real: manifests.ray_cluster(real, ""))
        groups: Input[Json] = unplaced.apply(manifests.groups_of) if plan.spec.adopt else {}
        live = Output.all(self.access, groups).apply(lambda both: LiveCluster(**both[0], adopting=both[1]))
        desired = unplaced.apply(DesiredState.of)
        idle = when_idle(self, plan, desired, live)
        takes_token = plan.spec.adopt and plan.spec.token_version == 1 and not is_mocked()
        token: Output[str | None] | None = live.apply(_live_token) if takes_token else None
        supporting = base.SupportingResources(
            self, name, deferred, namespace, operator_namespace, idle, token
        )
        # The autoscaler writes its counts into `workerGroupSpecs`, which can only be applied whole. So the
        # provider writes that list once, or never for an adopted cluster, and the rollout makes later changes
        # to it.
        is_shared = manifest["spec"].get("enableInTreeAutoscaling") and "workerGroupSpecs" in manifest["spec"]
        if is_shared and plan.spec.adopt:
            del manifest["spec"]["workerGroupSpecs"]
        own = ResourceOptions(
            parent=self,
            depends_on=idle.apply(lambda _: supporting.resources),
            ignore_changes=["spec.workerGroupSpecs"] if is_shared else None,
        )
        ray_cluster = base.ray_object(name, manifest, plan, self.access, own)

        props = {
            "access": self.access.apply(encode),
            "revisions": desired.revisions,
            "workers": unplaced["spec"]["workerGroupSpecs"].apply(encode) if is_shared else None,
            "manifest": deferred(
                lambda real: digest(
                    [manifests.ray_cluster(real, ""), manifests.supporting_objects(real, "", "")]
                )
            ),
            "adopt": plan.spec.adopt or None,
            "timeout": rollout_timeout,
        }
        after = ResourceOptions(parent=self, depends_on=[ray_cluster])
        self.revision = _Rollout(RolloutProvider(), name, props, after).run
        head_service = dig(manifest, "spec", "headGroupSpec", "headService", "metadata", "name")
        host = Output.format("{}.{}.svc", head_service or f"{plan.name}-head-svc", namespace)
        ports = plan.head.ports
        self.address = Output.format("{}:{}", host, ports["gcs"])
        url = Output.format("http://{}:{}", host, ports["dashboard"])
        self.dashboard_url = url if plan.dashboard else None
        self.token, self.expectation = supporting.token, deferred(expectation)
        self.record(plan)
