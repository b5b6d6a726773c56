"""Updates of a stack whose pool the autoscaler has grown, under a running job."""

import pytest

from tests import running_work
from tests.harness import FAST_STOP, QUICK, eventually
from tests.targets.aws.deployed import FEW_CPUS, SMALL_STORE

pytestmark = [pytest.mark.eks, pytest.mark.slow]

VALUES = {
    "target": {
        "kind": "aws",
        "region": "us-east-1",
        "network": {"zones": "use1-az6"},
        "pools": {"work": {"instanceType": "g6.12xlarge", "nodes": {"min": 1, "max": 3}, "zone": "use1-az6"}},
        "filesystems": {"data": {"kind": "lustre", "size": "1200Gi", "zone": "use1-az6", "retain": False}},
    },
    "clusters": {
        "main": {
            "image": "registry.example.com/train:1.4",
            "rayVersion": "2.61.0",
            "mounts": {"/data": {"claim": "data"}},
            "head": SMALL_STORE,
            **FAST_STOP,
            "workers": {"work": {"pool": "work", "replicas": {"min": 1, "max": 3}, **FEW_CPUS}},
        }
    },
    "verify": QUICK,
}
ADDONS = ("coredns", "eks-pod-identity-agent", "kube-proxy", "vpc-cni")
NEWER_EKS = {"version": "1.37", "addons": dict.fromkeys(ADDONS, "v1.37.0-eksbuild.1")}
# It holds a GPU on each of three nodes, and fails if one of its actors dies.
JOB = """
import time, ray
from ray.util.placement_group import placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy as Within

@ray.remote(num_gpus=1, num_cpus=0)
class Holder:
    def ping(self):
        pass

group = placement_group([{"GPU": 1}] * 3, strategy="STRICT_SPREAD")
holders = [Holder.options(scheduling_strategy=Within(group, n)).remote() for n in range(3)]
while True:
    ray.get([holder.ping.remote() for holder in holders])
    with open("/data/beats", "a") as beats:
        beats.write(".")
    time.sleep(1)
"""


@pytest.fixture(scope="module")
def values():
    return VALUES


@pytest.fixture
def stack(shared):
    """The autoscaler has grown the pool to three nodes, and a job runs on all of them."""
    stack = shared.stack().ensure_running()
    if not on_head(stack, "cat", "/data/beats"):
        stack.account.scale("work", 3)
        stack.project.job(JOB, "--no-wait").ok()
    assert job_goes_on(stack)
    return stack


def on_head(stack, *command):
    (head,) = stack.pods("headgroup")
    return stack.kubectl("exec", head, "-c", "ray-head", "--", *command, check=False)


def job_goes_on(stack):
    before = on_head(stack, "cat", "/data/beats")
    return eventually(lambda: len(on_head(stack, "cat", "/data/beats")) > len(before), 400, every=2)


def test_a_node_group_that_found_no_capacity_is_made_again_by_the_next_up(shared):
    stack = shared.new_stack()
    stack.account.set(capacity={"g6.12xlarge": 0})
    stack.up().failed("InsufficientInstanceCapacity")
    assert stack.account.node_group("work")["status"] == "CREATE_FAILED"

    stack.account.set(capacity={})
    stack.up().ok()

    assert stack.account.node_group("work")["status"] == "ACTIVE"
    assert stack.checks()["gpus"]["outcome"] == "pass"
    stack.up("--expect-no-changes").ok()


def test_a_job_runs_on_the_nodes_that_the_autoscaler_added(stack):
    workers = stack.get("pods", "-l", "ray.io/group=work")
    assert {pod["spec"]["nodeName"] for pod in workers} == stack.account.instances("work")


def sizes(stack, key):
    groups = stack.account.read().all("NodeGroup")
    return [group["scalingConfig"][key] for group in groups if group["nodeGroupName"].startswith("work")]


def update_without_stopping_a_node(stack):
    instances, running, stopped = stack.account.instances(), stack.running(), stack.account.stopped

    stack.up().ok()

    assert stack.account.stopped == stopped
    assert instances <= stack.account.instances()
    assert running <= stack.running()
    assert job_goes_on(stack)


def test_new_bounds_tags_a_larger_lustre_and_another_zone_stop_no_node_and_the_job_lives(stack):
    pool, (lustre,) = stack.target["pools"]["work"], stack.account.read().all("LustreFileSystem")
    pool["nodes"] = {"min": 2, "max": 4}
    stack.target["tags"] = {"team": "search"}
    stack.target["filesystems"]["data"]["size"] = "2400Gi"
    update_without_stopping_a_node(stack)
    assert (sizes(stack, "minSize"), sizes(stack, "maxSize")) == ([2], [4])
    assert stack.account.node_group("work")["tagsAll"]["team"] == "search"
    assert stack.account.read().get("LustreFileSystem", lustre["id"])["storageCapacity"] == 2400

    # Half of the pool's `max` is then less than the three nodes that run in the first zone.
    pool["zone"] = stack.target["network"]["zones"] = ["use1-az6", "use1-az4"]
    update_without_stopping_a_node(stack)
    assert len(sizes(stack, "maxSize")) == 2


@pytest.mark.parametrize(
    ("edit", "phrases"),
    [
        (lambda v: v["target"].update(eks=NEWER_EKS), ["is rolled", "target.eks"]),
        (
            lambda v: v["target"]["filesystems"]["data"].update(throughput=250),
            ["filesystems.data.throughput"],
        ),
        (lambda v: v["target"]["pools"]["work"].update(disk="300Gi"), ["Cause: target.pools.work.disk."]),
        (lambda v: v["clusters"]["main"].update(env={"A": "b"}), ["Cause: clusters.main.env."]),
        (lambda v: v["clusters"]["main"]["workers"].clear(), ["Cause: clusters.main.workers.work."]),
        (running_work.rename_cluster, ["It is removed: every node stops."]),
    ],
    ids=["version", "throughput", "pool", "variable", "group", "name"],
)
def test_an_update_that_would_end_the_job_is_refused_before_aws_is_called(stack, edit, phrases):
    calls, running = stack.account.calls, stack.running()

    running_work.refuses(
        stack.project, running_work.edited(stack.values, edit), "Cluster main runs", *phrases
    )

    assert (stack.account.calls, stack.running()) == (calls, running)
    assert job_goes_on(stack)


def test_a_change_that_stops_nodes_is_warned_of_and_goes_through_only_with_the_override(
    stack, shared, request
):
    request.addfinalizer(shared.discard)
    instances, stopped = stack.account.instances("work"), stack.account.stopped
    stack.target["pools"]["work"]["disk"] = "300Gi"

    preview = stack.preview().ok().output
    assert "work" in next(line for line in preview.splitlines() if "node(s)" in line)
    assert "`whenBusy` is refuse" in preview
    stack.up().failed("is left as it is")
    assert stack.account.stopped == stopped
    assert job_goes_on(stack)

    with running_work.variables(stack.project, **running_work.RESTART):
        stack.up().ok()
    assert not instances & stack.account.instances()
    assert stack.checks()["gpus"]["outcome"] == "pass"

    stack.project.destroy().ok()
