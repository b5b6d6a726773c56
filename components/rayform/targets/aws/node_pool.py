"""A pool of EC2 instances: its launch templates and managed node groups."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pulumi
import pulumi_aws as aws
from pulumi import Input, ResourceOptions

from rayform import blocks, spec
from rayform.late import Late
from rayform.plan.aws.machines import efa_interfaces
from rayform.plan.aws.pool_rules import pool_findings
from rayform.plan.aws.pools import RESERVED, NodeGroup, PoolPlan, Region, plan_pool
from rayform.plan.shape import Shape

_CAPACITY_TYPES = {"spot": "SPOT", "capacity-block": "CAPACITY_BLOCK"}


@dataclass(frozen=True)
class EksHandle:
    """The EKS cluster that a pool joins."""

    name: Input[str]
    vpc_id: Input[str]
    security_group_id: Input[str]
    node_role_arn: Input[str]
    version: Input[str] | None = None
    """Given, the nodes follow the control plane's upgrades."""
    needs: Sequence[pulumi.Resource] = ()


class NodePool(pulumi.ComponentResource):
    """`subnets` are private ones, by zone ID. A pool given as a spec also needs its `region`."""

    shape: Shape
    """For a `RayCluster`'s `pools`."""

    def __init__(
        self,
        name: str,
        pool: spec.AwsPool | blocks.Block | PoolPlan,
        *,
        cluster: EksHandle,
        subnets: Mapping[str, Input[str]],
        region: str = "",
        opts: ResourceOptions | None = None,
    ) -> None:
        def planned(block: Any) -> PoolPlan:
            if isinstance(block, PoolPlan):
                return block
            return _checked(name, blocks.checked(spec.AwsPool, block), region, sorted(subnets))

        self._late = Late(pool, planned, only=("reservation", "existing"))
        plan = self._late.draft
        super().__init__("rayform:index:NodePool", name, None, opts)
        self._plan, self._cluster, self.shape = plan, cluster, plan.shape
        self._child = ResourceOptions(parent=self)
        # EKS adds the cluster's group only to a launch template that lists none.
        self._security_groups = [cluster.security_group_id, *([self._efa_group(name)] if plan.efas else [])]
        placement = self._placement_group(name)
        for group in plan.node_groups:
            own_name = f"{name}.{group.name}"
            self._node_group(
                own_name, group, self._launch_template(own_name, group, placement), subnets[group.zone]
            )
        self.register_outputs({})

    def _efa_group(self, name: str) -> Input[str]:
        """EFA's packets have no IP address, so only a rule that names the group lets them out."""
        return aws.ec2.SecurityGroup(
            f"{name}.efa",
            vpc_id=self._cluster.vpc_id,
            description="EFA between the nodes of a pool",
            ingress=[
                {"description": "From itself", "protocol": "-1", "from_port": 0, "to_port": 0, "self": True}
            ],
            egress=[
                {"description": "To itself", "protocol": "-1", "from_port": 0, "to_port": 0, "self": True}
            ],
            opts=self._child,
        ).id

    def _placement_group(self, name: str) -> Input[str] | None:
        group = self._plan.placement_group
        if group is None or group.existing:
            return self._late(lambda real: real.placement_group.existing if real.placement_group else None)
        partitions = group.partitions if group.strategy == "partition" else None
        return aws.ec2.PlacementGroup(
            name, strategy=group.strategy, partition_count=partitions, opts=self._child
        ).name

    def _launch_template(
        self, name: str, group: NodeGroup, placement: Input[str] | None
    ) -> aws.ec2.LaunchTemplate:
        plan = self._plan
        interfaces = [
            aws.ec2.LaunchTemplateNetworkInterfaceArgs(
                network_card_index=interface.card,
                device_index=interface.device,
                interface_type=interface.kind,
                security_groups=self._security_groups,
                delete_on_termination="true",
            )
            for interface in (efa_interfaces(plan.facts) if plan.efas else ())
        ]
        disk = aws.ec2.LaunchTemplateBlockDeviceMappingEbsArgs(
            volume_size=plan.disk_gib, volume_type="gp3", encrypted="true", delete_on_termination="true"
        )
        target = aws.ec2.LaunchTemplateCapacityReservationSpecificationCapacityReservationTargetArgs(
            capacity_reservation_id=self._late(lambda real: real.spec.reservation)
        )
        reservation = aws.ec2.LaunchTemplateCapacityReservationSpecificationArgs(
            capacity_reservation_target=target
        )
        tags = {**plan.tags, "Name": f"rayform-{group.name}"}
        return aws.ec2.LaunchTemplate(
            name,
            name_prefix="rayform-",
            # A type that stands here can change without replacing the node group.
            instance_type=None if group.types[1:] else group.types[0],
            user_data=base64.b64encode(plan.machine.user_data().encode()).decode(),
            # IMDSv2, and one hop, which keeps pods from the node's own role.
            metadata_options={
                "http_endpoint": "enabled",
                "http_tokens": "required",
                "http_put_response_hop_limit": 1,
            },
            block_device_mappings=[
                aws.ec2.LaunchTemplateBlockDeviceMappingArgs(device_name="/dev/xvda", ebs=disk)
            ],
            network_interfaces=interfaces or None,
            vpc_security_group_ids=None if interfaces else self._security_groups,
            placement=None if placement is None else {"group_name": placement},
            capacity_reservation_specification=reservation if group.capacity in RESERVED else None,
            instance_market_options={"market_type": "capacity-block"}
            if group.capacity == "capacity-block"
            else None,
            tag_specifications=[{"resource_type": kind, "tags": tags} for kind in ("instance", "volume")],
            opts=self._child,
        )

    def _node_group(
        self, name: str, group: NodeGroup, template: aws.ec2.LaunchTemplate, subnet: Input[str]
    ) -> None:
        plan, cluster = self._plan, self._cluster
        node_group = aws.eks.NodeGroup(
            name,
            node_group_name=group.name,
            cluster_name=cluster.name,
            version=cluster.version,
            node_role_arn=cluster.node_role_arn,
            subnet_ids=[subnet],
            ami_type=plan.ami_type,
            capacity_type=_CAPACITY_TYPES.get(group.capacity, "ON_DEMAND"),
            instance_types=list(group.types) if group.types[1:] else None,
            launch_template={"id": template.id, "version": template.latest_version.apply(_whole)},
            scaling_config={"min_size": group.min, "max_size": group.max, "desired_size": group.min},
            # The default starts spare nodes first, which scarce or reserved capacity cannot give.
            update_config={
                "max_unavailable": 1,
                "update_strategy": "MINIMAL" if plan.is_reserved or plan.gpus else "DEFAULT",
            },
            labels=plan.labels_of(group),
            taints=[
                {
                    "key": key,
                    "value": taint.value,
                    "effect": re.sub("(?<=.)([A-Z])", r"_\1", taint.effect).upper(),
                }
                for key, taint in plan.taints.items()
            ],
            opts=ResourceOptions(
                parent=self,
                depends_on=cluster.needs,
                ignore_changes=["scalingConfig.desiredSize"] if plan.autoscaled else [],
                delete_before_replace=True,
            ),
        )
        for key, value in plan.autoscaler_tags(group).items():
            aws.autoscaling.Tag(
                f"{name}.{key}",
                autoscaling_group_name=node_group.resources[0].autoscaling_groups[0].name,
                tag={"key": key, "value": value, "propagate_at_launch": False},
                opts=self._child,
            )


def _whole(number: object) -> str:
    return str(number).removesuffix(".0")


def _checked(name: str, pool: spec.AwsPool, region_name: str, zones: list[str]) -> PoolPlan:
    region = Region.shipped(region_name)
    plan = plan_pool(name, (name,), pool, region, zones) if region.zones else None
    if plan is None:
        raise pulumi.RunError(f"NodePool {name} needs a `region` and instance types that the catalog has.")
    blocks.judge(pool_findings(plan, region))
    if missing := sorted(set(plan.zones) - set(zones)):
        raise pulumi.RunError(f"NodePool {name} needs a subnet in {', '.join(missing)}.")
    return plan
