"""Declares a stack's pools, in the way that the machines which run call for."""

from collections.abc import Collection

import pulumi
from pulumi import Input, Output, Resource, ResourceOptions

from rayform.nested import Json
from rayform.plan.aws import repair
from rayform.plan.aws.karpenter.objects import Objects
from rayform.plan.aws.machines_seen import SeenMachines, owner_of
from rayform.plan.aws.pools import SYSTEM
from rayform.plan.aws.resolve import AwsPlan
from rayform.targets.aws.eks import EksCluster
from rayform.targets.aws.karpenter import controller
from rayform.targets.aws.karpenter.pool import KarpenterPool
from rayform.targets.aws.network import Network
from rayform.targets.aws.node_pool import NodePool
from rayform.targets.kubernetes.stack import KubernetesStack


class Pools:
    """The constructor declares the node groups. Karpenter's pools need Kubernetes, and come later."""

    def __init__(
        self,
        name: str,
        plan: AwsPlan,
        machines: SeenMachines,
        network: Network,
        eks: EksCluster,
        scope: Resource,
    ) -> None:
        self._name, self._plan, self._network, self._eks, self._scope = name, plan, network, eks, scope
        stack, version = pulumi.get_stack(), machines.ami_version(plan)
        self._owner = Output.from_input(eks.cluster.node_role_arn).apply(
            lambda role: owner_of(plan, role, stack)
        )
        self._objects = {
            key: Objects(pool, self._owner, version) for key, pool in plan.karpenter_pools.items()
        }
        self._wanted, self._removed = machines.wanted_claims(plan), machines.removed(plan)
        updates = machines.updates(plan)
        if SYSTEM in plan.node_pools:
            eks.add_system_pool(plan.node_pools[SYSTEM], updates[SYSTEM])
        if monitored := repair.monitored_pools(plan):
            eks.addon(eks.cluster.name, repair.AGENT, repair.agent_values(monitored), eks.system)
        self.made: dict[str, NodePool | KarpenterPool] = {
            key: NodePool(
                f"{name}-{key}",
                pool,
                cluster=eks.cluster,
                subnets=network.subnets,
                update=updates[key],
                monitored=key in monitored,
                opts=ResourceOptions(parent=scope),
            )
            for key, pool in plan.node_group_pools.items()
            if key != SYSTEM
        }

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
