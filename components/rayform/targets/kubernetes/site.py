"""Everything that one stack puts on its Kubernetes cluster."""

from collections.abc import Sequence
from pathlib import Path

import pulumi
import pulumi_kubernetes
from pulumi_kubernetes.core.v1 import Namespace
from pydantic import SecretStr

from rayform import spec
from rayform.plan import ClusterPlan, Plan
from rayform.targets.deployed import DeployedCluster
from rayform.targets.kubernetes.api import kubeconfig_location
from rayform.targets.kubernetes.cluster import RayCluster
from rayform.targets.kubernetes.operator import KubeRayOperator


def declare_site(
    name: str, plan: Plan, target: spec.KubernetesTarget, root: Path, parent: pulumi.Resource
) -> dict[str, DeployedCluster]:
    given = target.kubeconfig
    kubeconfig = pulumi.Output.secret(given.get_secret_value()) if isinstance(given, SecretStr) else given
    site = Site(name, target, kubeconfig, root, parent)
    return {cluster.name: site.cluster(cluster, plan.verify.timeout) for cluster in plan.clusters}


class Site:
    """A provider, the namespace and the operator: what the clusters of a stack share."""

    def __init__(
        self,
        name: str,
        target: spec.KubernetesTarget,
        kubeconfig: pulumi.Input[str] | None,
        root: Path,
        parent: pulumi.Resource,
        after: Sequence[pulumi.Resource] = (),
    ) -> None:
        self._name, self._target, self._kubeconfig, self._parent = name, target, kubeconfig, parent
        self._provider = pulumi_kubernetes.Provider(
            name,
            kubeconfig=kubeconfig_location(kubeconfig, root) if isinstance(kubeconfig, str) else kubeconfig,
            context=target.context,
            # Fixed, or a new kubeconfig for the same cluster would replace everything on it.
            cluster_identifier="rayform",
            enable_secret_mutable=True,
            # The namespace and retained claims outlive the stack, and are taken up again.
            upsert_existing_objects=True,
            opts=pulumi.ResourceOptions(parent=parent),
        )
        self.namespace: list[pulumi.Resource] = []
        """The namespace's resource, if the stack has one."""
        if target.create_namespace:
            kept = self.options(*after).merge(pulumi.ResourceOptions(retain_on_delete=True))
            self.namespace.append(Namespace(name, metadata={"name": target.namespace}, opts=kept))
        operator = (
            [KubeRayOperator(name, target.operator, self.options(*after))] if target.operator.install else []
        )
        self._needs = [*self.namespace, *operator]

    def options(self, *needs: pulumi.Resource) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self._parent, provider=self._provider, depends_on=needs)

    def cluster(
        self, plan: ClusterPlan, timeout: float, *needs: pulumi.Resource, nodes_boot: bool = False
    ) -> RayCluster:
        return RayCluster(
            f"{self._name}-{plan.name}",
            plan,
            namespace=self._target.namespace,
            kubeconfig=self._kubeconfig,
            context=self._target.context,
            rollout_timeout=timeout,
            nodes_boot=nodes_boot,
            opts=self.options(*self._needs, *needs),
        )
