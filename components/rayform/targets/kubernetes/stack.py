"""Everything that one stack puts on its Kubernetes cluster."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pulumi
import pulumi_kubernetes
from pydantic import SecretStr

from rayform import spec
from rayform.dynamic import encode
from rayform.findings import RayformError
from rayform.nested import Json
from rayform.plan import ClusterPlan, JobPlan, Plan
from rayform.plan.changes.model import Observation
from rayform.plan.kubernetes import manifests, prometheus
from rayform.plan.kubernetes.footprint import parts_of
from rayform.targets.common.anchor import Anchors
from rayform.targets.common.deployed import Deployment
from rayform.targets.common.guard import Guard
from rayform.targets.common.mocks import is_mocked
from rayform.targets.common.stored import Stored
from rayform.targets.kubernetes import objects
from rayform.targets.kubernetes.anchor import ClusterAnchor, ClusterAnchorProvider, identity_of, require_same
from rayform.targets.kubernetes.api import current_context, first_context, kubeconfig_location
from rayform.targets.kubernetes.base import RAY_CRDS
from rayform.targets.kubernetes.cluster import RayCluster
from rayform.targets.kubernetes.handover import handover
from rayform.targets.kubernetes.job import RayJob
from rayform.targets.kubernetes.node_pools import check_node_pools
from rayform.targets.kubernetes.observe import Connect, Observer, connector
from rayform.targets.kubernetes.operator import KubeRayOperator
from rayform.targets.kubernetes.service import RayService
from rayform.targets.kubernetes.storage_classes import check_state_disks
from rayform.targets.kubernetes.teams.component import Teams, check_teams, has_another_kueue


def declare_stack(
    name: str, plan: Plan, target: spec.KubernetesTarget, root: Path, guard: Guard
) -> Deployment:
    given = target.kubeconfig
    text = given.get_secret_value() if isinstance(given, SecretStr) else given
    kubeconfig = pulumi.Output.secret(str(text)) if isinstance(given, SecretStr) else text
    connect = connector(text, target.context)
    identity = _identity(connect, target.namespace, guard.stored)
    if not plan.share:
        check_node_pools(plan, kubeconfig or "", target.context)
    check_state_disks(plan, kubeconfig or "", target.context, target.namespace)
    check_teams(plan, kubeconfig or "", target.context)
    made = [RAY_CRDS] if target.operator.install else []
    seen = guard.clear(Observer(connect, target.namespace, parts_of(plan), guard.stored, made).observe)

    connection = pulumi.Output.from_input({"kubeconfig": kubeconfig, "context": target.context}).apply(encode)
    props = {"connection": connection, "identity": encode(identity)}
    stack = KubernetesStack(name, target, kubeconfig, root, guard.owner)
    anchors = Anchors(name, ClusterAnchor, ClusterAnchorProvider(), props, guard.owner)
    # The pods of a job that gives borrowed quota back may still be stopping when this stack's are admitted.
    deployment = stack.deployment(plan, guard.stored, seen, nodes_boot=bool(plan.share))
    deployment = replace(deployment, close=anchors.close)
    if not plan.teams:
        return deployment
    is_there = not is_mocked() and has_another_kueue(connect(target.namespace))
    return replace(deployment, others=(*deployment.others, stack.teams(plan, is_there)))


def _identity(connect: Connect, namespace: str, stored: Stored) -> Json:
    """Returns the identity of the stack's Kubernetes cluster. It raises if this is another one."""
    remembered: Json = json.loads(stored.outputs("rayform:ClusterAnchor").get("", {}).get("identity", "{}"))
    try:
        found = {} if is_mocked() else identity_of(connect(namespace))
    except RayformError:  # Pulumi's provider cannot use this kubeconfig either, and says so.
        found = {}
    require_same(remembered, found)
    return found | remembered


def _context(kubeconfig: pulumi.Input[str] | None, root: Path) -> str | None:
    """Names a file's current context, so that a later refresh or destroy does not follow it elsewhere."""
    if is_mocked() or not isinstance(kubeconfig, str | None):
        return None
    location = kubeconfig and kubeconfig_location(kubeconfig, root)
    if location and not location.startswith("/"):
        return None
    if (first := first_context(location or None)) != current_context(location or None):
        raise RayformError(
            f"The current context is no longer {first}. Switch back to it, and run `pulumi up` again."
        )
    return first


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
            context=target.context or _context(kubeconfig, root),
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
        stored: Stored,
        seen: Observation,
        needs_of: Callable[[ClusterPlan], Sequence[pulumi.Resource]] = lambda cluster: (),
        pods_need: Sequence[pulumi.Resource] = (),
        nodes_boot: bool = False,
    ) -> Deployment:
        """Declares the clusters and services.

        `needs_of` is called once for each cluster, a job's own included.
        """
        target, name, shared = self._target, self._name, [*self._needs, *pods_need]
        kept = pulumi.ResourceOptions(transformations=[handover(stored, parts_of(plan))])

        def arguments(*needs: pulumi.Resource) -> dict[str, Any]:
            return {
                "namespace": target.namespace,
                "kubeconfig": self._kubeconfig,
                "context": target.context,
                "operator_namespace": target.operator.namespace,
                "rollout_timeout": plan.verify.timeout,
                "nodes_boot": nodes_boot,
                "opts": self.options(*shared, *needs).merge(kept),
            }

        def job(job: JobPlan, gate: pulumi.Resource) -> RayJob:
            needs = needs_of(job.cluster) if job.owns else [clusters[job.cluster.name]]
            return RayJob(f"{name}-{job.name}", job, **arguments(gate, *needs))

        clusters = {
            c.name: RayCluster(
                f"{name}-{c.name}", c, replaces=seen.replaced_by(plan), **arguments(*needs_of(c))
            )
            for c in plan.clusters
        }
        services = {
            s.name: RayService(f"{name}-{s.name}", s, **arguments(*needs_of(s.cluster)))
            for s in plan.services
        }
        servers = objects.declare_all(
            name, prometheus.servers(plan, target.namespace), self.options(*self.namespace, *pods_need)
        )
        return Deployment({**clusters}, {**services}, job, tuple(servers))
