"""The payload's entry point. For the gate, it prints one line when each check starts and one when it ends."""

from __future__ import annotations

import json
import os
import signal
import sys
from typing import Any

import ray

from .checks import Check, Result
from .cluster import Cluster
from .commands import run_on_nodes
from .plan import read_plan
from .running import run_checks
from .schedule import keep_checking
from .stacks import write_stacks


def main(request: dict[str, Any]) -> None:
    def send(**message: Any) -> None:
        # Two threads send messages, so each message is one write.
        print(f"\n{request['marker']}{json.dumps(message)}\n", end="", flush=True)

    def announce(check: Check) -> None:
        send(name=check.name, starts_nodes=check.starts_nodes)

    def report(check: Check, result: Result, seconds: float) -> None:
        send(name=check.name, duration=seconds, **result._asdict())

    ray.init(address="auto", log_to_driver=False, logging_level="error")
    # Ray stops a job with SIGTERM. Exiting by exception lets each check remove what it made.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    plan = read_plan(request["plan"])
    if "every" in request:
        keep_checking(plan, request["every"])
    elif "command" in request:
        send(**run_on_nodes(Cluster(plan), *request["command"])._asdict())
    elif "stacks" in request:
        write_stacks(Cluster(plan), *request["stacks"])
    else:
        weights = ("light", "medium") if plan.applications else ("light", "medium", "heavy")
        cluster = Cluster(plan)
        cluster.needs_proof = "only" not in request
        run_checks(cluster, weights, announce, report, request.get("only"))
        if cluster.has_stranded_work:  # Ray's orderly shutdown crashes under a thread that waits for a task.
            os._exit(0)
