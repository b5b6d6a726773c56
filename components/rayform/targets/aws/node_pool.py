"""A pool of EC2 instances: its launch templates and managed node groups."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Self

import pulumi
import pulumi_aws as aws
from pulumi import CustomTimeouts, Input, InvokeOutputOptions, Output, ResourceOptions

from rayform import spec
from rayform.args import AwsPoolArgs
from rayform.findings import suggest
from rayform.inputs import validation
from rayform.inputs.component import Component
from rayform.inputs.outputs import known, without_placeholders
from rayform.plan.aws.charts import AUTOSCALER, called_for, has_ranks, is_rayforms
from rayform.plan.aws.node_groups import updates
from rayform.plan.aws.node_groups.groups import (
    USUAL_ORDER,
    NodeGroup,
    autoscaler_tags,
    labels_of,
    node_groups,
)
from rayform.plan.aws.node_groups.updates import DeployedGroup, GroupUpdate, Links, PoolUpdate
from rayform.plan.aws.pools import RESERVED, PoolPlan, Region, plan_pool
from rayform.plan.aws.rules.pool import pool_findings
from rayform.targets.aws import controllers, pool_network
from rayform.targets.aws.handle import EksHandle
from rayform.targets.aws.launch_template import Template
from rayform.targets.aws.lookup import deployed_groups, desired_size, read_group
from rayform.targets.aws.own_ami import Boot, boot
from rayform.targets.aws.parts import DeclaredPool, EksParts, OfEks, parts_of
from rayform.targets.aws.pool_guard import cleared_update
from rayform.targets.kubernetes.host import PoolShape

# A group is rolled in at most this many waves. EKS allows each 15 minutes to drain and 15 to boot.
_WAVES, _MINUTES_A_WAVE = 10, 32


class NodePool(Component):
    """A pool of EC2 instances, as EKS managed node groups.

    In an `EksCluster`, the first pool that needs a device plugin or Cluster Autoscaler installs it. The
    constructor waits for the cluster, since it reads the node groups that run there.
    """

    shape: PoolShape
    """What a node offers to pods: `cpu`, `memory`, `gpus` and `efas`."""
    node_groups: dict[str, aws.eks.NodeGroup]
    """The managed node groups, one for each zone and kind of capacity."""
    launch_templates: dict[str, aws.ec2.LaunchTemplate]
    """The launch template of each node group."""
    security_group_ids: list[Output[str]]
    """The security groups of the nodes: the cluster's, that for EFA, and your own."""
    placement_group: Output[str] | None
    """The name of the pool's placement group, if it has one."""

    def __init__(
        self,
        name: str,
        pool: AwsPoolArgs | spec.AwsPool,
        *,
        cluster: OfEks | EksHandle,
        subnets: Mapping[str, Input[str]] | None = None,
        region: str | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        """
        :param pool: The keys of one pool of the `aws` target.
        :param cluster: An `EksCluster`, or an `EksHandle` for a cluster of your own.
        :param subnets: The ID of a private subnet for each zone ID. By default they are the `EksCluster`'s.
        :param region: The region. By default it is the `EksCluster`'s.
        """
        wanted, given = validation.validated(spec.AwsPool, pool)
        parts, handle = parts_of(cluster), cluster if isinstance(cluster, EksHandle) else cluster.cluster
        subnets = subnets or (parts.subnets if parts else {})
        plan = _checked(name, wanted, parts, region, sorted(subnets))
        if parts and cluster is not handle:
            plan, opts = plan.on_machines(parts.target.machines), parts.with_providers(opts)
        with validation.without_traceback():
            self._declare(
                name, plan, handle, subnets, given.options(opts), region=region, is_known=given.is_known
            )
            charts = controllers.require(parts, called_for(parts.target, [plan], ())) if parts else []
        # A handle stands for a cluster in which rayform adds nothing for the Ray clusters.
        self.shape = replace(
            self.shape, _needs=(self, *charts), _host=None if cluster is handle else self.shape._host
        )

    def _declare(
        self,
        name: str,
        plan: PoolPlan,
        cluster: EksHandle,
        subnets: Mapping[str, Input[str]],
        opts: ResourceOptions,
        update: PoolUpdate | None = None,
        monitored: bool = False,
        region: str | None = None,
        is_known: bool = True,
    ) -> Self:
        """Without the `update` that a guard has cleared, the pool looks for itself.

        `monitored` says that EKS's node monitoring agent runs on the nodes. It is the default of `repair`.
        """
        self._register("NodePool", name, plan.spec, opts)
        self._plan, self._cluster, self._subnets = plan, cluster, subnets
        self._child = ResourceOptions(parent=self)
        self._repair = monitored if plan.spec.repair is None else plan.spec.repair
        # The version of an own AMI is that of its kubelet, and EKS refuses to be told another.
        self._eks_version = None if plan.spec.ami else cluster.version
        groups = pool_network.security_groups(
            name, plan, cluster.vpc_id, cluster.security_group_id, self._child
        )
        placement = pool_network.placement_group(name, plan, self._child, partial(self._has_moved, update))
        self.security_group_ids = [Output.from_input(without_placeholders(group)) for group in groups]
        self.placement_group = (
            None if placement is None else Output.from_input(without_placeholders(placement))
        )
        booting = boot(plan, cluster.name, cluster.details, self)

        if update is None:
            links = partial(self._links, booting)
            update = cleared_update(self, plan, cluster, region, links, is_known)
        self._deployed = update.deployed
        self._machines: dict[str, Input[str]] = {}
        self.node_groups, self.launch_templates = {}, {}
        most = sum(group.max for group in update.groups)
        if most > sum(group.max for group in node_groups(plan)) and not plan.is_suspended:
            pulumi.log.warn(
                f"Pool {plan.name} keeps room for {most} nodes, so that none of its running nodes stops. "
                "Run `pulumi up` again once the autoscaler has removed the idle ones.",
                self,
            )
        for group in update.groups:
            reservation = plan.spec.reservation if group.capacity in RESERVED else None
            template = Template(plan, group, groups, placement, reservation, booting)
            self._node_group(f"{name}.{group.name}", template, update.updates[group.name])

        if parts := parts_of(cluster):
            leaving = [old.eks_name for old in update.removed]
            found = ((group, update.updates[group.name]) for group in update.groups)
            emptied = {own.eks_name: group.min for group, own in found if self._is_emptied(group)}
            parts.pools[plan.name] = DeclaredPool(
                plan, self, self._machines, leaving, _sizes(plan, update), emptied
            )
        self.shape = PoolShape(plan.name, plan.node_capacity, (self,), parts.host if parts else None)
        self.register_outputs({})
        return self

    def _has_moved(self, update: PoolUpdate | None) -> bool:
        deployed = update.deployed if update else deployed_groups(self._cluster.name, self, self._plan.name)
        return updates.has_moved(self._plan, deployed)

    def _links(self, booting: Boot) -> Links:
        """Waits for the resources that the node groups refer to."""
        cluster = self._cluster
        return Links(
            subnets={zone: known(self._subnets[zone]) for zone in self._plan.zones},
            role=known(cluster.node_role_arn),
            security_groups=frozenset(map(known, self.security_group_ids)),
            placement_group="" if self.placement_group is None else known(self.placement_group),
            reservation=self._plan.spec.reservation or "",
            user_data=known(booting.user_data),
            version=None if cluster.version is None else known(cluster.version),
        )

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
        waiting_keys = ResourceOptions(
            ignore_changes=["userData", "blockDeviceMappings"] if staying else None
        )
        launch = template.declare(name, description, tags, self._child.merge(waiting_keys))
        # A preview takes the latest version for unknown after any edit, even one that makes no version.
        version = staying.template_version if staying else launch.latest_version.apply(_whole)
        desired, ignored = self._desired_size(group, old, update)
        is_scarce = plan.is_reserved or plan.has_accelerators
        at_once = math.ceil(group.max / _WAVES)
        # The provider applies a new `max_unavailable` only after a roll in the same update.
        waves = max(min(_WAVES, group.max), math.ceil(old.desired / old.max_unavailable) if old else 0)
        node_group = aws.eks.NodeGroup(
            name,
            node_group_name=update.eks_name,
            cluster_name=cluster.name,
            version=self._eks_version,
            release_version=update.release,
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
        self.node_groups[group.name], self.launch_templates[group.name] = node_group, launch
        self._machines[update.eks_name] = pulumi.Output.concat(node_group.arn, " ", version)
        if (
            old
            and not (update.is_replaced or self._is_emptied(group))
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

    def _is_emptied(self, group: NodeGroup) -> bool:
        old = self._deployed.get(group.name)
        return bool(old and group.min and not (old.min or old.desired))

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
        if self._plan.is_suspended or not self._plan.autoscaled or (old and old.has_failed):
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


def _sizes(plan: PoolPlan, update: PoolUpdate) -> dict[str, tuple[int, int | None]]:
    """The gate itself waits for a Capacity Block's nodes."""
    groups = (group for group in update.groups if group.capacity != "capacity-block")
    return {
        update.updates[group.name].eks_name: (group.min, 0 if plan.is_suspended else None) for group in groups
    }


def _whole(number: object) -> str:
    return str(number).removesuffix(".0")


def _checked(
    name: str, pool: spec.AwsPool, parts: EksParts | None, region: str | None, zones: list[str]
) -> PoolPlan:
    if pool.existing or pool.provisioner == "karpenter":
        raise pulumi.RunError(f"NodePool {name} makes node groups. Remove `existing` and `provisioner`.")
    if parts and name in parts.pools:
        raise pulumi.RunError(f"The cluster has a pool {name} already. Give this one another name.")
    where = parts.plan.region if parts else Region.shipped(region or "")
    if not (where.zones and zones):
        raise pulumi.RunError(f"NodePool {name} needs `subnets`, and a `region` that the catalog has.")
    if not (plan := plan_pool(name, (name,), pool, where, zones, parts.target.tags if parts else None)):
        unknown = next(each for each in pool.instance_type if not where.facts(each))
        raise pulumi.RunError(
            f"The catalog has no type {unknown}. {suggest(unknown, where.catalog.types)[:200]}"
        )
    validation.raise_on_errors(pool_findings(plan, where))
    if missing := sorted(set(plan.zones) - set(zones)):
        raise pulumi.RunError(
            f"NodePool {name} needs a subnet in {', '.join(missing)}. Add that to the `zones` of the network."
        )
    if parts is None:
        return plan
    is_usual = list(pool.capacity) == [kind for kind in USUAL_ORDER if kind in pool.capacity]
    if (
        pool.capacity[1:]
        and is_rayforms(AUTOSCALER, parts.target)
        and (has_ranks(parts.plan) or not is_usual)
    ):
        raise pulumi.RunError(
            f"The cluster's autoscaler would not try the capacities of NodePool {name} in order. Put it "
            f"into the stack of an Environment. Without one, keep to: {', '.join(USUAL_ORDER)}."
        )
    return plan
