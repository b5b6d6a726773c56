"""Runs the checks in order, and prints one line when each starts and one when it ends."""

from __future__ import annotations

import json
import signal
import sys
import time
from typing import Any, Callable

import ray

from .all_reduce import check_all_reduce
from .cluster import Cluster
from .efas import check_efas
from .gpus import check_gpus
from .inventory import check_nodes, check_resources, check_tasks, check_versions
from .mounts import check_mounts
from .objects import check_memory, check_object_store, check_spilling, check_transfer
from .placement import check_pack, check_spread
from .ports import check_ports
from .result import Result, cause
from .scaling import check_scale_up
from .serving import check_metrics, check_probes
from .settings import check_settings
from .sites import check_sites
from .smoke import check_smoke
from .tls import check_tls

# Pressure is read before the checks that cause some.
CHECKS = {
    "scale-up": check_scale_up,
    "nodes": check_nodes,
    "tasks": check_tasks,
    "sites": check_sites,
    "resources": check_resources,
    "versions": check_versions,
    "settings": check_settings,
    "tls": check_tls,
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
    "probes": check_probes,
    "metrics": check_metrics,
    "spilling": check_spilling,
    "smoke": check_smoke,
}
# These are part of the gate only for some plans. A service has traffic, and is spared the heavy ones.
ONLY_IF: dict[str, Callable[[dict[str, Any]], object]] = {
    "scale-up": lambda plan: any(group["max"] and not group["min"] for group in plan["groups"].values()),
    "sites": lambda plan: plan["site"],
    "tls": lambda plan: plan["tls"],
    "efa": lambda plan: any(group["efas"] for group in plan["groups"].values()),
    "all-reduce": lambda plan: any(group["all_reduce"] for group in plan["groups"].values()),
    "probes": lambda plan: plan["applications"],
    "metrics": lambda plan: plan["scraped"],
    "spilling": lambda plan: not plan["applications"],
    "smoke": lambda plan: not plan["applications"],
}
# After one of these fails, these would only wait out their time on the same fault.
FOUNDATIONS = ("tasks", "sites", "transfer", "spilling")
NEED_FOUNDATIONS = ("transfer", "strict-pack", "strict-spread", "all-reduce", "spilling", "smoke")


def main(request: dict[str, Any]) -> None:
    def tell(**message: Any) -> None:
        print(f"\n{request['marker']}{json.dumps(message)}", flush=True)

    ray.init(address="auto", log_to_driver=False, logging_level="error")
    # Ray stops a job with SIGTERM. Exiting by exception lets each check remove what it made.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    cluster, broken = Cluster(request), ""
    for name, check in CHECKS.items():
        if name in ONLY_IF and not ONLY_IF[name](cluster.plan):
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
