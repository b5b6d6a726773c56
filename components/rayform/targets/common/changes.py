"""Warns of what an update will stop, and holds the update back for running jobs if `whenBusy` says so."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import pulumi
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.settings import get_monitor

from rayform.findings import RayformError, printable
from rayform.plan import ClusterPlan
from rayform.targets.common.effects import DesiredState, Live

POLL_SECONDS = 3


def is_mocked() -> bool:
    """Whether the program runs under Pulumi's mocks, where there is no cluster to look at."""
    return isinstance(get_monitor(), MockMonitor)


def when_idle(
    owner: pulumi.Resource,
    plan: ClusterPlan,
    desired: pulumi.Input[DesiredState],
    cluster: pulumi.Output[Any],
) -> pulumi.Output[list[pulumi.Resource]]:
    """Returns a value for `depends_on`, which resolves once the cluster may be changed."""

    async def clear(both: list[Any]) -> list[pulumi.Resource]:
        live, desired = both
        await wait_until_idle(owner, plan, live, partial(live.effects, desired))
        return []

    return pulumi.Output.unsecret(pulumi.Output.all(cluster, desired).apply(clear))


async def wait_until_idle(
    owner: pulumi.Resource, plan: ClusterPlan, live: Live, find_effects: Callable[[], list[str]]
) -> bool:
    """Warns of any effects, does what the cluster's `whenBusy` asks, and says whether it had to wait."""
    policy, subject = plan.spec.when_busy, f"{plan.owner.capitalize()} {plan.name}"
    said: list[str] = []
    try:
        if is_mocked() or not (effects := await asyncio.to_thread(find_effects)):
            return False
        pulumi.log.warn(f"{subject}: {' '.join(effects)}", owner)
        while plan.owner == "cluster" and (running := await asyncio.to_thread(live.running_jobs)):
            more = f" and {len(running) - 5} more" if len(running) > 5 else ""
            busy = printable(f"{subject} runs {', '.join(running[:5])}{more}")
            if policy == "restart" or pulumi.runtime.is_dry_run():
                pulumi.log.warn(f"{busy}, and `whenBusy` is {policy}.", owner)
                return False
            if policy == "refuse":
                raise pulumi.RunError(f"{busy}, and is left as it is.\nTry later, or change its `whenBusy`.")
            if running != said:
                pulumi.log.info(f"{busy}. Waiting for that to end.", owner)
            said = running
            await asyncio.sleep(POLL_SECONDS)
    except RayformError as error:
        if policy != "restart" and not pulumi.runtime.is_dry_run():
            fix = "If it is broken, set `whenBusy: restart` for this update."
            raise pulumi.RunError(f"{subject} may be running jobs: {error}\n{fix}") from None
        pulumi.log.warn(f"{subject} cannot be asked what this update would stop: {error}", owner)
    return bool(said)
