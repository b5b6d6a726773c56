"""`rayform status` and `rayform logs` on the testbed, with logs that rclone ships to a real S3 server."""

import shlex
import time

import pytest

from tests import workloads
from tests.harness import FAST_STOP, ONE_NODE, SECRET, eventually
from tests.targets.kubernetes.stack import Stack
from tools.images import PROMETHEUS_IMAGE, RCLONE_IMAGE

pytestmark = [pytest.mark.testbed, pytest.mark.slow]

CLUSTER = ONE_NODE | FAST_STOP | {"env": {"KEY": {"secret": "mine", "key": "key"}}}


@pytest.fixture(scope="module")
def shared(kuberay, new_project):
    logs = {"bucket": "logs", "endpoint": "http://s3:8080", "credentials": "s3", "image": RCLONE_IMAGE}
    values = {
        "clusters": {"main": CLUSTER},
        "logs": logs,
        "monitoring": {"prometheus": {"image": PROMETHEUS_IMAGE}},
    }
    stack = Stack(new_project("oldest", kuberay.programs), kuberay, "rayform-observe", **values).restrict()
    keys = ("--from-literal=AWS_ACCESS_KEY_ID=tester", "--from-literal=AWS_SECRET_ACCESS_KEY=only-in-tests")
    stack.kubectl("create", "secret", "generic", "s3", *keys)
    stack.kubectl("create", "secret", "generic", "mine", f"--from-literal=key={SECRET}")
    serve = "mkdir -p /tmp/s3/logs && rclone serve s3 /tmp/s3 --addr :8080 --auth-key tester,only-in-tests"
    stack.start_pod("s3", "sh", "-c", serve, labels={"app": "s3"})
    stack.kubectl("expose", "pod", "s3", "--port=8080")
    return stack


@pytest.fixture
def stack(shared):
    return shared.reset()


def test_a_job_that_fails_after_the_update_shows_and_its_log_outlives_its_cluster(stack):
    late = {"entrypoint": workloads.LATE_FAILURE + "/tmp/go"}
    # The last lines are shipped in what Ray leaves of the grace period, so this cluster keeps the default.
    own = {key: value for key, value in CLUSTER.items() if key not in FAST_STOP}
    stack.values["jobs"] = {"late": late, "own": late | {"cluster": own}}
    stack.up(when="never").ok()
    stack.project.rayform("status", stack.project.stack).ok()

    heads = stack.pods("headgroup")
    for head in heads:
        stack.kubectl("exec", head, "-c", "ray-head", "--", "touch", "/tmp/go")
    workloads.assert_failure_shows(stack.project, "late")
    (gone,) = eventually(lambda: heads - stack.pods("headgroup"), 120)
    stack.kubectl("delete", "pods", "-l", "batch.kubernetes.io/job-name=own")

    workloads.assert_failure_shows(stack.project, "own")
    assert "Raylet" in stack.project.rayform("logs", stack.project.stack, gone).ok().stdout
    assert (
        stack.get(
            "pods", "--field-selector=status.phase=Succeeded", "-l", "app.kubernetes.io/managed-by=rayform"
        )
        == []
    )
    (head,) = stack.pods("headgroup")
    alerts = "http://rayform-prometheus:9090/api/v1/alerts"
    eventually(lambda: stack.fetch(head, alerts).count("RayJobFailed") == 2, every=3)


def test_a_long_log_is_printed_whole_after_the_kubelet_has_rotated_it(stack):
    script = r"import os; [os.write(1, b'line %d \xff%50s\n' % (n, b'.')) for n in range(400000)]"
    job = {"entrypoint": shlex.join(["python", "-c", script]), "cluster": ONE_NODE | FAST_STOP, "wait": True}
    stack.values["jobs"] = {"long": job}
    stack.up(when="never").ok()
    eventually(lambda: len(stack.pods("headgroup")) == 1, 120)

    lines = stack.project.rayform("logs", stack.project.stack, "long").ok().stdout.splitlines()

    assert [line.split()[1] for line in lines if line.startswith("line ")] == [str(n) for n in range(400000)]


def test_the_value_that_the_pods_use_stays_masked_after_its_secret_has_changed(stack):
    def logs(*arguments):
        return stack.project.rayform("logs", stack.project.stack, "leak", *arguments)

    stack.kubectl("create", "secret", "generic", "rotated", "--from-literal=key=first-Qx7-value")
    stack.main["env"] = {"KEY": {"secret": "rotated", "key": "key"}}
    stack.values["jobs"] = {"leak": {"entrypoint": 'echo "the key is $KEY"', "wait": True}}
    stack.up(when="never").ok()
    stack.kubectl("patch", "secret", "rotated", "-p", '{"stringData": {"key": "something else"}}')

    assert "the key is [secret]" in logs().ok().stdout

    stack.kubectl("delete", "pods", *stack.pods("headgroup"))
    assert "Qx7" not in logs().failed("Secret rotated has changed", "--force").output
    assert "the key is first-Qx7-value" in logs("--force").ok().stdout


def test_a_schedule_that_becomes_denser_starts_no_run_for_the_past(stack):
    stack.values["jobs"] = {"tick": {"entrypoint": "date", "schedule": "0 0 1 1 *"}}
    stack.up(when="never").ok()
    yesterday = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 3600))
    patch = f'{{"status": {{"lastScheduleTime": "{yesterday}"}}}}'
    stack.kubectl("patch", "raycronjob", "tick", "--subresource=status", "--type=merge", "-p", patch)

    stack.values["jobs"]["tick"]["schedule"] = "* * * * *"
    stack.up(when="never").ok()

    def runs():
        return stack.project.rayform("status", stack.project.stack, "--json").ok().json()["jobs"][0]["runs"]

    eventually(lambda: "succeeded" in [run["status"] for run in runs()], 150, every=3)
    assert len(stack.get("rayjobs")) <= 3
