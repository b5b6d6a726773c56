"""A pool of EC2 instances: its launch templates and managed node groups."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pulumi
import pulumi_aws as aws
from pulumi import CustomTimeouts, Input, InvokeOutputOptions, ResourceOptions

from rayform import spec
from rayform.inputs import validation
from rayform.inputs.arguments import deferred_arguments
from rayform.inputs.deferred import DeferredPlan, known
from rayform.plan.aws.machines_seen import STACK_TAG
from rayform.plan.aws.node_groups import updates
from rayform.plan.aws.node_groups.groups import NodeGroup, autoscaler_tags, labels_of, node_groups
from rayform.plan.aws.node_groups.updates import DeployedGroup, GroupUpdate, Links, PoolUpdate
from rayform.plan.aws.pools import RESERVED, PoolPlan, Region, plan_pool
from rayform.plan.aws.rules.pool import pool_findings
from rayform.plan.capacity import NodeCapacity
from rayform.targets.aws import pool_network
from rayform.targets.aws.launch_template import Template
from rayform.targets.aws.lookup import deployed_groups, desired_size, read_group
from rayform.targets.aws.own_ami import boot

# A group is rolled in at most this many waves. EKS allows each 15 minutes to drain and 15 to boot.
_WAVES, _MINUTES_A_WAVE = 10, 32


@dataclass(frozen=True)
class EksHandle:
    """The EKS cluster that a pool joins."""

    name: Input[str]
    vpc_id: Input[str]
    security_group_id: Input[str]
    node_role_arn: Input[str]
    version: Input[str] | None = None
    """The Kubernetes version. If it is given, the nodes follow the control plane's upgrades."""
    needs: Sequence[pulumi.Resource] = ()
    details: Mapping[str, Input[str | None]] | None = None
    """The `cluster` block of nodeadm's configuration, for a pool with an `ami`. By default EKS is asked."""


class NodePool(pulumi.ComponentResource):
    """A pool of EC2 instances, as EKS managed node groups.

    `subnets` are private subnets, by zone ID. A pool that is given as a block also needs its `region`. The
    constructor waits for the cluster and reads the pool's node groups, and warns of a change that stops
    nodes. An `Environment` has done that already, and passes the `update`.
    `monitored` says that EKS's node monitoring agent runs on the nodes. It is the default of `repair`.
    """

    shape: NodeCapacity
    """What a node offers to pods. Pass it in a `RayCluster`'s `pools`."""
    machines: dict[str, Input[str]]
    """For each node group, by its name in EKS, a text that changes when its nodes are rolled or replaced."""
    leaving: list[str]
    """The node groups that Pulumi deletes at the end of this update."""

    def __init__(
        self,
        name: str,
        pool: spec.AwsPool | validation.Block | PoolPlan,
        *,
        cluster: EksHandle,
        subnets: Mapping[str, Input[str]],
        region: str = "",
        update: PoolUpdate | None = None,
        monitored: bool = False,
        opts: ResourceOptions | None = None,
    ) -> None:
        def planned(block: Any) -> PoolPlan:
            if isinstance(block, PoolPlan):
                return block
            return _checked(name, validation.validated(spec.AwsPool, block), region, sorted(subnets))

        self._deferred = DeferredPlan(pool, planned, only=("reservation", "existing"))
        plan = self._deferred.draft
        super().__init__(
            "rayform:index:NodePool", name, deferred_arguments(self._deferred, lambda real: real.spec), opts
        )
        self._plan, self._cluster, self._subnets, self.shape = plan, cluster, subnets, plan.node_capacity
        self._child = ResourceOptions(parent=self)
        self._repair = monitored if plan.spec.repair is None else plan.spec.repair
        security_groups = pool_network.security_groups(
            name, plan, cluster.vpc_id, cluster.security_group_id, self._child
        )
        # The version of an own AMI is that of its kubelet, and EKS refuses to be told another.
        self._eks_version = None if plan.spec.ami else cluster.version
        booting = boot(plan, cluster.name, cluster.details, self)
        placement, reservation = (
            self._placement_group(name),
            self._deferred(lambda real: real.spec.reservation),
        )

        def links() -> Links:
            return Links(
                subnets={zone: known(subnets[zone]) for zone in plan.zones},
                role=known(cluster.node_role_arn),
                security_groups=frozenset(map(known, security_groups)),
                placement_group="" if placement is None else known(placement),
                reservation="" if reservation is None else known(reservation),
                user_data=known(booting.user_data),
                version=None if cluster.version is None else known(cluster.version),
            )

        update = update or self._look(links)
        self._deployed = update.deployed
        templates = {
            group.name: Template(
                plan,
                group,
                security_groups,
                placement,
                reservation if group.capacity in RESERVED else None,
                booting,
            )
            for group in update.groups
        }
        self.leaving, self.machines = [old.eks_name for old in update.removed], {}
        if (most := sum(t.group.max for t in templates.values())) > sum(g.max for g in node_groups(plan)):
            pulumi.log.warn(
                f"Pool {plan.name} keeps room for {most} nodes, so that none of its running nodes stops. "
                "Run `pulumi up` again once the autoscaler has removed the idle ones.",
                self,
            )
        for key, template in templates.items():
            self._node_group(f"{name}.{key}", template, update.updates[key])
        self.register_outputs({})

    def _placement_group(self, name: str) -> Input[str] | None:
        if (group := self._plan.placement_group) and not group.existing:
            return pool_network.placement_group(name, self._plan, self._child)
        return self._deferred(lambda real: real.placement_group.existing if real.placement_group else None)

    def _look(self, links: Callable[[], Links]) -> PoolUpdate:
        """`links` waits for the resources that the node groups refer to, so a new pool does without it."""
        plan = self._plan
        deployed = deployed_groups(self._cluster.name, self, prefix=plan.name.replace(".", "_"))
        is_new = all(group.pool != plan.name for group in deployed.values())
        given = (
            Links(dict.fromkeys(plan.zones), None, frozenset(), None, None, None, None) if is_new else links()
        )
        update = updates.plan_pool_update(plan, deployed, given, plan.tags.get(STACK_TAG, pulumi.get_stack()))
        stops = [group.stops for group in update.updates.values() if group.stops]
        for text in stops + [updates.removal(old) for old in update.removed if old.desired]:
            pulumi.log.warn(f"Pool {plan.name}: {text}", self)
        return update

    def _node_group(self, name: str, template: Template, update: GroupUpdate) -> None:
        plan, cluster, group = self._plan, self._cluster, template.group
        old = self._deployed.get(group.name)
        # New tags would make a new version of the template and roll the nodes, so they wait for the next
        # roll.
        staying = None if update.is_replaced or update.is_rolled else old
        tags = staying.tags if staying else template.tags
        # After a roll has failed, the state claims that it is done. A new description forces another roll.
        renewed = f"After version {old.latest_version}" if old else None
        description = staying.description if staying else renewed
        launch = template.declare(name, description, tags, self._child)
        # A preview takes the latest version for unknown after any edit, even one that makes no version.
        version = staying.template_version if staying else launch.latest_version.apply(_whole)
        desired, ignored = self._desired_size(group, old, update)
        is_scarce = plan.is_reserved or plan.gpus or plan.chips.devices
        at_once = math.ceil(group.max / _WAVES)
        # The provider applies a new `max_unavailable` only after a roll in the same update.
        waves = max(min(_WAVES, group.max), math.ceil(old.desired / old.max_unavailable) if old else 0)
        node_group = aws.eks.NodeGroup(
            name,
            node_group_name=update.eks_name,
            cluster_name=cluster.name,
            version=self._eks_version,
            node_role_arn=cluster.node_role_arn,
            subnet_ids=[self._subnets[group.zone]],
            ami_type=None if plan.spec.ami else plan.ami_type,
            capacity_type=updates.capacity_type(group),
            instance_types=list(group.types) if group.types[1:] else None,
            launch_template={"id": launch.id, "version": version},
            scaling_config={
                "min_size": group.min,
                "max_size": pulumi.Output.from_input(desired).apply(lambda nodes: max(nodes, group.max)),
                "desired_size": desired,
            },
            # The default strategy starts spare nodes first, which scarce or reserved capacity cannot provide.
            update_config={
                "max_unavailable": at_once,
                "update_strategy": "MINIMAL" if is_scarce else "DEFAULT",
            },
            # The provider keeps the last setting if this is left out, so it is stated even when it is off.
            node_repair_config={"enabled": self._repair},
            labels=labels_of(plan, group),
            taints=[
                {"key": key, "value": value, "effect": effect}
                for key, value, effect in updates.eks_taints(plan)
            ],
            opts=ResourceOptions(
                parent=self,
                depends_on=cluster.needs,
                ignore_changes=ignored,
                delete_before_replace=True,
                custom_timeouts=CustomTimeouts(update=f"{60 + _MINUTES_A_WAVE * waves}m"),
            ),
        )
        self.machines[update.eks_name] = pulumi.Output.concat(node_group.arn, " ", version)
        if (
            old
            and not update.is_replaced
            and updates.unapplied(plan, group, old)
            and not pulumi.runtime.is_dry_run()
        ):
            after = InvokeOutputOptions(parent=self, depends_on=[node_group])
            read_group(cluster.name, update.eks_name, after).apply(partial(self._require_applied, group))
        # Until the template has the new tags, the Auto Scaling group gives them to new instances.
        waiting = {key: value for key, value in template.tags.items() if tags.get(key) != value}
        for key, value in (autoscaler_tags(plan, group) | waiting).items():
            aws.autoscaling.Tag(
                f"{name}.{key}",
                autoscaling_group_name=node_group.resources[0].autoscaling_groups[0].name,
                tag={"key": key, "value": value, "propagate_at_launch": key in waiting},
                opts=self._child,
            )

    def _require_applied(self, group: NodeGroup, now: DeployedGroup | None) -> None:
        """Fails if AWS lacks a planned value. After a failed update, Pulumi would never send it again."""
        if now and (settings := updates.unapplied(self._plan, group, now)):
            raise pulumi.RunError(
                f"Node group {now.eks_name} does not have the {' and '.join(settings)} of the stack.\n"
                "An earlier update failed, or someone changed it in AWS. Run `pulumi up --refresh`."
            )

    def _desired_size(
        self, group: NodeGroup, old: DeployedGroup | None, update: GroupUpdate
    ) -> tuple[Input[int], list[str]]:
        """Returns the desired size and the changes to ignore.

        The provider sends it whenever a bound changes.
        """
        if not self._plan.autoscaled or (old and old.has_failed):
            return group.min, []
        if not old:
            return group.min, ["scalingConfig.desiredSize"]
        if (old.min, old.max) == (group.min, group.max) and not update.is_replaced:
            return old.desired, ["scalingConfig"]
        if pulumi.runtime.is_dry_run() or not old.autoscaling_group or update.is_replaced:
            return max(old.desired, group.min), []
        # The autoscaler goes on working during the update, so the size is read again at the last moment.
        last = InvokeOutputOptions(parent=self, depends_on=list(self._cluster.needs))
        return desired_size(old.autoscaling_group, last).apply(lambda nodes: max(nodes, group.min)), []


def _whole(number: object) -> str:
    return str(number).removesuffix(".0")


def _checked(name: str, pool: spec.AwsPool, region_name: str, zones: list[str]) -> PoolPlan:
    if pool.existing or pool.provisioner == "karpenter":
        raise pulumi.RunError(f"NodePool {name} makes node groups. Remove `existing` and `provisioner`.")
    region = Region.shipped(region_name)
    plan = plan_pool(name, (name,), pool, region, zones) if region.zones else None
    if plan is None:
        raise pulumi.RunError(f"NodePool {name} needs a `region` and instance types that the catalog has.")
    validation.raise_on_errors(pool_findings(plan, region))
    if missing := sorted(set(plan.zones) - set(zones)):
        raise pulumi.RunError(f"NodePool {name} needs a subnet in {', '.join(missing)}.")
    return plan
