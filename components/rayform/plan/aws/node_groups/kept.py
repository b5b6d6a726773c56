"""Keeps a pool's nodes where a newer default would replace them."""

from collections.abc import Iterable
from dataclasses import replace

from rayform.findings import Finding
from rayform.plan.aws.node_groups.updates import DeployedGroup
from rayform.plan.aws.pools import OWN_AMI, PoolPlan
from rayform.plan.rules.earlier_defaults import earlier_default


def pool_as_deployed(pool: PoolPlan, deployed: Iterable[DeployedGroup]) -> tuple[PoolPlan, list[Finding]]:
    """Keeps a running pool off the Neuron driver, which needs an AMI type that a node group cannot
    change to."""
    if not pool.chips.devices or pool.spec.neuron or pool.spec.ami:
        return pool, []
    for group in deployed:
        types = group.identity.instance_types or (group.launch.instance_type,)
        is_same = group.pool == pool.name and pool.types.keys() & set(types) and not group.has_failed
        if is_same and group.identity.ami_type not in (pool.ami_type, OWN_AMI):
            message = "These nodes run without the Neuron driver, so pods get none of their chips."
            fix = "Set `neuron: true`, which replaces the nodes."
            return replace(pool, runs_without_neuron=True), [earlier_default(pool.path, message, fix)]
    return pool, []
