"""Pools that describe nodes which someone else provides, and how pods find those nodes."""

from dataclasses import replace

from rayform.plan.aws.pools import ZONE_LABEL, PoolPlan
from rayform.plan.merge import merge
from rayform.plan.pools.capacity import TYPE_LABEL, UNDISRUPTED, NodeCapacity

CAPACITY_TYPE_LABEL = "karpenter.sh/capacity-type"
# Karpenter calls an on-demand instance `reserved` if a reservation happens to cover it.
_CAPACITY_TYPES = {
    "on-demand": ("on-demand", "reserved"),
    "spot": ("spot",),
    "reservation": ("reserved",),
    "capacity-block": ("reserved",),
}


def _required_labels(pool: PoolPlan) -> dict[str, list[str]]:
    """A NodePool may allow hundreds of types. The pods ask for those that were planned and priced."""
    given, labels = pool.spec, {TYPE_LABEL: sorted(pool.types), ZONE_LABEL: list(pool.zones)}
    labels["kubernetes.io/arch"] = ["arm64" if pool.facts.architecture == "arm64" else "amd64"]
    if pool.by_karpenter:
        labels[CAPACITY_TYPE_LABEL] = sorted(
            {own for kind in given.capacity for own in _CAPACITY_TYPES[kind]}
        )
    return {key: values for key, values in labels.items() if values}


def node_labels(pool: PoolPlan) -> dict[str, list[str]]:
    """The labels by which a node of the pool is known."""
    selector = pool.spec.existing.node_selector if pool.spec.existing else {}
    return _required_labels(pool) | {key: [value] for key, value in selector.items()}


def node_capacity(pool: PoolPlan) -> NodeCapacity:
    """What a node of any pool offers, whoever provides it."""
    node = pool.node_capacity
    if pool.by_karpenter:
        node = replace(node, by_karpenter=True, pod_template=merge(node.pod_template, UNDISRUPTED))
    if pool.spec.existing is None:
        return node
    return replace(
        node,
        placement=pool.spec.existing,
        ephemeral_storage=None,
        required_labels=_required_labels(pool),
        build=" ".join(sorted(pool.types)),
    )
