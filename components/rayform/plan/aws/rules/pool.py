"""What cannot work in one pool of EC2 instances."""

import re
from collections.abc import Iterator

from pydantic.alias_generators import to_camel

from rayform.catalog import neuron
from rayform.findings import Finding
from rayform.plan.aws.pools import RESERVED, PoolPlan, Region

SPREAD_LIMIT = 7
# These keys describe nodes. The others say how to make them.
_DESCRIBING = {
    *("instance_type", "nodes", "provisioner", "existing", "zone", "efa", "capacity", "neuron", "price"),
}


def pool_findings(pool: PoolPlan, region: Region) -> Iterator[Finding]:
    for rule in (_types, _unused, _efa, _capacity, _placement):
        yield from rule(pool)
    for name in pool.types:
        offering = region.offering(name)
        if missing := [zone for zone in pool.zones if zone not in offering]:
            fix = f"Use {' or '.join(offering)}." if offering else "Use another type or region."
            message = f"{name} is not offered in {', '.join(missing)}."
            yield Finding(
                "not-in-zone", (*pool.path, "zone" if pool.spec.zone else "instanceType"), message, fix
            )


def provider_findings(pool: PoolPlan, has_existing_cluster: bool) -> Iterator[Finding]:
    given = pool.spec
    if not given.existing:
        return
    if not has_existing_cluster:
        message = "Nobody else provides nodes in an EKS cluster that this stack creates."
        yield Finding("existing-pool", (*pool.path, "existing"), message, "Remove it, or set `eks.existing`.")
    for key in given.model_dump(exclude=_DESCRIBING, exclude_defaults=True):
        message = "rayform does not launch the nodes of an existing pool, so this key would have no effect."
        yield Finding("existing-pool", (*pool.path, to_camel(key)), message, "Remove it.")
    if given.efa and not given.zone:
        message = "EFA does not cross zones, and these nodes may be in any."
        yield Finding("efa-across-zones", (*pool.path, "efa"), message, "Give the pool one `zone`.")


def _types(pool: PoolPlan) -> Iterator[Finding]:
    path, first = (*pool.path, "instanceType"), pool.facts
    chips = neuron.OF_INSTANCE_TYPE
    for name, other in pool.types.items():
        differences = {
            "architecture": other.architecture != first.architecture,
            "CPUs": other.cpu != first.cpu,
            "memory": not 0.9 <= other.memory_mib / first.memory_mib <= 1.1,
            "GPUs": (other.gpus, other.gpu_vendor) != (first.gpus, first.gpu_vendor),
            "Neuron chips": chips.get(name) != chips.get(pool.spec.instance_type[0]),
            "EFAs": pool.spec.efa and other[5:9] != first[5:9],
        }
        if differing := [what for what, differs in differences.items() if differs]:
            message = f"{name} differs from {pool.spec.instance_type[0]} in {' and '.join(differing)}."
            fix = "Give each size of machine its own pool, since a group's pods are all alike."
            yield Finding("mixed-pool", path, message, fix)
    if pool.machine.free_cpu <= 0 or pool.machine.free_mib < 512:
        fix = "Use one with 4 GiB or more."
        yield Finding("small-instance", path, "This type leaves no room for Ray.", fix)


def _unused(pool: PoolPlan) -> Iterator[Finding]:
    name, facts = pool.spec.instance_type[0], pool.facts
    has_chips = re.match(r"(inf|trn|dl)\d", name) and pool.spec.neuron is not False
    if (facts.gpus or has_chips) and not (pool.gpus or pool.chips.devices):
        message = f"rayform has no driver for the accelerators of a {name}, so pods get none of them."
        fix = "Use a type with NVIDIA GPUs, or one of Inferentia's or Trainium's that the catalog knows."
        yield Finding("unused-accelerator", (*pool.path, "instanceType"), message, fix, "warning")
    if pool.spec.disk and pool.machine.nvme and pool.spec.disk > facts.nvme_gb * 10**9 > 0:
        message = (
            f"Images and the pods' scratch space are on the {facts.nvme_gb} GB of NVMe that a {name} has, "
            "so `disk` adds no room for them."
        )
        fix = "Remove `disk`, or set `localStorage: false` to use the root volume instead."
        yield Finding("unused-disk", (*pool.path, "disk"), message, fix, "warning")


def _efa(pool: PoolPlan) -> Iterator[Finding]:
    if not pool.spec.efa:
        return
    if not pool.efas:
        message = f"{pool.spec.instance_type[0]} has no EFA."
        fix = "Remove `efa`, or use a type that has it, most often a family's largest."
        yield Finding("efa-unsupported", (*pool.path, "efa"), message, fix)
    if pool.zones[1:]:
        yield Finding("efa-across-zones", (*pool.path, "zone"), "EFA does not cross zones.", "Keep one zone.")


def _capacity(pool: PoolPlan) -> Iterator[Finding]:
    given, path = pool.spec, (*pool.path, "capacity")
    reserved = [capacity for capacity in given.capacity if capacity in RESERVED]
    if len(reserved) != bool(given.reservation) and not given.existing:
        message = "`reservation` goes with one capacity of `reservation` or `capacity-block`."
        yield Finding("capacity", path, message, "Give both, or neither.")
    elif reserved and (len(given.zone) != 1 or len(pool.types) != 1):
        message = "A reservation is for one type in one zone."
        yield Finding("capacity", path, message, "Give its `instanceType` and its `zone`, and no others.")
    if (pool.strategy == "waterfall") != bool(given.capacity[1:]):
        message = "A waterfall has several capacities, and the other strategies one."
        fix = "Leave `strategy` out, or change `capacity`."
        yield Finding("capacity", (*pool.path, "strategy"), message, fix)
    if pool.strategy == "single" and pool.zones[1:]:
        yield Finding("capacity", (*pool.path, "strategy"), "`single` has one zone.", "Use `split`.")


def _placement(pool: PoolPlan) -> Iterator[Finding]:
    group, path = pool.placement_group, (*pool.path, "placementGroup")
    if group is None:
        return
    if "capacity-block" in pool.spec.capacity:
        message = "A Capacity Block is placed by AWS, and cannot launch into a placement group."
        yield Finding("placement-group", path, message, "Remove `placementGroup`.")
    elif "reservation" in pool.spec.capacity and not group.existing:
        message = "A reservation launches only into the placement group that it was made in."
        fix = "Name that one in `existing`, or remove `placementGroup`."
        yield Finding("placement-group", path, message, fix)
    elif group.strategy == "cluster" and pool.zones[1:] and not pool.spec.efa:
        fix = "Keep one zone."
        yield Finding("placement-group", path, "A cluster placement group lies in one zone.", fix)
    elif group.strategy == "spread" and pool.spec.nodes.max > SPREAD_LIMIT * len(pool.zones):
        message = f"A spread placement group holds {SPREAD_LIMIT} nodes in each zone."
        yield Finding("placement-group", path, message, "Use `partition`, more zones or fewer nodes.")
