"""A service on the testbed is deployed, upgraded and destroyed while a client sends requests."""

import json

import pytest

from tests import workloads
from tests.harness import AWKWARD, FAST_STOP, QUICK, SMALL, eventually
from tests.targets.kubernetes.stack import Stack

pytestmark = [pytest.mark.testbed, pytest.mark.slow]

# This client makes a new connection for each request and never retries. It counts the outcomes in a file.
LOAD = """
import collections, json, os, sys, time, urllib.request
seen = collections.Counter()
while True:
    try:
        seen[json.load(urllib.request.urlopen(sys.argv[1], timeout=30))["version"]] += 1
    except Exception as error:
        seen[f"failed: {error!r}"] += 1
    with open("/tmp/next", "w") as file:
        json.dump(seen, file)
    os.replace("/tmp/next", "/tmp/seen")
    time.sleep(0.04)
"""


@pytest.fixture(scope="module")
def shared(kuberay, new_project):
    expose = {"nodePort": 30801, "ingress": {"host": "chat.example.com", "className": "nginx-internal"}}
    chat = workloads.service({"workers": {"a": SMALL}, **FAST_STOP}, "a") | {"drain": "10s", "expose": expose}
    stack = Stack(new_project("newest", kuberay.programs), kuberay, "rayform-serve", services={"chat": chat})
    stack.version = 1
    return stack.restrict()


@pytest.fixture
def serving(shared):
    """The service answers with the version `stack.version`. The last update may have failed."""
    stack = shared.reset()
    workloads.write_application(stack.project, f"v{stack.version}")
    if not stack.get("rayservices"):
        stack.up(**QUICK).ok()
        stack.first_checks, url = stack.checks(), stack.project.outputs()["services"]["chat"]["url"]
        stack.url = url.replace(".svc:", ".svc.cluster.local:") + "/greet"
    return stack


@pytest.fixture
def stack(serving):
    """The running service, with a client that sends requests for as long as the test runs."""
    serving.start_pod("load", "python", "-c", LOAD, serving.url)
    eventually(lambda: answers(serving))
    yield serving
    serving.kubectl("delete", "pod", "load")


def upgrade(stack):
    workloads.write_application(stack.project, f"v{stack.version + 1}")
    stack.up(**QUICK).ok()
    stack.version += 1


def answers(stack):
    return json.loads(stack.kubectl("exec", "load", "--", "cat", "/tmp/seen", check=False) or "{}")


def clusters(stack):
    return {item["metadata"]["name"] for item in stack.get("rayclusters")}


def test_a_service_answers_from_its_group_and_is_probed(stack):
    answer = json.loads(stack.fetch("load", stack.url))
    assert answer == {"version": f"v{stack.version}", "note": AWKWARD, "group": "a"}
    checks = stack.first_checks
    assert checks["ports"]["seen"] == "serve 8000, serve on the node 30801"
    assert (checks["probes"]["outcome"], checks["applications"]["seen"]) == ("pass", "greet is running")
    (ingress,) = stack.get("ingresses")
    backend = ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]
    assert f"//{backend['name']}." in stack.url


def test_an_unchanged_up_fails_while_the_probe_gets_500(serving):
    serving.up(**QUICK).ok()
    (head,) = serving.pods("headgroup")
    serving.fetch(head, f"{serving.url}?fault=on")
    try:
        serving.up(**QUICK).failed("is verified again, because application greet", "FAIL chat/probes")
    finally:
        serving.fetch(head, f"{serving.url}?fault=off")


def test_an_unchanged_up_waits_until_serve_has_replaced_a_frozen_proxy(serving):
    serving.up(**QUICK).ok()
    (head,) = serving.pods("headgroup")
    with serving.frozen(head, "^ray::.*ProxyActor"):
        output = serving.up(**QUICK).ok().output

    assert "pass    chat/probes" in output


def test_a_version_that_answers_wrongly_fails_the_update_and_gets_no_request(stack):
    workloads.write_application(stack.project, "wrong")

    stack.fails("A second cluster starts", "The old one keeps it", "the probe of application greet", "wrong")

    eventually(lambda: len(stack.pods()) == 2)  # The broken cluster holds no machine.
    before = answers(stack)
    eventually(lambda: answers(stack) != before)
    assert answers(stack).keys() == {f"v{stack.version}"}


def test_a_version_that_does_not_start_fails_the_update(stack):
    workloads.write_application(stack.project, "v9", at_start="raise OSError('no weights')")

    stack.fails("The old one keeps it", "application greet does not start", "OSError: no weights")

    assert answers(stack).keys() == {f"v{stack.version}"}


def test_a_configuration_that_serve_refuses_fails_the_update_and_the_next_version_deploys(stack):
    workloads.write_application(stack.project, "v9")
    application = stack.values["services"]["chat"]["applications"]["greet"]
    application["options"] = {"logging_config": {"encoding": "Morse"}}
    stack.fails("The old one keeps it", "Got 'Morse' for encoding", "Correct the key that Serve names")

    del application["options"]
    upgrade(stack)
    assert answers(stack).keys() <= {f"v{stack.version - 1}", f"v{stack.version}"}
    eventually(lambda: f"v{stack.version}" in answers(stack))


def test_an_upgrade_drops_no_request(stack):
    old, before = stack.pods(), sum(answers(stack).values())

    upgrade(stack)

    eventually(lambda: not old & stack.pods() and len(stack.pods()) == 2 and len(clusters(stack)) == 1, 120)
    eventually(lambda: sum(answers(stack).values()) - before >= 1000, 120)
    print(seen := answers(stack), f"of which {before} before the upgrade")
    assert seen.keys() == {f"v{stack.version - 1}", f"v{stack.version}"}


def test_scale_and_exposure_change_in_place(stack):
    stack.project.ensure(**stack.values, verify=QUICK)
    eventually(lambda: len(stack.pods()) == 2 and len(clusters(stack)) == 1, 120)
    pods, chat = stack.pods(), stack.values["services"]["chat"]
    (deployment,) = chat["applications"]["greet"]["deployments"].values()
    deployment |= {"replicas": {"min": 2, "max": 3}, "targetOngoingRequests": 5}
    chat["expose"] |= {"nodePort": 30802, "annotations": {"example.com/team": "search"}}

    stack.up(**QUICK).ok()

    assert stack.pods() == pods
    assert stack.checks()["ports"]["seen"].endswith("serve on the node 30802")
    status = stack.project.rayform("connect", stack.project.stack, "--", "serve", "status")
    assert "RUNNING: 2" in status.ok().stdout
    assert answers(stack).keys() == {f"v{stack.version}"}
    stack.project.up("--refresh", "--expect-no-changes").ok()


def test_destroy_leaves_nothing(serving):
    serving.project.destroy().ok()
    eventually(lambda: serving.leftovers() == set())
