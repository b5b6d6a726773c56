"""Derives the whole plan of the `aws` target."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from rayform import spec
from rayform.catalog.instances import Catalog
from rayform.plan import ClusterPlan, GroupPlan, Plan, fault_tolerance, resolve_cluster
from rayform.plan.aws.machines import Machine
from rayform.plan.aws.network import NetworkPlan, control_zones, plan_network
from rayform.plan.aws.pools import SYSTEM, PoolPlan, Region, plan_pool
from rayform.plan.merge import merge
from rayform.plan.objects import Json
from rayform.plan.pods import volume_name
from rayform.plan.resolve import assemble, cluster_specs
from rayform.plan.scale import Scale
from rayform.plan.shape import Shape
from rayform.spec import aws
from rayform.spec.network import Door
from rayform.spec.values import MI

# What a group without a pool runs on: the smallest of these that holds it and that the zone offers.
_FAMILIES = ("m7i", "m6i", "m5", "r7i", "r6i", "r5")
_SIZES = ("large", "xlarge", "2xlarge", "4xlarge", "8xlarge", "12xlarge", "16xlarge", "24xlarge", "48xlarge")
_LOAD_BALANCER = "service.beta.kubernetes.io/aws-load-balancer"
_Door = TypeVar("_Door", bound=Door)


@dataclass(frozen=True)
class AwsPlan(Plan):
    target: aws.AwsTarget
    region: Region
    network: NetworkPlan
    node_pools: dict[str, PoolPlan]
    """The stack's own, one for each group that names none, and the system's."""
    scale: Scale
    has_alb: bool = False


def resolve_aws(stack: spec.Stack, target: aws.AwsTarget, catalog: Catalog) -> AwsPlan:
    services = {n: s.model_copy(update={"expose": _on_aws(s.expose)}) for n, s in stack.services.items()}
    stack = stack.model_copy(update={"services": services})
    region = Region(target.region, catalog, target.instance_types)
    control = control_zones(target.network, region.zones)
    usual = target.network.zones or control
    planned = (
        plan_pool(name, ("target", "pools", name), pool, region, usual) for name, pool in target.pools.items()
    )
    pools = {pool.name: pool for pool in planned if pool}

    clusters = []
    for at, cluster in cluster_specs(stack):
        draft = resolve_cluster(stack, at, cluster, _shapes(pools))
        bound = {group.name: group.spec for group in draft.groups}
        for group in draft.groups:
            if own := _own_pool(draft, group, region, control[:1] if group.is_head else usual):
                pools[own.name] = own
                size: Json = {"cpu": group.cpu, "memory": group.memory, "pool": own.name}
                # A service's or a job's pool has a range of its own, which the group must not take over.
                size |= {} if group.is_head else {"replicas": group.replicas}
                bound[group.name] = group.spec.model_copy(update=size)
        exposed = {key: _on_aws(door) for key, door in cluster.expose.items()}
        changes = {"head": bound.pop(spec.HEAD), "workers": bound, "expose": exposed}
        final = resolve_cluster(stack, at, cluster.model_copy(update=changes), _shapes(pools))
        head, *workers = (_with_storage(final, group, target) for group in final.groups)
        clusters.append(replace(final, head=head, workers=tuple(workers)))

    scale = Scale.of(clusters, sum(pool.spec.nodes.max for pool in pools.values()))
    if not target.eks.existing and (system := system_pool(region, control, scale)):
        pools[SYSTEM] = system
    pools = {key: replace(pool, tags=target.tags) for key, pool in sorted(pools.items())}
    network = plan_network(target.network, target.region, control, nodes_by_zone(target, pools.values()))
    plan = assemble(stack, clusters, _shapes(pools))
    return AwsPlan(**vars(plan), region=region, network=network, node_pools=pools, scale=scale)


def _shapes(pools: dict[str, PoolPlan]) -> dict[str, Shape]:
    return {key: pool.shape for key, pool in pools.items()}


def nodes_by_zone(target: aws.AwsTarget, pools: Iterable[PoolPlan]) -> Counter[str]:
    """The most nodes in each zone in use."""
    nodes = Counter({item.zone: 0 for item in target.filesystems.values() if item.zone})
    for pool in pools:
        for group in pool.counted_groups:
            nodes[group.zone] += group.max
    return nodes


def _smallest(region: Region, zones: Sequence[str], cpu: float, memory: int) -> str | None:
    for name in (f"{family}.{size}" for size in _SIZES for family in _FAMILIES):
        if (facts := region.facts(name)) and set(zones) <= set(region.offering(name)):
            machine = Machine.of({name: facts}, efa=False)
            if machine.free_cpu >= cpu and machine.free_mib * MI >= memory:
                return name
    return None


def system_pool(region: Region, zones: Sequence[str], scale: Scale) -> PoolPlan | None:
    """Two nodes for CoreDNS, the operator and the autoscaler."""
    cpu, mib = scale.system_node
    if not zones or not (name := _smallest(region, zones, cpu, mib * MI)):
        return None
    pool = aws.AwsPool(
        instance_type=(name,), nodes=spec.Replicas(min=2, max=2), zone=tuple(zones), disk=30 * 2**30
    )
    return plan_pool(SYSTEM, ("target", "eks"), pool, region, zones)


def _own_pool(
    cluster: ClusterPlan, group: GroupPlan, region: Region, zones: Sequence[str]
) -> PoolPlan | None:
    """On-demand nodes for a group that names no pool, one for each replica."""
    sidecar = group.is_head and cluster.autoscaled  # Ray's autoscaler, beside the head.
    cpu, memory = group.cpu + 0.5 * sidecar, group.memory + 512 * MI * sidecar
    if group.is_head and fault_tolerance.has_password(cluster):
        cpu, memory = cpu + fault_tolerance.RELAY_CPU, memory + fault_tolerance.RELAY_MEMORY
    if group.spec.pool or group.gpus or not zones or not (name := _smallest(region, zones, cpu, memory)):
        return None
    # The dot keeps it apart from the stack's own pools.
    label = f"{cluster.name}.{group.name}"
    if len(label) > 40:
        label = f"{label[:30]}x.{hashlib.sha256(label.encode()).hexdigest()[:8]}"
    # A job's nodes come and go with it, and a service has two clusters while it is upgraded.
    nodes = spec.Replicas(
        min=0 if cluster.owner == "job" else group.replicas.min,
        max=group.replicas.max * (2 if cluster.service else 1),
    )
    pool = aws.AwsPool(instance_type=(name,), nodes=nodes, zone=tuple(zones))
    return plan_pool(label, group.path, pool, region, zones)


def has_buckets(target: aws.AwsTarget, cluster: str) -> bool:
    return any(bucket.admits(cluster) for bucket in target.buckets.values())


def _with_storage(cluster: ClusterPlan, group: GroupPlan, target: aws.AwsTarget) -> GroupPlan:
    pod: Json = {"serviceAccountName": cluster.name} if has_buckets(target, cluster.name) else {}
    lustre = {
        mount.claim: volume_name(path)
        for path, mount in sorted(cluster.spec.mounts.items(), reverse=True)
        if mount.claim in target.filesystems and target.filesystems[mount.claim].kind == "lustre"
    }
    if group.is_head and lustre:
        # A new Lustre file system belongs to root, and its driver has no way to change that.
        paths = {f"/lustre/{claim}": volume for claim, volume in sorted(lustre.items())}
        opener = {
            "name": "open-lustre",
            "image": group.image,
            "command": ["chmod", "1777", *paths],
            "securityContext": {"runAsUser": 0, "runAsNonRoot": False},
            "volumeMounts": [{"name": volume, "mountPath": path} for path, volume in paths.items()],
        }
        pod["initContainers"] = [opener]
    return replace(group, pod_additions=merge(group.pod_additions, {"spec": pod}))


def _on_aws(door: _Door) -> _Door:
    if door.service_type != "LoadBalancer":
        return door
    ours = {f"{_LOAD_BALANCER}-type": "nlb", f"{_LOAD_BALANCER}-cross-zone-load-balancing-enabled": "true"}
    # EKS's own controller reads the first, and the AWS Load Balancer Controller the second.
    ours |= {} if door.public else {f"{_LOAD_BALANCER}-internal": "true"}
    ours[f"{_LOAD_BALANCER}-scheme"] = "internet-facing" if door.public else "internal"
    return door.model_copy(update={"annotations": ours | door.annotations})
