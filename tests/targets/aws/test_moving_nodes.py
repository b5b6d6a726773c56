"""A pool whose node group is exchanged for another, with real pods on it."""

import pytest

from tests.harness import FAST_STOP, QUICK
from tests.targets.aws.deployed import FEW_CPUS, SMALL_STORE

pytestmark = [pytest.mark.eks, pytest.mark.slow]

VALUES = {
    "target": {
        "kind": "aws",
        "region": "us-east-1",
        "pools": {"work": {"instanceType": "m7i.xlarge", "zone": "use1-az6", "capacity": "on-demand"}},
    },
    "clusters": {
        "main": {
            "image": "registry.example.com/train:1.4",
            "rayVersion": "2.61.0",
            **FAST_STOP,
            "head": SMALL_STORE,
            "workers": {"work": {"pool": "work", **FEW_CPUS}},
        }
    },
    "verify": QUICK,
}


@pytest.fixture(scope="module")
def values():
    return VALUES


@pytest.fixture
def stack(shared):
    return shared.stack().ensure_running()


def switch(stack, key):
    """Gives the pool the other zone or capacity, and returns the name that its node group will have."""
    pool = stack.target["pools"]["work"]
    (pool[key],) = {"zone": {"use1-az4", "use1-az6"}, "capacity": {"on-demand", "spot"}}[key] - {pool[key]}
    return f"work-{pool['zone'].removeprefix('use1-')}-{pool['capacity']}"


@pytest.mark.parametrize("key", ["zone", "capacity"])
def test_the_gate_proves_the_new_nodes_before_the_old_ones_go(stack, key):
    old, head = stack.account.instances("work"), stack.pods("headgroup")
    group = switch(stack, key)

    output = stack.up().ok().output

    assert "is removed: 1 node(s) stop" in output
    assert output.index("moving 1 pod(s)") < output.index("main/tasks")
    (worker,) = stack.get("pods", "-l", "ray.io/group=work")
    assert {worker["spec"]["nodeName"]} == stack.account.instances(group) == stack.account.instances("work")
    assert (old & stack.account.instances(), stack.pods("headgroup")) == (set(), head)
    stack.preview("--expect-no-changes").ok()


def test_undoing_a_change_whose_gate_failed_uncordons_the_old_nodes(stack):
    old = stack.account.instances("work")
    switch(stack, "zone")
    stack.values["verify"] = QUICK | {"pipelines": {"broken": {"entrypoint": "false"}}}
    stack.up().failed("pipeline:broken")
    assert old < stack.account.instances("work")

    switch(stack, "zone")
    stack.values["verify"] = QUICK
    stack.up().ok()

    (worker,) = stack.get("pods", "-l", "ray.io/group=work")
    assert {worker["spec"]["nodeName"]} == stack.account.instances("work") == old
