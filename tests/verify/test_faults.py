"""Each check fails on a real fault. Those that need pods are in targets/kubernetes/test_deploy.py."""

import ctypes.util
import shutil

import pytest

from rayform.plan.rules import ray as ray_rules
from rayform.targets.local import processes
from tests.harness import SMALL_YAML, eventually, python_hook

pytestmark = pytest.mark.ray

# With this timeout, a check waits 30 s for what will not happen.
SHORT_WAITS = {"timeout": "3m", "smoke": False}


def failure(checks, name):
    assert checks[name].outcome == "fail", checks
    assert checks[name].fix
    return checks[name].seen


def test_a_cluster_that_is_not_the_declared_one(ray_cluster, tmp_path, monkeypatch):
    typo = "RAY_memory_usage_treshold: 0.5"
    monkeypatch.setattr(ray_rules, "findings", lambda plan: ())  # As with a Ray that the catalog lacks.
    cluster = ray_cluster(f"{{auth: false, workers: {{a: {{{SMALL_YAML}, env: {{{typo}, MODE: old}}}}}}}}")
    declared = f"""
        rayVersion: 2.58.0
        mounts: {{{tmp_path}/absent: {{claim: data}}}}
        workers:
          a: {{replicas: 2, cpu: 2, memory: 1Gi, resources: {{tpu: 1}}, env: {{{typo}, MODE: new}}}}
    """

    checks = cluster.verify(declared, by_url=True, **SHORT_WAITS)

    assert failure(checks, "auth") == "it was let in"
    assert failure(checks, "nodes") == "group a has 1 node, not 2"
    assert (
        failure(checks, "resources")
        == "group a offers 1 CPU a node, not 2; group a offers 0 tpu a node, not 1"
    )
    assert failure(checks, "versions").startswith("Ray 2.61.0")
    assert "absent: No such file or directory" in failure(checks, "mounts")
    assert "RAY_AUTH_MODE has another value" in failure(checks, "settings")

    declared = (
        f"{{auth: false, workers: {{a: {{memory: 1Gi, env: {{{typo}, MODE: new}}, labels: {{x: z}}}}}}}}"
    )
    checks = cluster.verify(declared, **SHORT_WAITS, thresholds={"minBandwidth": "1T"})

    assert checks["auth"].outcome == "skipped"
    assert failure(checks, "settings").split("; ") == [
        f"group a: object-store-memory is {100 * 2**20}, not {307 * 2**20}",
        "group a: the label x is None, not z",
        "group a: MODE has another value",
        "group a: Ray 2.61.0 has no setting RAY_memory_usage_treshold, and ignores it",
    ]
    assert "MB/s" in failure(checks, "transfer")


@pytest.mark.slow
def test_a_node_whose_workers_die_and_then_one_that_is_gone(ray_cluster, tmp_path):
    hook = python_hook(tmp_path / "hook", "import os; os._exit(1)")
    cluster = ray_cluster(f"workers: {{sick: {{{SMALL_YAML}, env: {{PYTHONPATH: {hook}}}}}}}")

    checks = cluster.verify(**SHORT_WAITS)

    assert failure(checks, "tasks").startswith("group sick")
    assert (checks["spilling"].outcome, checks["spilling"].seen) == ("skipped", "the tasks check failed")

    mark = processes.node_mark(cluster.home, "sick", 0)
    processes.raylets(mark)[0].kill()
    eventually(lambda: not processes.raylets(mark))
    assert failure(cluster.verify(), "started").startswith("replica 0 of group sick is not running")


@pytest.mark.slow
def test_a_cluster_that_something_else_has_filled(ray_cluster):
    cluster = ray_cluster(f"workers: {{a: {{{SMALL_YAML}}}}}")
    cluster.python("""
import numpy
@ray.remote
class Hog:
    def hold(self, size):
        self.held = ray.get(ray.put(numpy.ones(size, "uint8")))
for node in ray.nodes():
    has = node["Resources"]
    place = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node["NodeID"], False)
    options = dict(memory=has["memory"], num_cpus=has.get("CPU", 0), scheduling_strategy=place)
    hog = Hog.options(lifetime="detached", **options).remote()
    ray.get(hog.hold.remote(90 * 2**20 if has.get("CPU") else 1))
""")

    checks = cluster.verify(timeout="3m")

    assert "group a" in failure(checks, "object-store")
    assert failure(checks, "strict-pack") == "not placed within 30 s"
    assert failure(checks, "strict-spread") == "not placed within 30 s"
    assert checks["spilling"].outcome != "pass"
    assert checks["smoke"].outcome != "pass"


@pytest.mark.slow
def test_a_lost_spill_directory_and_a_gpu_that_is_not_there(ray_cluster, tmp_path):
    # A vendor whose driver this machine lacks.
    vendor = "amd" if ctypes.util.find_library("cuda") else "nvidia"
    store = f"{{size: 100Mi, spillDirectory: {tmp_path}/spill}}"
    cluster = ray_cluster(
        f"workers: {{a: {{memory: 1Gi, gpus: 1, gpuVendor: {vendor}, objectStore: {store}}}}}"
    )
    shutil.rmtree(tmp_path / "spill")
    (tmp_path / "spill").touch()

    checks = cluster.verify()

    assert f"the {vendor} driver library" in failure(checks, "gpus")
    assert "Not a directory" in failure(checks, "spilling")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "seen"),
    [
        ("sys.modules['pyarrow'] = None", "pyarrow"),
        (
            "import hashlib; real = hashlib.sha256; "
            "hashlib.sha256 = lambda data=b'', **_: real(data[:1] if data.count(b' ') == 119 else data)",
            "documents written are not the originals",
        ),
    ],
    ids=["a library is missing", "a library computes wrongly"],
)
def test_the_smoke_pipeline_fails_when(ray_cluster, tmp_path, fault, seen):
    hook = python_hook(tmp_path / "hook", fault)
    cluster = ray_cluster(f"workers: {{a: {{{SMALL_YAML}, env: {{PYTHONPATH: {hook}}}}}}}")

    assert seen in failure(cluster.verify(), "smoke")
    assert cluster.job_records() == []
