"""Updates of a stack whose pool the autoscaler has grown, under a running job. The tests run in order."""

import pytest

from tests.harness import QUICK, eventually
from tests.targets.aws.deployed import FEW_CPUS, SMALL, on_new_account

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
            "whenBusy": "refuse",
            "mounts": {"/data": {"claim": "data"}},
            "head": SMALL,
            "workers": {"work": {"pool": "work", "replicas": {"min": 1, "max": 3}, **FEW_CPUS}},
        }
    },
    "verify": QUICK,
}
# It holds a GPU on each of three nodes, and fails if one of its actors dies.
JOB = """
import pathlib, time, ray
from ray.util.placement_group import placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy as Within

@ray.remote(num_gpus=1, num_cpus=0)
class Holder:
    def ping(self):
        pass

group = placement_group([{"GPU": 1}] * 3, strategy="STRICT_SPREAD")
holders = [Holder.options(scheduling_strategy=Within(group, n)).remote() for n in range(3)]
while not pathlib.Path("/data/stop").exists():
    ray.get([holder.ping.remote() for holder in holders])
    with open("/data/beats", "a") as beats:
        beats.write(".")
    time.sleep(1)
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory, tool, new_project):
    with on_new_account(tmp_path_factory.mktemp("aws"), tool, new_project, VALUES) as stack:
        yield stack


def on_head(stack, *command):
    (head,) = stack.pods("headgroup")
    return stack.kubectl("exec", head, "-c", "ray-head", "--", *command, check=False)


def job_goes_on(stack):
    before = on_head(stack, "cat", "/data/beats")
    return eventually(lambda: len(on_head(stack, "cat", "/data/beats")) > len(before), 400, every=2)


def test_a_node_group_that_found_no_capacity_is_made_again_by_the_next_up(stack):
    stack.account.set(capacity={"g6.12xlarge": 0})
    stack.up().failed("InsufficientInstanceCapacity")
    assert stack.account.node_group("work")["status"] == "CREATE_FAILED"

    stack.account.set(capacity={})
    stack.up().ok()

    assert stack.account.node_group("work")["status"] == "ACTIVE"
    assert stack.checks()["gpus"]["outcome"] == "pass"
    stack.up("--expect-no-changes").ok()


def test_a_job_runs_on_the_nodes_that_the_autoscaler_added(stack):
    stack.account.scale("work", 3)
    stack.project.job(JOB, "--no-wait").ok()

    assert job_goes_on(stack)
    workers = stack.get("pods", "-l", "ray.io/group=work")
    assert {pod["spec"]["nodeName"] for pod in workers} == stack.account.instances("work")


def sizes(stack, key):
    groups = stack.account.read().all("NodeGroup")
    return [group["scalingConfig"][key] for group in groups if group["nodeGroupName"].startswith("work")]


def change_max(stack):
    stack.target["pools"]["work"]["nodes"]["max"] = 4
    return lambda: sizes(stack, "maxSize") == [4]


def change_min(stack):
    stack.target["pools"]["work"]["nodes"]["min"] = 2
    return lambda: sizes(stack, "minSize") == [2]


def change_tags(stack):
    stack.target["tags"] = {"team": "search"}
    return lambda: stack.account.node_group("work")["tagsAll"]["team"] == "search"


def add_a_zone(stack):
    """Half of the pool's `max` is then less than the three nodes that run in the first zone."""
    stack.target["pools"]["work"]["zone"] = stack.target["network"]["zones"] = ["use1-az6", "use1-az4"]
    return lambda: len(sizes(stack, "maxSize")) == 2


def grow_lustre(stack):
    (before,) = stack.account.read().all("LustreFileSystem")
    stack.target["filesystems"]["data"]["size"] = "2400Gi"
    return lambda: stack.account.read().get("LustreFileSystem", before["id"])["storageCapacity"] == 2400


@pytest.mark.parametrize("change", [change_max, change_min, change_tags, add_a_zone, grow_lustre])
def test_a_change_stops_no_node_and_the_job_lives(stack, change):
    instances, running, stopped = stack.account.instances(), stack.running(), stack.account.stopped
    is_applied = change(stack)

    stack.up().ok()

    assert is_applied()
    assert stack.account.stopped == stopped
    assert instances <= stack.account.instances()
    assert running <= stack.running()
    assert job_goes_on(stack)


def test_a_change_that_stops_nodes_is_warned_of_and_waits_for_the_job_to_end(stack):
    instances, stopped = stack.account.instances("work"), stack.account.stopped
    stack.target["pools"]["work"]["disk"] = "300Gi"

    preview = stack.preview().ok().output
    assert "work" in next(line for line in preview.splitlines() if "node(s)" in line)
    assert "`whenBusy` is refuse" in preview
    stack.up().failed("is left as it is")
    assert stack.account.stopped == stopped
    assert job_goes_on(stack)

    on_head(stack, "touch", "/data/stop")
    eventually(
        lambda: (
            "RUNNING" not in stack.project.rayform("connect", "test", "--", "ray", "job", "list").ok().stdout
        )
    )
    stack.up().ok()

    assert not instances & stack.account.instances()
    assert stack.checks()["gpus"]["outcome"] == "pass"
