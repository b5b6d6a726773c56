"""The gate's checks on 12 local nodes, beside the same on 2."""

import contextlib
import io
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import by_hand
from benchmarks.measure import in_turns, profile, row
from rayform.dashboard.client import DashboardClient
from rayform.dashboard.jobs import run_command
from tests.verify.running import Running

# The least that any gate would do: an empty task on each node, and the pipeline.
BARE = """
import time
start = time.perf_counter()
on = main.__globals__["check_tasks"].__globals__["on"]
ray.get([on(info["NodeID"], lambda: None).remote() for info in ray.nodes()])
run_smoke()
print(time.perf_counter() - start)
"""


def checks_of(cluster):
    checks = cluster.verify()
    assert not [check for check in checks.values() if check.outcome == "fail"]
    return {name: check.duration for name, check in checks.items()}


def bare(cluster):
    with cluster.access.open(cluster.expectation) as endpoint:
        result = run_command(
            DashboardClient(endpoint, cluster.token), by_hand.job(BARE), time.monotonic() + 600
        )
    assert not result.problem, result.log
    return float(result.log.split()[-1])


def on_nodes(nodes, runs):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        cluster = Running(Path(folder))
        try:
            cluster.start(f"workers: {{cpu: {{replicas: {nodes - 1}, memory: 1Gi}}}}")
            return in_turns(runs, partial(checks_of, cluster), partial(bare, cluster))
        finally:
            cluster.stop()


def measure(runs):
    sides, floors = zip(on_nodes(12, runs), on_nodes(2, runs), strict=True)
    yield row("the gate's checks on 12 nodes", *([sum(checks.values()) for checks in side] for side in sides))
    yield from map(profile, sides)
    yield row("an empty task on each node and the pipeline", *floors)
