"""Everything that one stack puts on its Kubernetes cluster."""

from pathlib import Path

import pulumi
import pulumi_kubernetes
from pulumi_kubernetes.core.v1 import Namespace
from pydantic import SecretStr

from rayform import spec
from rayform.plan import Plan
from rayform.targets.deployed import DeployedCluster
from rayform.targets.kubernetes.api import kubeconfig_location
from rayform.targets.kubernetes.cluster import RayCluster
from rayform.targets.kubernetes.operator import KubeRayOperator


def declare_site(
    name: str, plan: Plan, target: spec.KubernetesTarget, root: Path, parent: pulumi.Resource
) -> dict[str, DeployedCluster]:
    given = target.kubeconfig
    kubeconfig = pulumi.Output.secret(given.get_secret_value()) if isinstance(given, SecretStr) else given
    provider = pulumi_kubernetes.Provider(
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
    needs: list[pulumi.Resource] = []
    if target.create_namespace:
        kept = pulumi.ResourceOptions(parent=parent, provider=provider, retain_on_delete=True)
        needs.append(Namespace(name, metadata={"name": target.namespace}, opts=kept))
    if target.operator.install:
        needs.append(
            KubeRayOperator(
                name, target.operator, pulumi.ResourceOptions(parent=parent, providers=[provider])
            )
        )
    return {
        cluster.name: RayCluster(
            f"{name}-{cluster.name}",
            cluster,
            namespace=target.namespace,
            kubeconfig=kubeconfig,
            context=target.context,
            rollout_timeout=plan.verify.timeout,
            opts=pulumi.ResourceOptions(parent=parent, providers=[provider], depends_on=needs),
        )
        for cluster in plan.clusters
    }
