"""Parts of Ray that hang or vanish while their processes live on."""

import contextlib
import shutil

import pytest

from rayform.plan.expectation import expect
from rayform.plan.gate import GateConfig
from rayform.targets.local import processes
from rayform.verify.look import trouble
from rayform.verify.payload.facts import memory_share
from tests.harness import QUICK, SMALL_YAML, eventually
from tests.stacks import cluster_of
from tests.verify.running import Running

CLUSTER = f"{{head: {{{SMALL_YAML}}}, workers: {{a: {{{SMALL_YAML}}}}}}}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    running = Running(tmp_path_factory.mktemp("hangs"))
    try:
        yield running.start(CLUSTER)
    finally:
        running.stop()


def look(cluster):
    return trouble(
        cluster.access, cluster.token, GateConfig(expectation=expect(cluster_of(CLUSTER, "kind: local")))
    )


@contextlib.contextmanager
def frozen(cluster, group, title):
    (process,) = (p for p in processes.marked(f"{cluster.home}/{group}") if title in p.cmdline()[0])
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def failures(cluster):
    return {name: check for name, check in cluster.verify(**QUICK).items() if check.outcome == "fail"}


@pytest.mark.ray
@pytest.mark.slow
def test_a_frozen_runtime_env_agent_fails_its_node(cluster):
    assert look(cluster) is None
    with frozen(cluster, "a", "ray::RuntimeEnvAgent"):
        failed = failures(cluster)

    assert [(node.group, node.seen[:38]) for node in failed.pop("tasks").named] == [
        ("a", "its runtime env agent does not answer ")
    ]
    assert failed == {}


@pytest.mark.ray
@pytest.mark.slow
def test_a_frozen_runtime_env_agent_on_the_head_is_named_long_before_the_timeout(cluster):
    with frozen(cluster, "head", "ray::RuntimeEnvAgent"):
        assert "did not start in 70 s: the head's runtime env agent" in failures(cluster)["payload"].seen


@pytest.mark.ray
@pytest.mark.slow
def test_a_users_frozen_actor_fails_nothing(cluster):
    cluster.python("""
@ray.remote(num_cpus=1)
class Stuck:
    def ready(self): pass
ray.get(Stuck.options(name="stuck", lifetime="detached").remote().ready.remote())
""")
    with frozen(cluster, "a", "ray::Stuck"):
        checks = cluster.verify(**QUICK)
    cluster.python("ray.kill(ray.get_actor('stuck'))")

    assert [name for name, check in checks.items() if check.outcome == "fail"] == []
    assert (checks["tasks"].outcome, checks["object-store"].outcome) == ("pass", "skipped")


@pytest.mark.ray
@pytest.mark.slow
def test_a_frozen_gcs_is_seen_by_the_look_and_fails_the_gate(ray_cluster):
    cluster = ray_cluster(CLUSTER)
    with frozen(cluster, "head", "gcs_server"):
        assert "does not answer" in look(cluster)
        assert processes.is_frozen(f"{cluster.home}/head")
        assert "does not answer" in failures(cluster)["reachable"].seen


@pytest.mark.ray
@pytest.mark.slow
def test_a_frozen_raylet_is_seen_once_ray_lists_it_as_dead(ray_cluster):
    cluster = ray_cluster(
        CLUSTER.replace(
            "{head:", "{env: {RAY_health_check_timeout_ms: 1000, RAY_health_check_period_ms: 500}, head:"
        )
    )
    with frozen(cluster, "a", "raylet/raylet"):
        assert eventually(lambda: look(cluster), 120) == "group a has too few live nodes"
        seen = cluster.verify(**QUICK, timeout="2m")["nodes"].seen

    assert seen.startswith("group a has 0 nodes, not 1; Ray lists group a (node ")
    assert "health check" in seen


@pytest.mark.ray
@pytest.mark.slow
@pytest.mark.parametrize("group", ["a", "head"])
def test_a_deleted_temporary_folder_is_seen_by_the_look_and_fails_the_gate(ray_cluster, group):
    cluster = ray_cluster(CLUSTER)
    (raylet,) = processes.raylets(f"{cluster.home}/{group}")
    shutil.rmtree(next(word for word in raylet.cmdline() if word.startswith("--temp_dir=")).partition("=")[2])

    # Ray has two answers for a missing file, and a race picks the second in 2% of the calls or more.
    assert all(look(cluster) for _ in range(200))
    seen = failures(cluster)["tasks"].seen
    assert (seen.startswith(f"group {group}"), seen.endswith("Ray's temporary folder is gone")) == (
        True,
        True,
    )


@pytest.mark.parametrize(
    ("own", "folder", "names"),
    [
        ("0::/slurm/job_7/step_0/user/task_0", "slurm/job_7", ("memory.max", "memory.current", "")),
        ("0::/", "", ("memory.max", "memory.current", "")),
        (
            "5:cpu:/\n4:memory:/slurm/uid_0/job_7/step_0\n0::/",
            "memory/slurm/uid_0/job_7",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
        ),
        ("4:memory:/kubepods/pod1/c", "memory", ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")),
    ],
    ids=["a Slurm job", "a container", "a Slurm job on cgroup v1", "a container on cgroup v1"],
)
def test_memory_is_judged_by_the_nodes_own_cgroup(tmp_path, own, folder, names):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(own)
    (cgroup := tmp_path / "sys/fs/cgroup" / folder).mkdir(parents=True)
    limit, usage, prefix = names
    (cgroup / limit).write_text("1000\n")
    (cgroup / usage).write_text("990\n")
    (cgroup / "memory.stat").write_text(f"{prefix}inactive_file 30\n{prefix}active_file 10\n")

    assert memory_share(tmp_path) == 0.95
