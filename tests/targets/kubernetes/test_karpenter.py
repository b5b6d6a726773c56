"""Pools on someone else's Karpenter, which is the real program. kwok plays the nodes."""

import json
import time

import pytest

from rayform.targets.aws import target as aws
from rayform.targets.kubernetes import target as kubernetes
from rayform.targets.kubernetes.access import KubernetesAccess
from tests.harness import FAST_STOP, UNGATED, eventually
from tests.stacks import plan_of
from tests.targets.kubernetes.stack import Stack
from tests.testbed import karpenter as real

pytestmark = [pytest.mark.testbed, pytest.mark.slow]

PLACEMENT = {"nodeSelector": {"karpenter.sh/nodepool": "gpu"}, "tolerations": [real.GPU_TAINT]}
G5 = {
    "provisioner": "karpenter",
    "nodes": 200,
    "cpu": 32,
    "memory": "128Gi",
    "gpus": 1,
    "efas": 1,
    **PLACEMENT,
}
HEAD = {"objectStore": {"size": "100Mi"}, "memory": "4Gi", "cpu": 2}


@pytest.fixture(scope="module")
def _controllers(kuberay, tool, tmp_path_factory):
    tool(real.toolchain.karpenter)
    with real.running(kuberay, tmp_path_factory.mktemp("karpenter")) as running:
        yield running


@pytest.fixture(scope="module")
def _stack(_controllers, kuberay, new_project):
    return Stack(new_project("oldest", kuberay.programs), kuberay, "rayform-karpenter")


@pytest.fixture
def karpenter(_controllers):
    _controllers.node_class()
    yield _controllers
    _controllers.clear()


@pytest.fixture
def stack(_stack, karpenter):
    _stack.reset().values["target"]["pools"] = {"g5": G5}
    yield _stack
    _stack.project.destroy().ok()


def with_group(stack, head=None, **group):
    """Without `head`, the head is on a node of Karpenter's too, so that no Ray process has to start."""
    head = head or HEAD | PLACEMENT
    main = {"head": head, "workers": {"gpu": {"pool": "g5", **group}}, **FAST_STOP}
    stack.values["clusters"] = {"main": main}
    return stack


def started(stack):
    """The first check of the gate. The others need Ray, which kwok's pods do not run."""
    cluster = plan_of(stack.main, stack.values["target"]).clusters[0]
    where = {"namespace": stack.namespace, "kubeconfig": stack.testbed.target["kubeconfig"]}
    access = KubernetesAccess(name="main", **where, ports={}, dashboard=True)
    return access.wait(kubernetes.expectation(cluster), time.monotonic() + 240, lambda text: None)


def placed(stack, selector="ray.io/group"):
    columns = "custom-columns=:.metadata.name,:.spec.nodeName"
    rows = stack.kubectl(
        "get", "pods", "-l", selector, "--field-selector=status.phase=Running", "-o", columns
    )
    return dict(row.split() for row in rows.strip().splitlines())


@pytest.mark.timeout(900)
def test_rays_autoscaler_grows_a_group_to_200_whole_nodes_and_the_empty_nodes_go(stack, karpenter):
    karpenter.node_pool("gpu")
    with_group(stack, HEAD).up(**UNGATED).ok()
    stack.wait_for_pods()
    assert karpenter.claims() == []

    stack.python("""
import time
@ray.remote(num_gpus=1)
class Busy: pass
for n in range(230):
    Busy.options(name=str(n), lifetime="detached").remote()
time.sleep(5)
""")
    eventually(lambda: len(placed(stack, "ray.io/group=gpu")) >= 200, 400, every=5)
    time.sleep(20)

    nodes = {node["metadata"]["name"]: node["metadata"]["labels"] for node in karpenter.nodes()}
    assert sorted(placed(stack, "ray.io/group=gpu").values()) == sorted(nodes)
    assert (len(stack.pods("gpu")), len(karpenter.claims())) == (200, 200)
    assert {labels["node.kubernetes.io/instance-type"] for labels in nodes.values()} == {"g5.8xlarge"}

    # These pods never join Ray, so it cannot see them idle. This is the patch that it would then send.
    stack.python("for n in range(230): ray.kill(ray.get_actor(str(n)))")
    time.sleep(10)
    changes = {"replicas": 0, "scaleStrategy": {"workersToDelete": sorted(stack.pods("gpu"))}}
    patch = [{"op": "add", "path": f"/spec/workerGroupSpecs/0/{k}", "value": v} for k, v in changes.items()]
    stack.kubectl("patch", "raycluster", "main", "--type=json", "-p", json.dumps(patch))
    eventually(lambda: not karpenter.claims(), 300, every=5)
    assert karpenter.nodes() == []


def test_drift_consolidation_and_expiry_take_another_pod_and_none_of_rays(stack, karpenter):
    karpenter.node_pool("gpu", expireAfter="100s")
    with_group(stack, replicas=2).up(**UNGATED).ok()
    other = {"name": "other", "image": "none", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    metadata = {"name": "other", "namespace": stack.namespace, "labels": {"other": "pod"}}
    spec = {"containers": [other], **PLACEMENT}
    stack.testbed.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    rays = eventually(lambda: len(found := placed(stack)) == 3 and placed(stack, "other") and found)

    karpenter.node_pool("gpu", expireAfter="100s", labels={"drifted": "true"})

    eventually(lambda: all("deletionTimestamp" in node["metadata"] for node in karpenter.nodes()), 150, 3)
    eventually(lambda: not placed(stack, "other"))
    time.sleep(15)
    assert placed(stack) == rays


def test_the_preview_refuses_a_node_pool_that_overrides_the_pods_wish_and_it_really_does(stack, karpenter):
    karpenter.node_pool("gpu", expireAfter="30s", terminationGracePeriod="5s")
    with_group(stack, replicas=1).configure(**UNGATED)

    stack.project.pulumi("preview").failed("clusters.main.workers.gpu", "NodePool gpu", "5s after their node")

    stack.main["accept"] = {"karpenter-evicts": "to see it happen"}
    stack.up(**UNGATED).ok()
    first = eventually(lambda: placed(stack, "ray.io/group=gpu"))
    eventually(lambda: not first.keys() & stack.pods("gpu"), 90, every=2)


def test_the_gate_waits_for_slow_nodes_of_which_karpenter_announces_only_some(stack, karpenter):
    karpenter.node_class(boot="80s")
    karpenter.node_pool("gpu")
    with_group(stack, replicas=40).up(**UNGATED).ok()

    check = started(stack)

    assert (check.outcome, check.seen) == ("pass", "pods ready: head 1/1, gpu 40/40")
    announced = {
        e["involvedObject"]["name"] for e in stack.get("events", "--field-selector=reason=Nominated")
    }
    assert stack.pods("gpu") - announced


def test_the_gate_gives_karpenters_reason_and_recovers_when_the_limit_is_raised(stack, karpenter):
    karpenter.node_pool("gpu", limits={"cpu": "4"})

    with_group(stack, replicas=30).fails("Karpenter can launch no node for it", "exceed limits")

    karpenter.node_class(boot="40s")
    karpenter.node_pool("gpu")
    assert started(stack).outcome == "pass"


def test_the_gate_names_a_node_pool_that_is_not_ready(stack, karpenter):
    karpenter.node_pool("gpu", node_class="misspelt")

    with_group(stack, replicas=1).fails("Karpenter launches no node for it: NodePool gpu is not ready")


def test_an_existing_pool_on_aws_gets_the_type_zone_and_capacity_that_were_priced(karpenter, kuberay):
    karpenter.node_pool("gpu")
    pool = {"instanceType": "g5.16xlarge", "nodes": 3, "zone": "use1-az6", "efa": True}
    target = {
        **{
            "kind": "aws",
            "region": "us-east-1",
            "namespace": "rayform-existing",
            "eks": {"existing": "theirs"},
        },
        "network": {"existing": {"vpc": "vpc-01", "subnets": {"use1-az6": {"id": "subnet-06"}}}},
        "pools": {"g5": pool | {"provisioner": "karpenter", "existing": PLACEMENT}},
    }
    plan = plan_of("workers: {gpu: {pool: g5}}", target)
    stored = {"name": "main", "namespace": "rayform-existing", "ports": {}, "dashboard": True}
    stored["kubeconfig"] = kuberay.target["kubeconfig"]
    kuberay.apply(*aws.render(plan))
    try:
        eventually(lambda: aws.machine_prices(plan, stored)["g5"] == pytest.approx(3 * 4.096), 90, every=2)

        keys = ("node.kubernetes.io/instance-type", "topology.k8s.aws/zone-id", "karpenter.sh/capacity-type")
        found = [[node["metadata"]["labels"][key] for key in keys] for node in karpenter.nodes()]
        assert found == [["g5.16xlarge", "use1-az6", "on-demand"]] * 3
    finally:
        kuberay.kubectl("delete", "namespace", "rayform-existing")
