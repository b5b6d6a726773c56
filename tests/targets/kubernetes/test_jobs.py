"""Jobs in a restricted namespace. test_deploy.py has the test of retries and logs."""

import pytest

from tests.harness import FAST_STOP, ONE_NODE, eventually
from tests.targets.kubernetes.stack import Stack
from tests.testbed.node import EMPTY_REGISTRY

pytestmark = [pytest.mark.testbed, pytest.mark.slow]

CLUSTER = ONE_NODE | FAST_STOP
SUCCEEDS = {"entrypoint": "true", "wait": True}


@pytest.fixture(scope="module")
def shared(testbed, new_project):
    project = new_project("oldest", testbed.programs)
    return Stack(project, testbed, "rayform-jobs", clusters={"main": CLUSTER}, jobs={"once": SUCCEEDS})


@pytest.fixture
def stack(shared):
    return shared.reset().restrict()


def test_an_edit_runs_its_job_again_and_a_deadline_ends_it(stack):
    stack.values["jobs"]["flaky"] = SUCCEEDS
    stack.up(when="never").ok()
    before = stack.job_uids()
    stack.values["jobs"]["flaky"] = {"entrypoint": "sleep 6001", "deadline": "2s", "wait": True}

    stack.up(when="never").failed("Job flaky failed", "the deadline of 2 s has passed")

    assert stack.job_uids()["once"] == before["once"]
    eventually(lambda: "sleep 6001" not in stack.kubectl("exec", *stack.pods(), "--", "ps", "-ef"))


def test_a_jobs_own_cluster_is_torn_down_and_a_scheduled_job_runs(stack):
    own = {"entrypoint": "python -c 'import ray; ray.init()'", "cluster": CLUSTER, "wait": True}
    stack.values["jobs"] |= {"own": own, "tick": {"entrypoint": "date", "schedule": "* * * * *"}}

    stack.up(when="never").ok()

    assert stack.project.outputs()["jobs"]["tick"] == {"status": "scheduled"}
    eventually(lambda: [item["metadata"]["name"] for item in stack.get("rayclusters")] == ["main"])

    def ticks():
        return [
            job.get("status", {}).get("jobStatus")
            for job in stack.get("rayjobs", "-l", "ray.io/cronjob-name")
        ]

    eventually(lambda: "SUCCEEDED" in ticks(), 150)


def test_a_job_that_cannot_start_fails_even_without_wait(stack):
    if not stack.pods():
        stack.up(when="never").ok()
    stack.values["jobs"]["own"] = {"entrypoint": "true", "cluster": CLUSTER, "queue": "research"}
    stack.configure(when="never")
    stack.project.pulumi("preview").failed("has no Kueue LocalQueue research")

    absent = {**CLUSTER, "image": f"{EMPTY_REGISTRY}/absent:1", "restricted": True}
    stack.values["jobs"]["own"] = {"entrypoint": "true", "cluster": absent}
    stack.up(when="never").failed("Job own failed", "absent:1 cannot be pulled")
    eventually(lambda: len(stack.pods()) == 1)


def test_destroy_works_when_the_operator_and_the_cluster_are_dead(stack):
    if not stack.job_uids():
        stack.up(when="never").ok()
    stack.testbed.kubectl(
        "-n", "kuberay-system", "delete", "deployment", "kuberay-operator", "--cascade=foreground"
    )
    stack.kubectl("delete", "rayclusters", "main")

    assert "no KubeRay operator runs" in stack.project.destroy().ok().output

    eventually(lambda: stack.leftovers() == set())
