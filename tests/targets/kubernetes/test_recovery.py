"""`pulumi up` on the testbed, killed at each of its stages."""

import json

import pytest

from tests import workloads
from tests.harness import FAST_STOP, ONE_NODE, QUICK, SMALL, UNGATED, eventually
from tests.targets.kubernetes.stack import Stack

pytestmark = [pytest.mark.testbed, pytest.mark.slow]


@pytest.mark.timeout(1800)
def test_an_update_that_is_killed_at_any_stage_can_be_resumed_and_destroyed(testbed, new_project):
    main = {**FAST_STOP, "workers": {"a": dict(SMALL)}}
    job = {"entrypoint": "echo once >> /tmp/ran; until test -e /tmp/finish; do sleep 1; done", "wait": True}
    project = new_project("newest", testbed.programs)
    stack = Stack(project, testbed, "rayform-recovery", clusters={"main": main})

    def has(kind, namespace=stack.namespace):
        return lambda _: testbed.kubectl("get", kind, "-n", namespace, "-o", "name", check=False)

    def kill_at(*stages):
        stack.configure(**QUICK)
        for reached in stages:
            project.kill_up_at(reached)
            project.recover()

    kill_at(
        has("configmap/rayform-operator-users", "kuberay-system"),
        has("secrets", "kuberay-system"),  # Helm has begun its release.
        lambda output: "rayform:Crds" in output,
        has("secrets"),
        has("rayclusters"),
        lambda output: "pods ready" in output,  # The gate waits for them, or has found them ready.
        lambda output: "main/nodes" in output,
    )
    main["env"] = {"CHANGED": "1"}
    kill_at(lambda output: "restarting the head" in output)
    stack.values["jobs"] = {"load": job}
    kill_at(lambda output: "load: started" in output)
    (head,) = stack.pods("headgroup")
    stack.kubectl("exec", head, "--", "touch", "/tmp/finish")
    workloads.write_application(project, "v1")
    stack.values["services"] = {"chat": workloads.service({**ONE_NODE, **FAST_STOP}, "head")}
    kill_at(lambda output: "chat: pods ready" in output)

    project.up().ok()
    project.up("--expect-no-changes").ok()
    assert stack.kubectl("exec", head, "--", "sh", "-c", "cat /tmp/ran; echo $CHANGED") == "once\n1\n"

    project.destroy().ok()
    eventually(lambda: stack.leftovers() == set())
    eventually(lambda: testbed.get("all,secrets", "-n", "kuberay-system") == [])


def test_a_policy_that_never_reached_the_state_is_taken_over_and_can_be_changed(testbed, new_project):
    project = new_project("newest", testbed.programs)
    stack = Stack(project, testbed, "rayform-takeover", clusters={"main": {**ONE_NODE, **FAST_STOP}})
    stack.up(**UNGATED).ok()
    state = project.pulumi("stack", "export").ok().json()
    (policy,) = project.resources(":NetworkPolicy")
    # An update that is killed between the API server's answer and the next checkpoint leaves this state.
    resources = state["deployment"]["resources"]
    resources.remove(policy)
    for each in resources:
        each["dependencies"] = [urn for urn in each.get("dependencies", ()) if urn != policy["urn"]]
    (file := project.folder / "state.json").write_text(json.dumps(state))
    project.pulumi("stack", "import", "--file", file).ok()

    project.up().ok()

    stack.main["callers"] = [{"namespace": "notebooks"}]
    stack.up(**UNGATED).failed("field conflict")
    project.env["PULUMI_K8S_ENABLE_PATCH_FORCE"] = "true"
    project.up().ok()
    assert "notebooks" in json.dumps(stack.get("networkpolicies"))
    project.destroy().ok()
