"""Everything that one stack puts on its Kubernetes cluster."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pulumi
import pulumi_kubernetes
from pydantic import SecretStr

from rayform import spec
from rayform.inputs.deferred import known
from rayform.plan import ClusterPlan, JobPlan, Plan
from rayform.plan.kubernetes import manifests, prometheus
from rayform.targets.common.changes import is_mocked
from rayform.targets.common.deployed import Deployment
from rayform.targets.kubernetes import objects
from rayform.targets.kubernetes.api import Api, kubeconfig_location
from rayform.targets.kubernetes.cluster import RayCluster
from rayform.targets.kubernetes.job import RayJob
from rayform.targets.kubernetes.node_pools import check_node_pools
from rayform.targets.kubernetes.operator import KubeRayOperator
from rayform.targets.kubernetes.service import RayService
from rayform.targets.kubernetes.teams.component import Teams, check_teams, has_another_kueue


def declare_stack(
    name: str, plan: Plan, target: spec.KubernetesTarget, root: Path, parent: pulumi.Resource
) -> Deployment:
    given = target.kubeconfig
    kubeconfig = pulumi.Output.secret(given.get_secret_value()) if isinstance(given, SecretStr) else given
    if not plan.share:
        check_node_pools(plan, kubeconfig or "", target.context)
    check_teams(plan, kubeconfig or "", target.context)
    stack = KubernetesStack(name, target, kubeconfig, root, parent)
    # The pods of a job that gives borrowed quota back may still be stopping when this stack's are admitted.
    deployment = stack.deployment(plan, nodes_boot=bool(plan.share))
    if not plan.teams:
        return deployment
    is_there = not is_mocked() and has_another_kueue(Api(known(kubeconfig), target.context, ""))
    return replace(deployment, others=(*deployment.others, stack.teams(plan, is_there)))


class KubernetesStack:
    """Declares what the Ray clusters of a stack share: a provider, the namespace and the operator."""

    def __init__(
        self,
        name: str,
        target: spec.KubernetesTarget,
        kubeconfig: pulumi.Input[str] | None,
        root: Path,
        parent: pulumi.Resource,
        after: Sequence[pulumi.Resource] = (),
    ) -> None:
        self._name, self._target, self._kubeconfig, self._parent = name, target, kubeconfig or "", parent
        self._provider = pulumi_kubernetes.Provider(
            name,
            kubeconfig=kubeconfig_location(kubeconfig, root) if isinstance(kubeconfig, str) else kubeconfig,
            context=target.context,
            # Without a fixed identifier, a new kubeconfig for the same cluster would replace everything on
            # it.
            cluster_identifier="rayform",
            enable_secret_mutable=True,
            enable_config_map_mutable=True,
            # The namespace and retained claims outlive the stack, and are taken up again.
            upsert_existing_objects=True,
            opts=pulumi.ResourceOptions(parent=parent),
        )
        self.namespace: list[pulumi.Resource] = []
        """The namespace's resource, if the stack has one."""
        if target.create_namespace:
            kept = self.options(*after).merge(pulumi.ResourceOptions(retain_on_delete=True))
            self.namespace.append(objects.declare(name, manifests.namespace_object(target.namespace), kept))
        self._needs = list(self.namespace)
        if target.operator.install:
            connection = {"kubeconfig": self._kubeconfig, "context": target.context}
            self._needs.append(KubeRayOperator(name, target.operator, self.options(*after), **connection))

    def options(self, *needs: pulumi.Resource) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self._parent, provider=self._provider, depends_on=needs)

    def teams(
        self,
        plan: Plan,
        has_kueue: bool,
        pods_need: Sequence[pulumi.Resource] = (),
        needs_of: Callable[[str], Sequence[pulumi.Resource]] = lambda team: (),
    ) -> Teams:
        kueue = self._target.kueue
        return Teams(
            self._name,
            plan,
            kueue.model_copy(update={"install": kueue.install and not has_kueue}),
            {"kubeconfig": self._kubeconfig or None, "context": self._target.context},
            # Kueue looks for KubeRay's CRDs when it starts.
            kueue_needs=[*self._needs, *pods_need],
            needs_of=needs_of,
            opts=self.options(),
        )

    def deployment(
        self,
        plan: Plan,
        needs_of: Callable[[ClusterPlan], Sequence[pulumi.Resource]] = lambda cluster: (),
        pods_need: Sequence[pulumi.Resource] = (),
        nodes_boot: bool = False,
    ) -> Deployment:
        """Declares the clusters and services.

        `needs_of` is called once for each cluster, a job's own included.
        """
        target, name, shared = self._target, self._name, [*self._needs, *pods_need]

        def arguments(*needs: pulumi.Resource) -> dict[str, Any]:
            return {
                "namespace": target.namespace,
                "kubeconfig": self._kubeconfig,
                "context": target.context,
                "operator_namespace": target.operator.namespace,
                "rollout_timeout": plan.verify.timeout,
                "nodes_boot": nodes_boot,
                "opts": self.options(*shared, *needs),
            }

        def job(job: JobPlan, gate: pulumi.Resource) -> RayJob:
            needs = needs_of(job.cluster) if job.owns else [clusters[job.cluster.name]]
            return RayJob(f"{name}-{job.name}", job, **arguments(gate, *needs))

        clusters = {
            c.name: RayCluster(f"{name}-{c.name}", c, **arguments(*needs_of(c))) for c in plan.clusters
        }
        services = {
            s.name: RayService(f"{name}-{s.name}", s, **arguments(*needs_of(s.cluster)))
            for s in plan.services
        }
        servers = objects.declare_all(
            name, prometheus.servers(plan, target.namespace), self.options(*self.namespace, *pods_need)
        )
        declared = replace(plan, clusters=tuple(cluster.plan for cluster in clusters.values()))
        declared = replace(declared, services=tuple(service.plan for service in services.values()))
        return Deployment({**clusters}, {**services}, job, tuple(servers), plan=declared)
