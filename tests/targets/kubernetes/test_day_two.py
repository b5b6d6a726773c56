"""A cluster with TLS, a NetworkPolicy, fault tolerance, autoscaling and monitoring."""

import base64
import json
from urllib.parse import quote

import psutil
import pytest

from tests.harness import FAST_STOP, QUICK, SECRET, SMALL, eventually
from tests.targets.kubernetes.stack import Stack
from tools import images

pytestmark = [pytest.mark.testbed, pytest.mark.slow]

# Holds a CPU of the autoscaled group until it is told to end.
BUSY = """
import os, time, ray
@ray.remote(num_cpus=1, max_retries=0, resources={"burst": 1})
def work():
    while not os.path.exists("/tmp/enough"):
        time.sleep(0.5)
ray.get(work.remote())
"""
COUNTER = """
@ray.remote(num_cpus=0, resources={"steady": 0.1})
class Counter:
    count = 0
    def add(self):
        self.count += 1
        return self.count
counter = Counter.options(name="counter", lifetime="detached", get_if_exists=True).remote()
print(ray.get(counter.add.remote()))
"""


@pytest.fixture(scope="module")
def shared(kuberay, new_project):
    main = {
        **FAST_STOP,
        "faultTolerance": {"image": images.VALKEY_IMAGE},
        "tls": True,
        "callers": [{"labels": {"role": "friend"}}],
        "autoscaling": {"idleTimeout": "10m", "upscaling": "conservative"},
        "workers": {
            "steady": {**SMALL, "resources": {"steady": 1}},
            "burst": {**SMALL, "replicas": {"max": 2}, "resources": {"burst": 1}},
        },
    }
    monitoring = {
        "prometheus": {"image": images.PROMETHEUS_IMAGE},
        "grafana": {"image": images.GRAFANA_STAND_IN},
    }
    project = new_project("newest", kuberay.programs)
    stack = Stack(project, kuberay, "rayform-day-two", clusters={"main": main}, monitoring=monitoring)
    stack.set_secret("clusters.main.env.HF_TOKEN", SECRET)
    stack.save_baseline()
    stack.first_up = stack.restrict().up("--diff", **QUICK).ok()
    stack.first_checks = stack.checks()
    return stack


@pytest.fixture
def stack(shared):
    """The running cluster. Tests may have changed the limits of its group `burst`, but leave it empty."""
    return shared.ensure_running()


def prometheus(stack, path):
    (head,) = stack.pods("headgroup")
    return json.loads(stack.fetch(head, f"http://rayform-prometheus:9090/api/v1/{path}"))["data"]


def alerts(stack):
    return {alert["labels"]["alertname"] for alert in prometheus(stack, "alerts")["alerts"]}


def test_the_gate_sees_tls_and_prometheus_and_starts_no_node_unasked(stack):
    checks = stack.first_checks
    assert (checks["tls"]["seen"], checks["metrics"]["seen"]) == ("on 2 nodes", "it scrapes 2 nodes of 2")
    assert checks["scale-up"]["seen"] == "group burst has no node, and no `proveScaleUp`"
    assert stack.pods("burst") == set()


def test_no_secret_is_in_the_state_the_output_the_render_or_a_process_list(stack):
    secrets = {
        f"{item['metadata']['name']} {key}": base64.b64decode(value).decode()
        for item in stack.get("secrets")
        for key, value in item["data"].items()
        if key not in ("ca.crt", "valkey.conf")
    }
    assert {name.split()[0] for name in secrets} == {"main-env", "main-tls", "main-token", "main-valkey"}
    arguments = str([process.info for process in psutil.process_iter(["cmdline"])])
    assert "gcs_server" in arguments
    rendered = stack.project.rayform("render", stack.project.stack).ok().stdout
    shown = stack.project.stored_text() + stack.first_up.output + rendered + arguments
    for name, secret in secrets.items():
        telling = max(secret.splitlines(), key=len)
        assert telling not in shown, name
        assert base64.b64encode(secret.encode()).decode() not in shown, name


def test_the_policy_admits_a_declared_caller_and_no_other_pod(stack):
    stack.start_pod("visitor", "sleep", "infinity")
    dashboard = "http://main-head-svc:8265/api/gcs_healthz"
    assert stack.fetch("visitor", dashboard) == ""
    assert stack.fetch("visitor", "http://rayform-prometheus:9090/-/ready") == ""

    stack.kubectl("label", "pod", "visitor", "role=friend")
    eventually(lambda: stack.fetch("visitor", dashboard) == "success")

    stack.kubectl("delete", "pod", "visitor")
    (worker,) = stack.pods("steady")
    assert "kubernetes.io" not in stack.kubectl("exec", worker, "--", "cat", "/proc/mounts").replace(
        "kubernetes.io~", ""
    )


def test_the_dashboard_reaches_prometheus_and_grafana_has_its_panels(stack):
    ask = 'wget -qO- --header "Authorization: Bearer $RAY_AUTH_TOKEN" localhost:8265/api/prometheus_health'
    (head,) = stack.pods("headgroup")
    assert json.loads(stack.kubectl("exec", head, "--", "sh", "-c", ask))["result"] is True
    assert "rayDefaultDashboard.json" in stack.fetch(head, "http://rayform-grafana:3000/dashboards/")

    def scraped():
        up = prometheus(stack, f"query?query={quote('up == 1')}")["result"]
        return {series["metric"]["endpoint"] for series in up}

    eventually(lambda: scraped() == {"metrics", "dash-metrics", "as-metrics"})


def test_an_update_shows_no_drift_and_kills_no_worker_that_the_autoscaler_started(stack):
    stack.ensure_baseline()
    stack.project.job(BUSY, "--no-wait", "--submission-id=busy").ok()
    (grown,) = eventually(lambda: stack.pods("burst"), 120)
    stack.kubectl("wait", "--for=condition=Ready", f"pod/{grown}", "--timeout=170s")
    pods = stack.pods()
    stack.project.pulumi("refresh", "--yes", "--expect-no-changes", "--suppress-outputs", "--diff").ok()
    stack.project.up("--expect-no-changes").ok()

    stack.main["workers"]["burst"] |= {"replicas": {"max": 3}, "idleTimeout": "1s"}
    stack.main["autoscaling"]["idleTimeout"] = "20m"
    stack.up(when="never").ok()

    (cluster,) = stack.get("rayclusters")
    burst = next(group for group in cluster["spec"]["workerGroupSpecs"] if group["groupName"] == "burst")
    assert (burst["replicas"], burst["maxReplicas"]) == (1, 3)
    assert cluster["spec"]["autoscalerOptions"]["idleTimeoutSeconds"] == 1200
    assert stack.pods() == pods
    stack.kubectl("exec", grown, "--", "touch", "/tmp/enough")
    stack.project.rayform("connect", stack.project.stack, "--", "ray", "job", "logs", "--follow", "busy").ok()
    status = stack.project.rayform("connect", stack.project.stack, "--", "ray", "job", "status", "busy")
    assert "succeeded" in status.ok().stdout
    eventually(lambda: stack.pods("burst") == set())


def test_a_detached_actor_keeps_its_state_when_the_head_is_deleted(stack):
    assert stack.python(COUNTER) == "1"
    (head,), worker = stack.pods("headgroup"), stack.pods("steady")

    stack.kubectl("delete", "pod", head)

    (new,) = eventually(lambda: stack.pods("headgroup") - {head})
    stack.kubectl("wait", "--for=condition=Ready", f"pod/{new}", "--timeout=170s")
    assert stack.python(COUNTER) == "2"
    assert stack.pods("steady") == worker


def test_the_cluster_survives_the_loss_of_valkey_and_the_head_together(stack):
    script = COUNTER.replace('"counter"', '"survivor"')
    assert stack.python(script) == "1"
    (head,), worker = stack.pods("headgroup"), stack.pods("steady")

    stack.kubectl("delete", "pod", "-l", "rayform.io/server=main-valkey")
    stack.kubectl("delete", "pod", head)

    (new,) = eventually(lambda: stack.pods("headgroup") - {head})
    stack.kubectl("wait", "--for=condition=Ready", f"pod/{new}", "--timeout=170s")
    assert stack.python(script) == "2"
    assert stack.pods("steady") == worker
    # A cluster that is made again has another UID, and so reads none of these keys.
    (cluster,) = stack.get("rayclusters")
    variable = ("-c", "ray-head", "--", "printenv", "RAY_external_storage_namespace")
    assert stack.kubectl("exec", new, *variable).strip() == cluster["metadata"]["uid"]


def test_a_disk_that_kubernetes_cannot_make_is_refused_before_valkey_stops(stack):
    other = {**stack.main, "faultTolerance": {"storage": {"storageClass": "absent"}}}
    stack.project.configure(**stack.values | {"clusters": {"main": stack.main, "other": other}})
    stack.project.pulumi("preview").failed("this Kubernetes has no StorageClass absent")
    stack.configure(**QUICK)


def test_each_alert_rises_on_its_fault(stack):
    eventually(lambda: alerts(stack) == set())
    stack.python("""
from ray._private.utils import get_used_memory
@ray.remote(num_cpus=0)
class Hog:
    def memory(self):
        self.held = b"x" * int(2**32 * 0.925 - get_used_memory())
    def store(self):
        self.held = [ray.put(bytes([n]) * 9 * 2**20) for n in range(10)]
def hog(name, where):
    return Hog.options(name=name, lifetime="detached", label_selector={"ray.io/node-group": where}).remote()
ray.get([hog("store", "steady").store.remote(), hog("memory", "headgroup").memory.remote()])
""")
    eventually(lambda: alerts(stack) == {"RayHeadMemoryHigh", "RayObjectStoreFull"})

    stack.kubectl("exec", *stack.pods("headgroup"), "--", "pkill", "-f", "ray::Hog")
    stack.testbed.kubectl("cordon", "testbed")
    try:
        stack.kubectl("delete", "pod", *stack.pods("steady"))
        eventually(lambda: alerts(stack) == {"RayNodesLost"})
    finally:
        stack.testbed.kubectl("uncordon", "testbed")


def test_scheduled_checks_raise_alerts_and_let_an_idle_group_scale_down(stack):
    stack.main["workers"]["burst"] |= {"idleTimeout": "30s", "proveScaleUp": True}
    stack.up(**QUICK, every="10s").ok()
    assert stack.checks()["nodes"]["seen"] == "burst: 1, head: 1, steady: 1"

    def failed_checks():
        series = prometheus(stack, "query?query=ray_rayform_check_failed")["result"]
        return {each["metric"]["check"]: each["value"][1] for each in series}

    eventually(lambda: failed_checks().get("tasks") == "0", 120, every=3)
    eventually(lambda: stack.pods("burst") == set() == alerts(stack), 180, every=3)
    stack.project.up("--expect-no-changes").ok()

    (worker,) = stack.pods("steady")
    with stack.frozen(worker, "^ray::RuntimeEnvAgent"):
        firing = eventually(
            lambda: [a for a in prometheus(stack, "alerts")["alerts"] if a["state"] == "firing"], 300, 5
        )
    assert [alert["annotations"]["summary"] for alert in firing] == [
        "The check tasks fails in Ray cluster main."
    ]

    stack.project.rayform(
        "connect", stack.project.stack, "--", "ray", "job", "stop", "rayform-gate-schedule"
    ).ok()
    eventually(lambda: "RayChecksStopped" in alerts(stack), 180, every=3)
    assert "the scheduled checks have stopped" in stack.project.pulumi("preview").ok().output
    stack.ensure_baseline()


def test_the_gate_fails_when_prometheus_is_shut_out(stack):
    (policy,) = stack.get("networkpolicies", "--field-selector=metadata.name=main")
    rules = policy["spec"]["ingress"]
    stack.kubectl("patch", "networkpolicy/main", "-p", json.dumps({"spec": {"ingress": rules[:-1]}}))
    try:
        stack.kubectl("delete", "pod", "-l", "rayform.io/server=rayform-prometheus")
        stack.kubectl("rollout", "status", "deployment/rayform-prometheus")

        stack.configure(**QUICK, timeout="150s")
        assert stack.project.verify().failed().checks()["metrics"]["seen"] == "it scrapes 0 nodes of 2"
    finally:
        stack.kubectl("patch", "networkpolicy/main", "-p", json.dumps({"spec": {"ingress": rules}}))


def test_the_gate_proves_scaling_from_zero_or_says_what_prevents_it(stack):
    stack.main["workers"]["burst"] |= {
        "proveScaleUp": True,
        "idleTimeout": "1s",
        "nodeSelector": {"no": "node"},
    }
    stack.fails("FAIL main/scale-up", "group burst: no node can hold it")

    del stack.main["workers"]["burst"]["nodeSelector"]
    stack.up(when="never").ok()
    eventually(lambda: stack.pods("burst") == set(), 180)
    stack.up(**QUICK).ok()
    assert stack.checks()["scale-up"]["seen"].startswith("burst went from 0 to 1")
    assert stack.checks()["nodes"]["seen"] == "burst: 1, head: 1, steady: 1"
    eventually(lambda: stack.pods("burst") == set(), 180)


def test_destroy_leaves_nothing(stack):
    stack.project.destroy().ok()
    eventually(lambda: stack.leftovers() == set())
