import pytest
from hypothesis import given
from hypothesis import strategies as st

from rayform.spec.values import GI
from tests.stacks import cluster_of, findings_of

POOLS = """
kind: kubernetes
pools:
  a100: {nodes: 2, cpu: 192, memory: 1Ti, gpus: 4, runtimeClass: nvidia, nodeSelector: {accelerator: a100},
         tolerations: [{key: dedicated, operator: Exists}]}
"""


def test_a_group_takes_its_resources_from_its_pool():
    (group,) = cluster_of("workers: {gpu: {pool: a100, nodeSelector: {rack: b}}}", POOLS).workers
    assert (group.replicas.max, group.cpu, group.gpus) == (2, 190, 4)
    assert 983 * GI < group.memory < 984 * GI
    assert group.placement.node_selector == {"accelerator": "a100", "rack": "b"}
    assert (group.placement.runtime_class, group.placement.tolerations[0].key) == ("nvidia", "dedicated")
    assert group.image == "rayproject/ray:2.61.0-gpu"


def test_a_head_takes_a_whole_node_only_to_work_on_it():
    idle = cluster_of("head: {pool: a100}", POOLS).head
    working = cluster_of("head: {pool: a100, runTasks: true}", POOLS).head
    assert (idle.cpu, idle.memory, idle.gpus) == (1, 4 * GI, 0)
    assert (working.cpu, working.gpus, working.number("num-cpus")) == (190, 4, 190)


@pytest.mark.parametrize(
    ("head", "cpus", "gpus"),
    [
        ("cpu: 8", 0, 0),
        ("cpu: 8, runTasks: true", 8, 0),
        ("cpu: 8, gpus: 2", 8, 2),
        ("gpus: 2, runTasks: false", 0, 0),
    ],
)
def test_the_head_runs_tasks_only_when_asked(head, cpus, gpus):
    plan = cluster_of(f"head: {{{head}}}").head
    assert (plan.number("num-cpus"), plan.number("num-gpus")) == (cpus, gpus)


@pytest.mark.parametrize(("workers", "cpu", "memory"), [(2, 1, 4), (9, 2, 8), (998, 4, 16), (999, 8, 32)])
def test_the_head_grows_with_the_largest_size_of_the_cluster(workers, cpu, memory):
    head = cluster_of(f"workers: {{a: {{replicas: {{max: {workers}}}}}}}").head
    assert (head.cpu, head.memory) == (cpu, memory * GI)


@pytest.mark.parametrize(
    ("cluster", "auth"),
    [
        ("{}", True),
        ("rayVersion: 2.51.0", False),
        ("image: rayproject/ray:2.46.0-py311", False),
        ("auth: false", False),
    ],
)
def test_authentication_is_on_wherever_ray_has_it(cluster, auth):
    plan = cluster_of(cluster)
    assert plan.auth is auth
    assert plan.head.env["RAY_AUTH_MODE"] == ("token" if auth else "disabled")


def test_every_setting_reaches_ray_under_its_own_name():
    plan = cluster_of("""
        env: {WHO: cluster, WHERE: everywhere}
        head:
          cpu: 2
          dashboard: false
          eventCacheSize: 500
          resourceReportPeriod: 1s
          memoryMonitor: {threshold: 0.9, refresh: 100ms}
          resourceIsolation: {reservedCpu: 1500m, reservedMemory: 1Gi, cgroupPath: /cg}
          objectStore: {size: 1Gi, plasmaDirectory: /p, spillDirectory: /s, spillThreshold: 0.6}
          tempDirectory: /t
          env: {WHO: head}
          rayStartParams: {num-cpus: 3}
          ports: {gcs: 1, dashboard: 2, client: 3, nodeManager: 4, objectManager: 5, runtimeEnvAgent: 6,
                  dashboardAgent: 7, dashboardAgentGrpc: 8, metrics: 9, workers: {min: 2000, max: 3000}}
        workers: {a: {}}
    """)
    assert plan.head.env == {
        "RAY_AUTH_MODE": "token",
        "RAY_DASHBOARD_MAX_EVENTS_TO_CACHE": "500",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_memory_monitor_refresh_ms": "100",
        "RAY_memory_usage_threshold": "0.9",
        "RAY_object_spilling_threshold": "0.6",
        "RAY_raylet_report_resources_period_milliseconds": "1000",
        "RAY_task_events_max_num_task_in_gcs": "10000",
        "WHERE": "everywhere",
        "WHO": "head",
    }
    assert plan.workers[0].env["RAY_raylet_report_resources_period_milliseconds"] == "1000"

    from ray.scripts.scripts import start

    flags = [
        f"--{name}" if value == "true" else f"--{name}={value}"
        for name, value in plan.head.start_params.items()
    ]
    taken = start.make_context("start", flags).params
    assert {name: taken[name] for name in taken if name.replace("_", "-") in plan.head.start_params} == {
        "cgroup_path": "/cg",
        "dashboard_agent_grpc_port": 8,
        "dashboard_agent_listen_port": 7,
        "dashboard_port": 2,
        "enable_resource_isolation": True,
        "include_dashboard": False,
        "max_worker_port": 3000,
        "memory": 4 * GI,
        "metrics_export_port": 9,
        "min_worker_port": 2000,
        "node_manager_port": 4,
        "num_cpus": 3,
        "num_gpus": 0,
        "object_manager_port": 5,
        "object_spilling_directory": "/s",
        "object_store_memory": GI,
        "plasma_directory": "/p",
        "port": 1,
        "ray_client_server_port": 3,
        "runtime_env_agent_port": 6,
        "system_reserved_cpu": 1.5,
        "system_reserved_memory": GI,
        "temp_dir": "/t",
    }


@given(st.integers(1, 512), st.integers(1, 4096), st.integers(0, 8), st.integers(1, 500))
def test_whole_node_workers_always_fit_their_pool(cpu, memory, gpus, nodes):
    pool = {"cpu": cpu, "memory": f"{memory}Gi", "gpus": gpus, "nodes": nodes}
    assert findings_of("workers: {a: {pool: p}}", {"kind": "kubernetes", "pools": {"p": pool}}) == []
