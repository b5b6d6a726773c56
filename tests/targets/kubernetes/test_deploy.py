"""The dev stack's cluster on real Kubernetes, with an operator that the stack installs itself."""

import json
import subprocess
from pathlib import Path

import pytest

from rayform.gate.providers import LookProvider
from tests import workloads
from tests.harness import AWKWARD, DEV_CLUSTERS, FAST_STOP, QUICK, SECRET, SMALL, UNSEEN, eventually
from tests.targets.kubernetes.stack import Stack
from tests.testbed.node import EMPTY_REGISTRY

pytestmark = pytest.mark.testbed

NAMESPACE = "rayform-deploy"


@pytest.fixture(scope="module")
def shared(testbed, new_project):
    main = DEV_CLUSTERS["main"] | FAST_STOP | {"head": {"env": {"NOTE": AWKWARD}}}
    project = new_project("newest", testbed.programs)
    workloads.write_job(project)
    return Stack(project, testbed, NAMESPACE, clusters={"main": main})


@pytest.fixture
def stack(shared):
    """The stack with its first values. What runs is whatever the last test left, or nothing."""
    return shared.reset()


@pytest.fixture
def deployed(shared):
    return shared.ensure_baseline()


def test_the_dev_clusters_deploy_and_verify(stack):
    up = stack.up().ok()

    outputs = stack.project.outputs()
    checks = {check["name"]: check["outcome"] for check in outputs["verification"]["checks"]}
    assert {name for name, outcome in checks.items() if outcome != "pass"} == {"mounts", "gpus", "ports"}
    assert outputs["clusters"]["main"]["dashboardUrl"] == f"http://main-head-svc.{NAMESPACE}.svc:8265"
    assert outputs["clusters"]["main"]["token"] not in stack.project.stored_text() + up.output
    assert len(stack.project.pulumi("stack", "export").ok().stdout) < 1_000_000
    assert "42" in stack.project.job("print(6 * 7)").ok().stdout
    stack.project.up("--expect-no-changes").ok()


def test_an_image_that_does_not_exist_costs_one_worker_and_fails_twice(stack, deployed):
    before = stack.pods("cpu")
    stack.main["workers"]["cpu"]["image"] = f"{EMPTY_REGISTRY}/absent:1"

    for _ in range(2):
        stack.fails("group cpu: the image", "absent:1 cannot be pulled", "Correct `image`")
    assert len(before & stack.pods("cpu")) == 1

    del stack.main["workers"]["cpu"]["image"]
    stack.up(**QUICK).ok()
    assert len(before & stack.pods("cpu")) == 1


def test_a_job_is_retried_and_gets_its_text_unchanged_and_a_failing_one_shows_its_log(stack, deployed):
    flaky = {"entrypoint": "echo the last words; test -e /tmp/fixed", "wait": True}
    stack.values["jobs"] = {"once": workloads.RETRIED_JOB, "flaky": flaky}

    stack.up(when="never").failed("Job flaky failed", "| the last words")

    log, before = stack.kubectl("logs", "job/once"), stack.job_uids()
    assert "Attempt 1 has failed: the job's own error: it exited with 3." in log
    assert f"given {json.dumps([AWKWARD, AWKWARD, 'y'])}\n" in log

    stack.kubectl("exec", *stack.pods("headgroup"), "--", "touch", "/tmp/fixed")
    stack.up(when="never").ok()
    assert stack.project.outputs()["jobs"] == {
        "flaky": {"status": "succeeded"},
        "once": {"status": "succeeded"},
    }
    assert [name for name, uid in stack.job_uids().items() if uid != before[name]] == ["flaky"]


@pytest.mark.slow
def test_a_role_that_may_only_read_is_told_of_no_change(stack, deployed, capsys):
    stack.kubectl("create", "serviceaccount", "reader")
    stack.kubectl("create", "role", "reader", "--verb=get,list", "--resource=pods,services")
    stack.kubectl("create", "rolebinding", "reader", "--role=reader", f"--serviceaccount={NAMESPACE}:reader")
    kubeconfig = json.loads(Path(stack.testbed.target["kubeconfig"]).read_text())
    kubeconfig["users"][0]["user"] = {"token": stack.kubectl("create", "token", "reader").strip()}

    def finds_a_change(kubeconfig):
        access = {"kind": "kubernetes", "name": "main", "namespace": NAMESPACE, "kubeconfig": kubeconfig}
        access |= {"ports": {"dashboard": 8265, "client": 10001}, "dashboard": True}
        props = {"cluster": "main", "access": json.dumps(access), "token": "wrong", "demands": "{}"}
        return LookProvider().diff("", props | {"always": False}, props | {"always": False}).changes

    try:
        assert not finds_a_change(json.dumps(kubeconfig))
    finally:
        stack.kubectl("delete", "serviceaccount,role,rolebinding", "reader")
    assert "did not look whether cluster main still works" in capsys.readouterr().err
    assert finds_a_change(stack.testbed.target["kubeconfig"])


@pytest.mark.slow
def test_an_edit_replaces_the_pods_of_its_group_only(stack, deployed):
    head, workers = stack.pods("headgroup"), stack.pods("cpu")
    stack.main["workers"]["cpu"] |= {
        "replicas": 1,
        "env": {"NOTE": AWKWARD},
        "resources": {"amd_cpu": 10},
        "labels": {"tier": "fast"},
        "ports": {"objectManager": 8076},
        "objectStore": {"size": "200Mi", "spillDirectory": "/spill/it's $(HOME)"},
    }
    stack.set_secret("clusters.main.workers.cpu.env.HF_TOKEN", SECRET)

    up = stack.up("--diff", **QUICK).ok()

    assert "Cluster main: Group cpu restarts 2 node(s)." in up.output
    (worker,) = stack.pods("cpu")
    assert worker not in workers
    assert stack.pods("headgroup") == head
    assert stack.kubectl("exec", worker, "--", "printenv", "NOTE", "HF_TOKEN") == f"{AWKWARD}\n{SECRET}\n"
    rendered = stack.project.rayform("render", stack.project.stack).ok().stdout
    assert SECRET not in stack.project.stored_text() + up.output + rendered


def test_a_worker_that_exits_at_start_fails_the_update_until_it_is_corrected(stack):
    if not stack.pods("cpu"):
        stack.ensure_baseline()
    crash = {**SMALL, "rayStartParams": {"no-such-option": "1"}, "accept": UNSEEN}
    stack.main["workers"] = {"crash": crash}

    stack.fails("group crash: container ray-worker keeps exiting", "No such option", "`rayStartParams`")

    assert stack.pods("cpu") == set(), "the group that the same update removed is still there"
    stack.main["workers"]["crash"] = SMALL
    stack.up(**QUICK).ok()


@pytest.mark.slow
def test_a_spec_that_the_operator_refuses_stops_no_pod(stack, deployed):
    pods = stack.pods()
    stack.main["overrides"] = {"headGroupSpec": {"rayStartParams": {"redis-username": "me"}}}
    stack.main["accept"] = {"operator-refuses": "to see the operator say so"}

    stack.fails("the operator refuses the RayCluster", "cannot set redis username")

    assert stack.pods() == pods


@pytest.mark.slow
def test_a_worker_that_no_node_can_hold_fails_the_update_until_it_is_corrected(stack):
    stack.main["workers"]["extra"] = {**SMALL, "cpu": 999}
    stack.fails("group extra: no node can hold it", "Insufficient cpu", "Lower its cpu")

    stack.main["workers"]["extra"] = SMALL
    stack.up(**QUICK).ok()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"env": {"PYTHONHOME": "/nowhere"}}, "Python does not start in its pod"),
        (
            {"podTemplate": {"spec": {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]}}}},
            "does not resolve",
        ),
        (
            {"podTemplate": {"metadata": {"labels": {"cut": "off"}}}},
            "cannot connect to port 6379 of the head",
        ),
    ],
    ids=["python", "name", "port"],
)
def test_a_worker_that_keeps_waiting_for_a_ready_head_fails_with_the_cause(stack, keys, cause):
    only_dns = {"podSelector": {"matchLabels": {"cut": "off"}}, "policyTypes": ["Egress"]}
    only_dns["egress"] = [{"ports": [{"port": 53, "protocol": "UDP"}]}]
    metadata = {"name": "only-dns", "namespace": NAMESPACE}
    if not stack.pods("headgroup"):
        stack.ensure_baseline()
    stack.testbed.apply(
        {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "NetworkPolicy",
            "metadata": metadata,
            "spec": only_dns,
        }
    )
    stack.main["workers"] = {"stuck": SMALL | keys}

    stack.fails("group stuck: ", cause)


@pytest.mark.slow
def test_a_users_pipeline_that_fails_fails_the_update_until_it_is_corrected(stack):
    stack.main["workers"] = {"extra": {**SMALL, "resources": {"amd_cpu": 10}}}
    job = 'python -c \'import ray; ray.init(); assert ray.cluster_resources()["amd_cpu"] == %d, "too few"\''

    stack.fails(
        "FAIL main/pipeline:mine",
        "on group head, it exited with 1",
        "AssertionError: too few",
        "Correct the job",
        pipelines={"mine": {"entrypoint": job % 99}},
    )

    stack.up(**QUICK, pipelines={"mine": {"entrypoint": job % 10}}).ok()


@pytest.fixture
def volume(stack):
    """A volume for the stack's claim. Afterwards the stack is destroyed, because a volume binds only once."""
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteMany"],
        "storageClassName": "manual",
        "hostPath": {"path": "/var/lib/rayform-test-models", "type": "DirectoryOrCreate"},
    }
    stack.testbed.apply(
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": NAMESPACE}, "spec": spec}
    )
    yield
    stack.project.clean_up()
    stack.testbed.kubectl("delete", "pv", NAMESPACE)


@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_a_missing_claim_and_then_faults_of_memory_mounts_ports_and_the_network(stack, volume):
    stack.ensure_baseline()
    worker = stack.main["workers"]["cpu"]
    worker |= {"replicas": 1, "ports": {"objectManager": 8076}, "objectStore": {"size": "200Mi"}}
    stack.main.update(mounts={"/models": {"claim": "models"}}, restricted=False)
    stack.fails("has no PersistentVolumeClaim models", "Nothing was stopped")

    # The kubelet makes the volume's folder for root, so the head runs as root to write there.
    stack.main["head"] = {"podTemplate": {"spec": {"securityContext": {"runAsUser": 0}}}}
    stack.main["mounts"]["/models"]["create"] = {"size": "1Gi", "storageClass": "manual", "retain": False}
    stack.main["expose"] = {"dashboard": {"nodePort": 30265}, "serve": {"nodePort": 30800}, "client": {}}
    stack.up(**QUICK).ok()

    checks = {check["name"]: check["seen"] for check in stack.project.outputs()["verification"]["checks"]}
    assert checks["mounts"] == "/models from 2 nodes"
    assert checks["ports"] == (
        "client 10001, dashboard 8265, dashboard on the node 30265, serve 8000, serve on the node 30800"
    )

    # This worker gets a folder of its own at /models, and Ray does not watch its memory.
    worker["memoryMonitor"] = {"refresh": "0s"}
    own_folder = [{"name": "ray-worker", "volumeMounts": [{"mountPath": "/models", "name": "ray-logs"}]}]
    worker["podTemplate"] = {"spec": {"containers": own_folder}}
    stack.main["expose"]["client"] = {"type": "LoadBalancer"}
    stack.up(when="never").ok()
    stack.project.verify("--timeout=1s").failed("the load balancer for client has no address")
    address = {"status": {"loadBalancer": {"ingress": [{"ip": "10.77.0.50"}]}}}
    stack.kubectl("patch", "service", "main-client", "--subresource=status", "-p", json.dumps(address))
    stack.kubectl("wait", "--for=condition=Ready", "pods", "--all", "--timeout=150s")
    stack.project.job("""
import ray
from ray._private.utils import get_used_memory
@ray.remote(num_cpus=1)
class Hog:
    def fill(self):
        self.held = b"x" * int(2**31 * 0.86 - get_used_memory())
ray.get(Hog.options(lifetime="detached").remote().fill.remote())
""").ok()
    stack.kubectl("patch", "service", "main-serve", "-p", json.dumps({"spec": {"selector": {"no": "pod"}}}))
    raylet = stack.raylet(*stack.pods("cpu"))
    rule = "table ip cut { chain in { type filter hook input priority 0; tcp dport 8076 drop; }; }"
    subprocess.run(["nsenter", "--net", f"--target={raylet.pid}", "nft", rule], check=True)
    stack.configure(smoke=False, timeout="210s", thresholds={"memory": 0.85})

    checks = stack.project.verify().failed().checks()

    failed = {name: check["seen"] for name, check in checks.items() if check["outcome"] == "fail"}
    assert failed.keys() == {"memory", "mounts", "ports", "transfer"}, checks
    assert failed["memory"].startswith("group cpu")
    assert "a file that the head wrote to /models is not there" in failed["mounts"]
    assert "serve on the node" in failed["ports"]
    assert "dashboard" not in failed["ports"]
    assert "client" not in failed["ports"]
    assert failed["transfer"].startswith("fetching from group")

    stack.project.destroy().ok()
    assert stack.get("pods,services,secrets,pvc,rayclusters") == []


def test_destroy_leaves_no_pod_service_or_secret(shared):
    stack = shared.ensure_running()

    stack.project.destroy().ok()

    assert stack.get("pods,services,secrets,pvc,rayclusters") == []
    eventually(lambda: stack.testbed.get("pods,services,secrets", "-n", "kuberay-system") == [])
