"""A cluster that a job keeps busy is not taken for a broken one."""

import shlex

import pytest

from rayform.dashboard.client import DashboardClient
from rayform.dashboard.endpoint import Endpoint
from tests.harness import SMALL_YAML, eventually

pytestmark = [pytest.mark.ray, pytest.mark.slow]

FILLS = """
import numpy, ray, sys, time
@ray.remote(num_cpus=0)
class Hog:
    def hold(self, size):
        self.held = [ray.get(ray.put(numpy.ones(2**20, "uint8"))) for _ in range(size)]
ray.init()
hogs = []
for node in ray.nodes():
    place = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node["NodeID"], False)
    memory = node["Resources"]["memory"] * int(sys.argv[1])
    hogs.append(Hog.options(scheduling_strategy=place, memory=memory).remote())
    ray.get(hogs[-1].hold.remote(95 if node["Resources"].get("CPU") else 1))
print("is", "ready", flush=True)
time.sleep(900)
"""
# It takes the CPU once the smoke pipeline has written its corpus, which is after it has seen a free CPU.
TAKES_THE_CPU = """
import pathlib, ray, sys, time
ray.init()
print("is", "ready", flush=True)
while not list(pathlib.Path(sys.argv[1]).glob("rayform-smoke-*")):
    time.sleep(0.02)
ray.get(ray.remote(num_cpus=1)(lambda: time.sleep(900)).remote())
"""


def start_job(cluster, *arguments):
    client = DashboardClient(Endpoint(cluster.url), cluster.token)
    client.submit("mine", shlex.join(["python", "-c", *arguments]))
    eventually(lambda: "is ready" in client.log("mine"), 120)
    return client


def with_outcome(checks, outcome):
    return {name for name, check in checks.items() if check.outcome == outcome}


@pytest.mark.parametrize(
    ("memory", "warned"),
    [("0", set()), ("1", {"strict-pack", "strict-spread", "smoke"})],
    ids=["only", "and memory"],
)
def test_no_check_fails_because_a_job_fills_the_object_store(ray_cluster, memory, warned):
    cluster = ray_cluster(f"workers: {{a: {{{SMALL_YAML}}}}}")
    start_job(cluster, FILLS, memory)

    checks = cluster.verify(timeout="3m")

    assert with_outcome(checks, "fail") == set(), checks
    assert with_outcome(checks, "warn") == {"object-store", *warned}
    assert checks["object-store"].seen.endswith("is at 95%, while the cluster is in use")


def test_the_smoke_pipeline_gives_way_to_a_job_that_takes_the_cpus_as_it_starts(ray_cluster, tmp_path):
    (tmp_path / "tmp").mkdir()
    cluster = ray_cluster(f"{{env: {{TMPDIR: {tmp_path}/tmp}}, workers: {{a: {{{SMALL_YAML}}}}}}}")
    client = start_job(cluster, TAKES_THE_CPU, str(tmp_path / "tmp"))

    checks = cluster.verify(timeout="3m", thresholds={"spillLimit": "10Mi"})

    assert with_outcome(checks, "fail") == set(), checks
    assert (checks["smoke"].outcome, checks["smoke"].seen) == (
        "warn",
        "not finished: other jobs took every CPU",
    )
    assert list(client.running()) == ["mine"]
    assert not list(tmp_path.glob("tmp/rayform-smoke-*"))
