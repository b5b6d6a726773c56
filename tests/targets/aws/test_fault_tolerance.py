"""Valkey's disk on the stand-in AWS."""

import pytest

from tests.harness import FAST_STOP, QUICK
from tests.targets.aws.deployed import SMALL_STORE
from tools.images import VALKEY_IMAGE

pytestmark = [pytest.mark.eks, pytest.mark.slow]


@pytest.fixture(scope="module")
def values():
    head = {"runTasks": True, **SMALL_STORE}
    return {
        "target": {"kind": "aws", "region": "us-east-1"},
        "clusters": {"main": {"faultTolerance": {"image": VALKEY_IMAGE}, "head": head, **FAST_STOP}},
        "verify": QUICK,
    }


def test_valkey_gets_an_ebs_volume_that_goes_with_the_stack(shared):
    stack = shared.new_stack()

    stack.up().ok()

    (claim,) = stack.get("pvc")
    assert (claim["spec"]["storageClassName"], claim["status"]["phase"]) == ("gp3", "Bound")
    assert "appendonlydir" in stack.kubectl("exec", "deployment/main-valkey", "--", "ls", "/data")
    stack.project.destroy().ok()
    assert stack.get("pvc") == []
