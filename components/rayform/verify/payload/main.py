"""Runs the checks in order, and prints one line when each starts and one when it ends."""

from __future__ import annotations

import json
import signal
import sys
import time
from typing import Any

import ray

from .cluster import Cluster
from .fabric import check_all_reduce, check_efas
from .gpus import check_gpus
from .inventory import check_nodes, check_resources, check_tasks, check_versions
from .mounts import check_mounts
from .objects import check_memory, check_object_store, check_spilling, check_transfer
from .placement import check_pack, check_spread
from .ports import check_ports
from .result import Result, cause
from .settings import check_settings
from .smoke import check_smoke

# Pressure is read before the checks that cause some.
CHECKS = {
    "nodes": check_nodes,
    "tasks": check_tasks,
    "resources": check_resources,
    "versions": check_versions,
    "settings": check_settings,
    "memory": check_memory,
    "object-store": check_object_store,
    "transfer": check_transfer,
    "strict-pack": check_pack,
    "strict-spread": check_spread,
    "mounts": check_mounts,
    "gpus": check_gpus,
    "efa": check_efas,
    "all-reduce": check_all_reduce,
    "ports": check_ports,
    "spilling": check_spilling,
    "smoke": check_smoke,
}
# These are part of the gate only where a group declares this.
ONLY_WITH = {"efa": "efas", "all-reduce": "all_reduce"}
# After one of these fails, these would only wait out their time on the same fault.
FOUNDATIONS = ("tasks", "transfer", "spilling")
NEED_FOUNDATIONS = ("transfer", "strict-pack", "strict-spread", "all-reduce", "spilling", "smoke")


def main(request: dict[str, Any]) -> None:
    def tell(**message: Any) -> None:
        print(f"\n{request['marker']}{json.dumps(message)}", flush=True)

    ray.init(address="auto", log_to_driver=False, logging_level="error")
    # Ray stops a job with SIGTERM. Exiting by exception lets each check remove what it made.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    cluster, broken = Cluster(request), ""
    for name, check in CHECKS.items():
        if name in ONLY_WITH and not any(group[ONLY_WITH[name]] for group in cluster.groups.values()):
            continue
        tell(name=name)
        start = time.monotonic()
        try:
            if broken and name in NEED_FOUNDATIONS:
                result = Result("skipped", "the check runs", f"the {broken} check failed")
            else:
                result = check(cluster)
        except Exception as error:
            result = Result("fail", "the check runs to its end", cause(error), "Read the head's Ray logs.")
        if result.outcome == "fail" and name in FOUNDATIONS:
            broken = name
        tell(name=name, duration=round(time.monotonic() - start, 2), **result._asdict())
