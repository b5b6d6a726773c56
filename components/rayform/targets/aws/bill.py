"""Tells whoever deploys what the stack costs, since a failed update leaves its machines running."""

import pulumi

from rayform.plan.aws.cost import cost, tariff
from rayform.plan.aws.resolve import AwsPlan
from rayform.plan.changes.model import Observation
from rayform.targets.kubernetes.bill import with_prices


def _how_to_stop() -> str:
    return (
        f"`pulumi destroy --stack {pulumi.get_stack()}` stops that, and ends any running work. "
        "Retained data and reservations stay."
    )


def transformation(plan: AwsPlan) -> pulumi.ResourceTransformation:
    total, types = cost(plan), {name for pool in plan.all_pools.values() for name in pool.types}
    prices = {"fixed": total.fixed, "tariff": tariff(plan, types).model_dump(), "most": total.ceiling}
    return with_prices(prices | {"stop": _how_to_stop()})


def announce(plan: AwsPlan, seen: Observation, owner: pulumi.Resource) -> None:
    """A provider's own failure ends the program at once, so an update that starts machines says it first.

    Pulumi repeats the message at the end.
    """
    groups = seen.machines.groups.values() if seen.machines else ()
    running = {old.pool for old in groups if old.desired and not old.has_failed}
    starts = any(
        pool.spec.nodes.min and not pool.is_suspended
        for name, pool in plan.node_group_pools.items()
        if name not in running
    )
    if starts and not pulumi.runtime.is_dry_run():
        floor = f"${cost(plan).floor:,.2f} an hour"
        pulumi.log.info(
            f"With its nodes started, the stack costs {floor}, even if this update fails. {_how_to_stop()}",
            owner,
        )
