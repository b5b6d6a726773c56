"""A pool whose node group is exchanged for another, with real pods on it. The tests run in order."""

import pytest

from tests.harness import QUICK
from tests.targets.aws.deployed import FEW_CPUS, SMALL, on_new_account

pytestmark = [pytest.mark.eks, pytest.mark.slow]

VALUES = {
    "target": {
        "kind": "aws",
        "region": "us-east-1",
        "pools": {"work": {"instanceType": "m7i.xlarge", "zone": "use1-az6"}},
    },
    "clusters": {
        "main": {
            "image": "registry.example.com/train:1.4",
            "rayVersion": "2.61.0",
            "gracefulStop": "4s",
            "head": SMALL,
            "workers": {"work": {"pool": "work", **FEW_CPUS}},
        }
    },
    "verify": QUICK,
}


@pytest.fixture(scope="module")
def stack(tmp_path_factory, tool, new_project):
    with on_new_account(tmp_path_factory.mktemp("aws"), tool, new_project, VALUES) as stack:
        stack.up().ok()
        yield stack


@pytest.mark.parametrize(
    ("change", "group"),
    [({"zone": "use1-az4"}, "work-az4-on-demand"), ({"capacity": "spot"}, "work-az4-spot")],
)
def test_the_gate_proves_the_new_nodes_before_the_old_ones_go(stack, change, group):
    old, head = stack.account.instances("work"), stack.pods("headgroup")
    stack.target["pools"]["work"] |= change

    output = stack.up().ok().output

    assert "is removed: 1 node(s) stop" in output
    assert output.index("moving 1 pod(s)") < output.index("main/tasks")
    (worker,) = stack.get("pods", "-l", "ray.io/group=work")
    assert {worker["spec"]["nodeName"]} == stack.account.instances(group) == stack.account.instances("work")
    assert (old & stack.account.instances(), stack.pods("headgroup")) == (set(), head)
    stack.preview("--expect-no-changes").ok()


def test_undoing_a_change_whose_gate_failed_opens_the_old_nodes_again(stack):
    old = stack.account.instances("work")
    stack.target["pools"]["work"]["zone"] = "use1-az6"
    stack.values["verify"] = QUICK | {"pipelines": {"broken": {"entrypoint": "false"}}}
    stack.up().failed("pipeline:broken")
    assert old < stack.account.instances("work")

    stack.target["pools"]["work"]["zone"], stack.values["verify"] = "use1-az4", QUICK
    stack.up().ok()

    (worker,) = stack.get("pods", "-l", "ray.io/group=work")
    assert {worker["spec"]["nodeName"]} == stack.account.instances("work") == old
