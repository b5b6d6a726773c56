"""Runs the checks in order, and prints one line when each starts and one when it ends."""

from __future__ import annotations

import json
import signal
import sys
import time
from typing import Any

import ray

from .checks import CHECKS, Check, Result, cause
from .cluster import Cluster
from .plan import read_plan


def _run(check: Check, cluster: Cluster, failed: list[str]) -> Result:
    if blockers := [name for name in failed if name in check.needs]:
        return Result("skipped", "the check runs", f"the {blockers[-1]} check failed")
    try:
        return CHECKS[check](cluster)
    except Exception as error:
        return Result("fail", "the check runs to its end", cause(error), "Read the head's Ray logs.")


def main(request: dict[str, Any]) -> None:
    def send(**message: Any) -> None:
        print(f"\n{request['marker']}{json.dumps(message)}", flush=True)

    ray.init(address="auto", log_to_driver=False, logging_level="error")
    # Ray stops a job with SIGTERM. Exiting by exception lets each check remove what it made.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    cluster = Cluster(plan := read_plan(request["plan"]))
    failed: list[str] = []
    for check in sorted(CHECKS, key=lambda check: check.position):
        if not check.applies(plan) or (check.weight == "heavy" and plan.applications):
            continue
        send(name=check.name, starts_nodes=check.starts_nodes)
        start = time.monotonic()
        result = _run(check, cluster, failed)
        if result.outcome == "fail":
            failed.append(check.name)
        send(name=check.name, duration=round(time.monotonic() - start, 2), **result._asdict())
