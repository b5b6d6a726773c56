"""Changes to a cluster that has work on it, with its state in a Redis of the user's."""

import contextlib
import json
import re

import psutil
import pytest

from tests.harness import FAST_STOP, QUICK, SMALL, eventually
from tests.targets.kubernetes.stack import Stack

pytestmark = [pytest.mark.testbed, pytest.mark.slow]

PASSWORD = "it's a $(pass) wörd"


@pytest.fixture(scope="module")
def shared(kuberay, new_project):
    theirs = {"address": "redis:6379", "username": "ray"}
    main = {**FAST_STOP, "workers": {"a": SMALL}, "faultTolerance": theirs}
    stack = Stack(
        new_project("oldest", kuberay.programs), kuberay, "rayform-changes", clusters={"main": main}
    )
    stack.set_secret("clusters.main.faultTolerance.password", PASSWORD)
    stack.save_baseline()
    stack.restrict().start_pod("redis", "redis-server", "--protected-mode", "no", labels={"app": "redis"})
    stack.kubectl("expose", "pod", "redis", "--port=6379")
    stack.kubectl(
        "exec", "redis", "--", "redis-cli", "acl", "setuser", "ray", "on", f">{PASSWORD}", "~*", "+@all"
    )
    yield stack
    stack.project.clean_up()  # The cluster's cleanup job needs Redis.
    stack.kubectl("delete", "pod,service", "redis")


@pytest.fixture
def stack(shared):
    return shared.ensure_running()


def keys(stack):
    return int(stack.kubectl("exec", "redis", "--", "redis-cli", "dbsize"))


def test_a_wrong_password_is_named_and_a_right_one_is_in_no_process_list(shared):
    stack = shared.reset()
    stack.set_secret("clusters.main.faultTolerance.password", "not-the-password")
    stack.fails("container redis-relay keeps exiting", "WRONGPASS")

    stack.reset().up(**QUICK).ok()
    assert keys(stack) > 0
    assert not [p for p in psutil.process_iter(["cmdline"]) if PASSWORD in " ".join(p.info["cmdline"] or ())]


def test_a_worker_is_evicted_during_the_smoke_pipeline(stack):
    (worker,) = stack.pods("a")
    stack.configure(thresholds=QUICK["thresholds"])
    update = stack.project.start_up()

    raylet = stack.raylet(worker)

    def is_curating():
        with contextlib.suppress(psutil.NoSuchProcess):
            return any(
                re.match("ray::.*Map", " ".join(child.cmdline())) for child in raylet.children(recursive=True)
            )

    eventually(lambda: "main/spilling" in update.output, 300)
    eventually(is_curating, 120, every=0.05)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": worker}}
    path = f"/api/v1/namespaces/{stack.namespace}/pods/{worker}/eviction"
    stack.kubectl("create", "--raw", path, "-f-", stdin=json.dumps(eviction))

    update.finish().ok()
    smoke = stack.checks()["smoke"]
    assert smoke["outcome"] == "pass"
    assert smoke["seen"].startswith("620 read, 560 filtered, 460 distinct, 400 written")
    assert smoke["seen"].endswith("was lost on the way")


def test_a_busy_cluster_refuses_a_new_token_or_waits(stack):
    pods, token = stack.pods(), stack.project.outputs()["clusters"]["main"]["token"]
    script = "import os, time\nwhile not os.path.exists('/tmp/done'): time.sleep(0.2)"
    stack.project.job(script, "--no-wait", "--submission-id=training").ok()
    stack.main.update(tokenVersion=2)
    stack.configure(**QUICK)

    preview = stack.project.pulumi("preview").ok().output
    assert "The head restarts, and every worker with it. That ends running jobs." in preview
    stack.fails("Cluster main runs training, and is left as it is")

    stack.main["whenBusy"] = "wait"
    stack.configure(**QUICK)
    update = stack.project.start_up()
    eventually(lambda: "runs training. Waiting" in update.output)
    assert stack.pods() == pods
    stack.kubectl("exec", *stack.pods("headgroup"), "--", "touch", "/tmp/done")
    update.finish().ok()
    assert not stack.pods() & pods
    assert stack.project.outputs()["clusters"]["main"]["token"] != token
    assert "main-token" not in {secret["metadata"]["name"] for secret in stack.get("secrets")}


def test_suspend_stops_every_pod_until_it_is_removed(stack):
    stack.main["suspend"] = True
    assert "pass    main/suspended" in stack.up(**QUICK).ok().output
    assert stack.pods() == set()

    del stack.main["suspend"]
    assert "pass    main/tasks: ran on 2 nodes" in stack.up(**QUICK).ok().output


def test_destroy_removes_the_keys(stack):
    assert keys(stack) > 0
    stack.project.destroy().ok()
    assert keys(stack) == 0
    eventually(lambda: stack.leftovers() == {"Pod/redis", "Service/redis"})
