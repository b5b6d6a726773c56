"""Parts of Ray that hang or vanish in pods that keep running."""

import pytest

from tests.harness import FAST_STOP, QUICK, SMALL, eventually
from tests.targets.kubernetes.stack import Stack

pytestmark = [pytest.mark.testbed, pytest.mark.slow]


@pytest.fixture(scope="module")
def shared(kuberay, new_project):
    main = {**FAST_STOP, "workers": {"a": SMALL}}
    return Stack(new_project("oldest", kuberay.programs), kuberay, "rayform-hangs", clusters={"main": main})


@pytest.fixture
def stack(shared):
    """The last update has passed its gate, so only the look can make the next one run it again."""
    shared.project.ensure(**shared.values, verify=QUICK)
    return shared


def test_a_frozen_runtime_env_agent_fails_its_pod_and_a_users_frozen_actor_fails_nothing(stack):
    (worker,) = stack.pods("a")
    with stack.frozen(worker, "^ray::RuntimeEnvAgent"):
        verified = stack.project.rayform("verify", stack.project.stack)
    verified.failed("its runtime env agent does not answer", f"machine: pod {worker}, node testbed")

    stack.python("""
class Stuck:
    def ready(self): pass
ray.get(ray.remote(num_cpus=1)(Stuck).options(name="stuck", lifetime="detached").remote().ready.remote())
""")
    with stack.frozen(worker, "^ray::Stuck"):
        assert stack.project.verify().ok().checks()["tasks"]["outcome"] == "pass"
    stack.python("ray.kill(ray.get_actor('stuck'))")


def test_an_unchanged_up_fails_on_a_deleted_temporary_folder(stack):
    (worker,) = stack.pods("a")
    stack.kubectl("exec", worker, "--", "sh", "-c", "rm -rf /tmp/ray/*")

    stack.project.up().failed("FAIL main/tasks", "group a", "Ray's temporary folder is gone")
    stack.kubectl("delete", "pod", worker)


def test_an_unchanged_up_fails_on_a_frozen_raylet(stack):
    (worker,) = stack.pods("a")
    with stack.frozen(worker, "raylet/raylet "):
        eventually(lambda: stack.python("print(sum(n['Alive'] for n in ray.nodes()))") == "1", 180, every=10)

        stack.project.up().failed("group a", worker)

        ready = "jsonpath={.status.containerStatuses[0].ready}"
        eventually(lambda: stack.kubectl("get", "pod", worker, "-o", ready) == "false", 120, every=5)
        stack.project.up().failed(f"group a: pod {worker} was ready, and has failed its readiness probe")
    stack.kubectl("delete", "pod", worker, "--ignore-not-found")


def test_a_pod_that_answers_its_probe_and_never_becomes_ready_fails_the_gate(stack):
    gated = {"podTemplate": {"spec": {"readinessGates": [{"conditionType": "example.com/never"}]}}}
    stack.main["workers"]["b"] = SMALL | gated

    result = stack.up(**QUICK, timeout="45s")

    stack.reset().up(**QUICK).ok()
    result.failed("FAIL main/started", "b 0/1")


def test_an_unchanged_up_fails_on_a_frozen_gcs(stack):
    (head,) = stack.pods("headgroup")
    with stack.frozen(head, "gcs/gcs_server "):
        stack.project.up().failed("is verified again", "FAIL main/reachable", "does not answer")
