"""What an update does to the machines of an `aws` stack."""

from collections.abc import Iterator

from rayform.findings import Path
from rayform.plan.aws.karpenter.objects import nodes_of
from rayform.plan.aws.machines_seen import SeenMachines
from rayform.plan.aws.node_groups.updates import PoolUpdate, removal
from rayform.plan.aws.pools import SHARED_POOLS
from rayform.plan.aws.resolve import AwsPlan
from rayform.plan.changes.model import Change, Effect, Observation, SeenCluster


def pool_changes(plan: AwsPlan, seen: Observation) -> Iterator[Change]:
    machines = seen.machines or SeenMachines()

    def change(pool: str, effect: Effect, text: str, nodes: frozenset[str]) -> Change:
        hit = tuple(cluster for cluster in seen.clusters if _is_hit(cluster, pool, nodes))
        teams = tuple(sorted(team for team, used in machines.teams.items() if used & nodes))
        return Change("pool", pool, effect, text, _path(plan, pool), hit, teams=teams)

    deployed = {group.pool for group in machines.groups.values()} | machines.karpenter_pools
    for name, pool in plan.node_pools.items():
        if name not in deployed:
            nodes, types = _span(pool.spec.nodes.min, pool.spec.nodes.max), " or ".join(pool.types)
            yield Change("pool", name, "nothing", f"It is new, with {nodes} of {types}.", pool.path)
    for name, update in machines.updates(plan).items():
        for group in update.updates.values():
            if group.stops:
                effect: Effect = "restarts" if group.is_rolled or group.is_replaced else "stops"
                yield change(name, effect, group.stops, machines.nodes_of(group.deployed_name))
        if name in deployed and (text := _resized(update)):
            yield Change("pool", name, "nothing", text, _path(plan, name))
    for old in machines.removed(plan):
        if old.desired:
            yield change(old.pool, "stops", removal(old), machines.nodes_of(old.eks_name))
    for name, claims in machines.outdated(plan).items():
        is_kept = name in plan.karpenter_pools
        why = "It asks Karpenter for other nodes" if is_kept else "It no longer has Karpenter's nodes"
        stopped = frozenset(nodes_of(claims))
        yield change(name, "restarts" if is_kept else "stops", f"{why}: {len(claims)} node(s) stop.", stopped)


def _path(plan: AwsPlan, pool: str) -> Path:
    return plan.node_pools[pool].path if pool in plan.node_pools else ("target", "pools", pool)


def _is_hit(cluster: SeenCluster, pool: str, nodes: frozenset[str]) -> bool:
    if cluster.owner == "service":
        return False
    if pool in SHARED_POOLS:  # These nodes run the DNS servers, the operator and Valkey.
        return bool(nodes) or cluster.machines is None
    return cluster.machines is None or bool(cluster.machines & nodes)


def _span(least: int, most: int) -> str:
    return str(least) if least == most else f"{least} to {most}"


def _resized(update: PoolUpdate) -> str | None:
    old = update.deployed.values()
    before = _span(sum(group.min for group in old), sum(group.max for group in old))
    after = _span(sum(group.min for group in update.groups), sum(group.max for group in update.groups))
    return f"It has {after} node(s) instead of {before}." if old and before != after else None
