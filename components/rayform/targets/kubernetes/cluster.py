"""The `RayCluster` component."""

from collections.abc import Sequence
from typing import Any, cast

import pulumi
from pulumi import Input, Output, ResourceOptions

from rayform import spec
from rayform.dynamic import Step, encode
from rayform.findings import RayformError
from rayform.inputs.arguments import deferred_arguments
from rayform.inputs.deferred import DeferredPlan
from rayform.inputs.validation import Block
from rayform.nested import Json, dig
from rayform.plan import ClusterPlan
from rayform.plan.kubernetes import manifests
from rayform.plan.kubernetes.footprint import nodes_of
from rayform.targets.common.deployed import DeployedCluster
from rayform.targets.common.mocks import is_mocked
from rayform.targets.kubernetes import base
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.adoption import token_of
from rayform.targets.kubernetes.connection import kube_connection
from rayform.targets.kubernetes.rollout import RolloutProvider
from rayform.targets.kubernetes.target import expectation
from rayform.text import digest


class _Rollout(Step, module="rayform", name="Rollout"):
    pass


def _live_token(stored: Json) -> Output[str | None]:
    access = KubernetesAccess.model_validate(stored)
    try:
        pods = access.api.pods(access.name)
        return Output.secret((token_of(access.api, pods[0]) or None) if pods else None)
    except RayformError as error:
        raise pulumi.RunError(f"Cluster {access.name} cannot be adopted: {error}") from None


class RayCluster(DeployedCluster):
    """A Ray cluster in a namespace that a KubeRay operator watches.

    `name` is the RayCluster's name too. Text in a `cluster` that is given as a mapping may be an Output.
    Rollouts and the gate use the `kubeconfig` (a path or its content) and `context` of the provider in
    `opts`, unless they are given. With `nodes_boot`, they allow for nodes that have only just started and do
    not offer their devices yet. The NetworkPolicy admits the operator from `operator_namespace`. The
    RayClusters that `replaces` names are deleted when this one is rolled out, to free their machines.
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
        replaces: Sequence[str] = (),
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
        plan = self.plan = deferred.draft
        self.block = plan.spec if isinstance(cluster, ClusterPlan) else cluster
        manifest = deferred(lambda real: manifests.ray_cluster(real, cast(str, namespace)))
        unplaced = deferred.whole(lambda real: manifests.ray_cluster(real, ""))
        idle = base.once_cleared(self, cluster, deferred, self.access)
        takes_token = plan.spec.adopt and plan.spec.token_version == 1 and not is_mocked()
        token: Output[str | None] | None = self.access.apply(_live_token) if takes_token else None
        supporting = base.SupportingResources(
            self, name, deferred, namespace, operator_namespace, self.access, idle, token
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
            "revisions": unplaced.apply(lambda real: {key: g.revision for key, g in nodes_of(real).items()}),
            "workers": unplaced["spec"]["workerGroupSpecs"].apply(encode) if is_shared else None,
            "manifest": deferred(
                lambda real: digest(
                    [manifests.ray_cluster(real, ""), manifests.supporting_objects(real, "", "")]
                )
            ),
            "adopt": plan.spec.adopt or None,
            "replaces": list(replaces) or None,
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
