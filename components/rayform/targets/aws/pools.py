"""Declares a stack's pools, and holds back a change that stops nodes until their clusters allow it."""

from collections.abc import Collection, Mapping

import pulumi
import pulumi_aws as aws
from pulumi import Input, InvokeOptions, Output, Resource, ResourceOptions

from rayform.inputs.deferred import known
from rayform.nested import Json
from rayform.plan.aws import repair
from rayform.plan.aws.karpenter.objects import Objects
from rayform.plan.aws.node_groups.updates import DeployedGroup, removal
from rayform.plan.aws.pools import SYSTEM
from rayform.plan.aws.resolve import AwsPlan
from rayform.targets.aws.eks import EksCluster
from rayform.targets.aws.karpenter import changes, controller
from rayform.targets.aws.karpenter.pool import KarpenterPool
from rayform.targets.aws.live import seen_in
from rayform.targets.aws.lookup import STACK_TAG
from rayform.targets.aws.network import Network
from rayform.targets.aws.node_pool import NodePool
from rayform.targets.aws.node_stops import JobGuard
from rayform.targets.kubernetes.stack import KubernetesStack
from rayform.text import digest


class Pools:
    """The constructor declares the node groups. Karpenter's pools need Kubernetes, and come later."""

    def __init__(
        self,
        name: str,
        plan: AwsPlan,
        deployed: Mapping[str, DeployedGroup],
        network: Network,
        eks: EksCluster,
        scope: Resource,
    ) -> None:
        self._name, self._plan, self._network, self._eks, self._scope = name, plan, network, eks, scope
        guard = JobGuard(plan, eks.kubeconfig, scope)
        stack_tag = plan.target.tags.get(STACK_TAG, pulumi.get_stack())
        # A role that rayform makes is the stack's alone, and stays the same if the stack is renamed.
        shared = stack_tag if plan.target.iam.nodes.role else ""
        self._owner = Output.from_input(eks.cluster.node_role_arn).apply(lambda role: digest([role, shared]))
        self._objects = self._karpenter_objects()
        # The guards come first, so that a refused change leaves the pools as they are.
        found = seen_in(eks, changes.read) or {}
        self._wanted = changes.guard(plan, self._objects, found, known(self._owner), guard)
        self._removed = [
            old
            for old in deployed.values()
            if old.pool not in plan.node_group_pools
            and old.belongs_to(known(eks.cluster.node_role_arn), stack_tag)
        ]
        for old in self._removed:
            if old.desired:
                pulumi.log.warn(f"Pool {old.pool}: {removal(old)}", scope)
            guard.before_stopping(old.pool, [old.eks_name])
        if SYSTEM in plan.node_pools:
            eks.add_system_pool(
                plan.node_pools[SYSTEM], deployed=deployed, before_stopping=guard.before_stopping
            )
        if monitored := repair.monitored_pools(plan):
            eks.addon(eks.cluster.name, repair.AGENT, repair.agent_values(monitored), eks.system)
        self.made: dict[str, NodePool | KarpenterPool] = {
            key: NodePool(
                f"{name}-{key}",
                pool,
                cluster=eks.cluster,
                subnets=network.subnets,
                deployed=deployed,
                before_stopping=guard.before_stopping,
                monitored=key in monitored,
                opts=ResourceOptions(parent=scope),
            )
            for key, pool in plan.node_group_pools.items()
            if key != SYSTEM
        }

    def _karpenter_objects(self) -> dict[str, Objects]:
        pools, target = self._plan.karpenter_pools, self._plan.target
        version = target.eks.version
        if pools and target.eks.existing:
            found = aws.eks.get_cluster(name=target.eks.existing, opts=InvokeOptions(parent=self._scope))
            version = found.version or version
        return {key: Objects(pool, self._owner, version) for key, pool in pools.items()}

    def add_karpenters(self, kubernetes: KubernetesStack) -> None:
        if not self._objects:
            return
        karpenter = controller.declare(
            self._name, self._plan, self._owner, self._eks, kubernetes, self._scope
        )
        for key, objects in self._objects.items():
            self.made[key] = KarpenterPool(
                f"{self._name}-{key}",
                objects,
                cluster=self._eks.cluster,
                subnets=self._network.subnets,
                karpenter=karpenter,
                kubernetes=kubernetes,
                kubeconfig=self._eks.kubeconfig,
                leaving=[old.eks_name for old in self._removed if old.pool == key],
                opts=ResourceOptions(parent=self._scope),
            )

    def wanted_claims(self, pools: Collection[str]) -> Input[Json] | None:
        """What the NodeClaims of these pools must be like, if they are on Karpenter or were."""
        wanted = {pool: labels for pool, labels in self._wanted.items() if pool in pools}
        return self._owner.apply(lambda owner: {"owner": owner, "wanted": wanted}) if wanted else None
