"""The vCPU quotas that a stack draws on."""

import re
from collections.abc import Callable, Iterator

from rayform.findings import Finding
from rayform.plan.aws.pools import RESERVED, PoolPlan
from rayform.plan.aws.resolve import AwsPlan

# By the letters that start a type's name: the codes of EC2's on-demand and spot quotas.
_CODES = {
    "[acdhimrtz]|i[ms]": ("L-1216C47A", "L-34B43A08"),
    "g|gr|vt": ("L-DB2E81BA", "L-3819A6DF"),
    "p": ("L-417A185B", "L-7212CCBC"),
    "x": ("L-7295265B", "L-E3A00192"),
    "hpc": ("L-F7808C92", None),
}


def _code(pool: PoolPlan, capacity: str) -> str | None:
    letters = re.split(r"[^a-z]", pool.spec.instance_type[0])[0]
    codes = next((codes for pattern, codes in _CODES.items() if re.fullmatch(pattern, letters)), None)
    # Whoever holds a reservation has the quota for it.
    return codes[capacity == "spot"] if codes and capacity not in RESERVED else None


def quota_findings(plan: AwsPlan, read: Callable[[str], float | None]) -> Iterator[Finding]:
    """`read` gives the account's quota for a code, or None if it cannot."""
    users: dict[str, list[PoolPlan]] = {}
    for pool in plan.node_pools.values():
        for code in filter(None, (_code(pool, capacity) for capacity in pool.spec.capacity)):
            users.setdefault(code, []).append(pool)
    for code, pools in sorted(users.items()):
        # A waterfall can get its nodes from another step.
        least = sum(pool.spec.nodes.min * pool.machine.cpu for pool in pools if not pool.spec.capacity[1:])
        most = sum(pool.spec.nodes.max * pool.machine.cpu for pool in pools)
        path = max(pools, key=lambda pool: pool.spec.nodes.max * pool.machine.cpu).path
        if (quota := read(code)) is None:
            fix = "Allow servicequotas:GetServiceQuota to have it checked."
            yield Finding("vcpu-quota", path, f"EC2's quota {code} could not be read.", fix, "warning")
        elif most > quota:
            yield Finding(
                "vcpu-quota",
                path,
                f"The pools need {least} to {most} vCPUs, and the account's quota {code} is {quota:g}.",
                f"Ask for {most} or more in Service Quotas, under EC2 in {plan.target.region}.",
                "error" if least > quota else "warning",
            )
