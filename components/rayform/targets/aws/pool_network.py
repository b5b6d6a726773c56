"""The security groups and the placement group of a pool, whoever provisions it."""

from typing import Any

import pulumi_aws as aws
from pulumi import Input, ResourceOptions

from rayform.plan.aws.pools import PoolPlan


def security_groups(
    name: str, pool: PoolPlan, vpc_id: Input[str], of_cluster: Input[str], opts: ResourceOptions
) -> list[Input[str]]:
    """EKS adds the cluster's group only to a launch template that lists none."""
    return [of_cluster, *([_efa_group(name, vpc_id, opts)] if pool.efas else []), *pool.spec.security_groups]


def _efa_group(name: str, vpc_id: Input[str], opts: ResourceOptions) -> Input[str]:
    """EFA's packets have no IP address, and match only a rule by group."""
    everything: Any = {"protocol": "-1", "from_port": 0, "to_port": 0, "self": True}
    return aws.ec2.SecurityGroup(
        f"{name}.efa",
        vpc_id=vpc_id,
        description="EFA between the nodes of a pool",
        ingress=[everything | {"description": "From itself"}],
        egress=[everything | {"description": "To itself"}],
        opts=opts,
    ).id


def placement_group(name: str, pool: PoolPlan, opts: ResourceOptions) -> Input[str] | None:
    """Returns the group's name."""
    if (group := pool.placement_group) is None or group.existing:
        return group.existing if group else None
    partitions = group.partitions if group.strategy == "partition" else None
    return aws.ec2.PlacementGroup(name, strategy=group.strategy, partition_count=partitions, opts=opts).name
