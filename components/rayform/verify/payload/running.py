"""Runs the checks that apply to a cluster."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Collection

from .checks import CHECKS, Check, Result, cause
from .cluster import Cluster


def _run(check: Check, cluster: Cluster, results: dict[str, Result]) -> Result:
    if blockers := [name for name in check.needs if name in results and results[name].outcome == "fail"]:
        return Result("skipped", "the check runs", f"the {blockers[-1]} check failed")
    try:
        return CHECKS[check](cluster)
    except Exception as error:
        return Result("fail", "the check runs to its end", cause(error), "See `rayform logs STACK head`.")


def run_checks(
    cluster: Cluster,
    weights: Collection[str],
    on_start: Callable[[Check], None] = lambda check: None,
    on_end: Callable[[Check, Result, float], None] = lambda check, result, seconds: None,
    only: Collection[str] | None = None,
) -> dict[str, Result]:
    results: dict[str, Result] = {}

    def run(check: Check) -> None:
        on_start(check)
        start = time.monotonic()
        results[check.name] = _run(check, cluster, results)
        on_end(check, results[check.name], round(time.monotonic() - start, 2))

    # One thread is enough, since each further task at a time would make a node start another Python worker.
    background, started = ThreadPoolExecutor(1), []
    for check in sorted(CHECKS, key=lambda check: check.position):
        if check.weight in weights and (not only or check.name in only) and check.applies(cluster.plan):
            if check.in_background:
                started.append(background.submit(run, check))
            else:
                run(check)
    for future in started:
        future.result()
    return results
