"""The `RayCluster` component."""

from collections.abc import Sequence
from typing import Self

import pulumi
from pulumi import Input, Output, ResourceOptions

from rayform import spec
from rayform.args import ClusterArgs
from rayform.findings import RayformError
from rayform.plan import ClusterPlan
from rayform.plan.kubernetes import manifests
from rayform.plan.kubernetes.expectation import expectation
from rayform.plan.kubernetes.footprint import nodes_of
from rayform.steps.provider import Step, encode
from rayform.support.nested import Json, dig
from rayform.support.text import digest
from rayform.targets.common.deployed import DeployedCluster
from rayform.targets.common.observation import observation
from rayform.targets.kubernetes import base
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.adoption import token_of
from rayform.targets.kubernetes.alone import Pools, plan_alone
from rayform.targets.kubernetes.rollout import RolloutProvider


class _Rollout(Step, module="rayform", name="Rollout"):
    pass


@observation(lambda: Output.secret(None))
def _live_token(stored: Json) -> Output[str | None]:
    access = KubernetesAccess.model_validate(stored)
    try:
        pods = access.api.pods(access.name)
        return Output.secret((token_of(access.api, pods[0]) or None) if pods else None)
    except RayformError as error:
        raise pulumi.RunError(f"Cluster {access.name} cannot be adopted: {error}") from None


class RayCluster(DeployedCluster):
    """A Ray cluster on Kubernetes. Its `name` is that of the RayCluster object too."""

    address: Output[str]
    """The head's host:port, as pods reach it."""

    def __init__(
        self,
        name: str,
        cluster: ClusterArgs | spec.Cluster,
        *,
        namespace: Input[str],
        pools: Pools | None = None,
        kubeconfig: Input[str] | None = None,
        context: Input[str] | None = None,
        operator_namespace: str = base.OPERATOR_NAMESPACE,
        rollout_timeout: float = base.TIMEOUT,
        opts: ResourceOptions | None = None,
    ) -> None:
        """
        :param cluster: The keys of one cluster of a stack file.
        :param namespace: The Kubernetes namespace, which must exist and which a KubeRay operator must watch.
        :param pools: The pools that groups name: each a `NodePool`, or a description of nodes that exist.
        :param kubeconfig: The path or the text of a kubeconfig. By default it is that of the provider.
        :param context: The kubeconfig's context. By default it is that of the provider.
        :param operator_namespace: The operator's namespace, which the NetworkPolicy admits.
        :param rollout_timeout: How many seconds new pods may take to start.
        """
        place = base.Place(namespace, kubeconfig, context, operator_namespace, rollout_timeout)
        self._declare(name, *plan_alone("clusters", name, cluster, place, pools, opts))

    def _declare(
        self,
        name: str,
        plan: ClusterPlan,
        place: base.Place,
        opts: ResourceOptions,
        replaces: Sequence[str] = (),
    ) -> Self:
        """The RayClusters that `replaces` names are deleted at the rollout, to free their machines."""
        self._register("RayCluster", name, plan.spec, opts)
        self._plan, self._place, self.access = plan, place, place.access(self, plan)
        child = place.once_cleared(self, self.access)
        takes_token = plan.spec.adopt and plan.spec.token_version == 1
        token: Output[str | None] | None = self.access.apply(_live_token) if takes_token else None
        supporting = base.SupportingResources(name, plan, place, self.access, child, token)
        needing = child.merge(ResourceOptions(depends_on=supporting.resources))
        manifest = manifests.ray_cluster(plan, place.where)
        self.revision = place.revision(self._roll_out(name, manifest, place, needing, replaces))

        head_service = dig(manifest, "spec", "headGroupSpec", "headService", "metadata", "name")
        host, ports = (
            Output.format("{}.{}.svc", head_service or f"{plan.name}-head-svc", place.namespace),
            plan.head.ports,
        )
        self.address = Output.format("{}:{}", host, ports["gcs"])
        self.dashboard_url = (
            Output.format("http://{}:{}", host, ports["dashboard"]) if plan.dashboard else None
        )
        self.token, self.expectation = supporting.token, expectation(plan)
        self.record(plan)
        return self

    def _roll_out(
        self, name: str, manifest: Json, place: base.Place, opts: ResourceOptions, replaces: Sequence[str]
    ) -> Output[str]:
        plan, unplaced = self._plan, manifests.ray_cluster(self._plan, "")
        # The autoscaler writes its counts into `workerGroupSpecs`, which can only be applied whole. So the
        # provider writes that list once, or never for an adopted cluster, and the rollout makes later changes
        # to it.
        is_shared = manifest["spec"].get("enableInTreeAutoscaling") and "workerGroupSpecs" in manifest["spec"]
        if is_shared and plan.spec.adopt:
            del manifest["spec"]["workerGroupSpecs"]
        once = ResourceOptions(ignore_changes=["spec.workerGroupSpecs"] if is_shared else None)
        ray_cluster = base.ray_object(name, manifest, plan, self.access, opts.merge(once))
        props = {
            "access": self.access.apply(encode),
            "revisions": {key: group.revision for key, group in nodes_of(unplaced).items()},
            "workers": encode(unplaced["spec"]["workerGroupSpecs"]) if is_shared else None,
            "manifest": digest([unplaced, manifests.supporting_objects(plan, "", "")]),
            "runs": not unplaced["spec"]["suspend"],
            "adopt": plan.spec.adopt or None,
            "replaces": list(replaces) or None,
            "timeout": place.timeout,
        }
        rollout = _Rollout(
            RolloutProvider(), name, props, ResourceOptions(parent=self, depends_on=[ray_cluster])
        )
        place.watch_idleness(
            name, plan, self.access, ResourceOptions(parent=self, depends_on=[rollout], protect=False)
        )
        return rollout.run
