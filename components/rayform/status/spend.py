"""What a stack costs right now, and how much of that stands idle."""

import time

from rayform.plan import ClusterPlan, GroupPlan
from rayform.plan.offer import group_price
from rayform.status.deployed import DeployedStack
from rayform.status.model import ClusterStatus, Spend, Status


def _busy_share(group: GroupPlan, cluster: ClusterStatus | None) -> float:
    """Ray reports use only for the whole cluster. A node counts by its accelerators, if it has any."""
    offered = (name for name in ("GPU", "neuron_cores", "CPU") if group.resources.get(name))
    usage = cluster.resources.get(next(offered, "")) if cluster else None
    return usage.used / usage.total if usage else 1


def _nodes(status: Status, cluster: ClusterPlan) -> list[tuple[GroupPlan, int, float]]:
    """Each group with its live nodes, and the share of them that is in use."""
    if cluster.owner == "job":
        runs = sum(
            run.status == "running" for job in status.jobs if job.name == cluster.name for run in job.runs
        )
        return [(group, runs * group.replicas.min, 1) for group in cluster.members]
    own = next(each for each in status.clusters if each.name == cluster.name)
    alive = {group.name: group.min if group.alive is None else group.alive for group in own.groups}
    return [(group, alive.get(group.name, 0), _busy_share(group, own)) for group in cluster.members]


def spend(stack: DeployedStack, status: Status) -> Spend | None:
    """Also fills in what each idle cluster has cost."""
    plan, cost = stack.plan, stack.target.cost(stack.plan)
    groups = [each for cluster in plan.all_clusters for each in _nodes(status, cluster)]
    for cluster, seen in zip(plan.standing, status.clusters, strict=True):
        prices = [(group_price(group, plan.site, cost) or 0) * n for group, n, _ in _nodes(status, cluster)]
        if seen.idle_since and any(prices):
            seen.idle_cost = round(sum(prices) * (time.time() - seen.idle_since) / 3600, 2)
    machines = stack.target.machine_prices(plan, stack.any_access) if cost.lines else None
    if machines is None:
        priced = [
            (price * n, busy)
            for group, n, busy in groups
            if (price := group_price(group, plan.site, cost)) is not None
        ]
        hourly, idle = sum(price for price, _ in priced), sum(price * (1 - busy) for price, busy in priced)
        return Spend(hourly=round(hourly, 4), idle=round(idle, 4)) if priced else None
    idle = 0
    of_teams = [(pool, use.hourly or 0) for team in status.teams for pool, use in team.pools.items()]
    for pool in {*(str(group.spec.pool) for group, _, _ in groups), *(pool for pool, _ in of_teams)}:
        # A machine without a pod is idle too, so the pool's machines are counted and not its pods.
        price, own = machines.get(pool, 0), [each for each in groups if each[0].spec.pool == pool]
        in_use = sum((group_price(group, plan.site, cost) or 0) * n * busy for group, n, busy in own)
        admitted = [hourly for name, hourly in of_teams if name == pool]
        has_pods_only_in_use = all(busy == 1 for _, _, busy in own) and any(n for _, n, _ in own)
        idle += 0 if has_pods_only_in_use and not admitted else max(0, price - in_use - sum(admitted))
    return Spend(hourly=round(cost.fixed + sum(machines.values()), 4), idle=round(idle, 4))
