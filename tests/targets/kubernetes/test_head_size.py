"""GPUs make the default head larger, but do not restart one that runs."""

import pytest

from tests.harness import FAST_STOP, QUICK
from tests.targets.kubernetes.stack import Stack

pytestmark = [pytest.mark.testbed, pytest.mark.slow]


def test_a_running_head_keeps_its_size_until_the_stack_states_one(kuberay, new_project):
    main = {**FAST_STOP, "head": {"runTasks": True, "objectStore": {"size": "100Mi"}}}
    stack = Stack(new_project("oldest", kuberay.programs), kuberay, "rayform-head", clusters={"main": main})
    stack.up(when="never").ok()
    stack.kubectl("wait", "--for=condition=HeadPodReady", "raycluster/main", "--timeout=170s")
    head = stack.pods("headgroup")

    main["workers"] = {"gpu": {"gpus": 1, "replicas": 0}}
    assert "The head keeps the 1 CPU and 4Gi" in stack.up(**QUICK).ok().output
    assert stack.pods("headgroup") == head

    main["head"] |= {"cpu": 4, "memory": "16Gi"}
    stack.configure(**QUICK)
    preview = stack.project.pulumi("preview").ok().output
    assert ("The head restarts" in preview, "The head keeps" in preview) == (True, False)
