"""Services and jobs on the local target, under the real engine."""

import json
import shlex
from pathlib import Path

import pytest
import requests

from rayform.targets.local import processes
from tests import workloads
from tests.harness import AWKWARD, ONE_NODE, QUICK, SMALL, UNGATED, eventually, free_port

pytestmark = [pytest.mark.engine, pytest.mark.slow]


@pytest.fixture(scope="module")
def project(new_project):
    return new_project()


@pytest.fixture
def serving(project):
    workloads.write_application(project, "v1")
    project.ensure({}, services={"chat": workloads.service(ONE_NODE, "head")}, verify=QUICK)
    project.url = project.outputs()["services"]["chat"]["url"] + "/greet"
    return project


def test_a_service_answers_and_is_probed(serving):
    assert requests.get(serving.url).json() == {"version": "v1", "note": AWKWARD, "group": "head"}
    checks = {check["name"]: check for check in serving.outputs()["verification"]["checks"]}
    assert (checks["applications"]["seen"], checks["probes"]["outcome"]) == ("greet is running", "pass")
    serving.up("--expect-no-changes").ok()


def test_an_unchanged_up_fails_while_the_probe_gets_500(serving):
    assert requests.get(serving.url, {"fault": "on"}).status_code == 500
    try:
        serving.up().failed(
            "is verified again, because application greet", "FAIL chat/probes", "answered 500"
        )
    finally:
        requests.get(serving.url, {"fault": "off"})
    serving.up().ok()


def test_an_unchanged_up_waits_until_serve_has_replaced_a_frozen_proxy(serving):
    home = serving.resources(":Home")[0]["outputs"]["home"]
    (proxy,) = (process for process in processes.marked(home) if "ProxyActor" in process.cmdline()[0])
    proxy.suspend()

    output = serving.up().ok().output

    assert "because Serve's proxy on the head does not answer" in output
    assert "pass    chat/probes" in output
    assert not proxy.is_running()


def test_a_broken_version_fails_the_update_and_the_working_one_serves_again(serving):
    def version():
        return requests.get(serving.url).json()["version"]

    workloads.write_application(serving, "wrong")
    failed = serving.up().failed("the probe of application greet: POST /greet answered", "wrong")
    assert version() == "v1"
    assert "The last version that worked is serving again." in failed.output
    assert "Traceback" not in failed.output

    (serving.folder / "serve/greeter.py").write_text("import no_such_module")
    serving.up().failed("application greet does not start", "no_such_module")
    assert version() == "v1"

    workloads.write_application(serving, "v1")
    serving.up().ok()
    assert version() == "v1"
    serving.up("--expect-no-changes").ok()


def test_a_right_version_takes_the_place_of_the_working_one(serving):
    workloads.write_application(serving, "v2")
    serving.up().ok()
    assert requests.get(serving.url).json()["version"] == "v2"

    serving.rayform("connect", serving.stack, "--", "serve", "shutdown", "--yes").ok()
    assert serving.verify().failed().checks()["applications"]["seen"] == "there is none"
    serving.destroy().ok()


def test_a_renamed_service_takes_over_its_fixed_port(project):
    port = free_port()
    cluster = ONE_NODE | {"head": ONE_NODE["head"] | {"ports": {"serve": port}}}
    for name in ("v1", "v2"):
        workloads.write_application(project, name)
        project.configure({}, services={name: workloads.service(cluster, "head")}, verify=UNGATED)
        project.up().ok()
        assert requests.get(f"http://127.0.0.1:{port}/greet").json()["version"] == name
    project.destroy().ok()


class StackOfJobs:
    def __init__(self, project):
        self.project, self.jobs = project, {}

    def up(self):
        self.project.configure(
            {"main": {**ONE_NODE, "env": {"NOTE": AWKWARD}}}, jobs=self.jobs, verify=UNGATED
        )
        return self.project.up()

    def home(self, job):
        homes = {
            item["urn"].rpartition("::ray-")[2]: item["outputs"] for item in self.project.resources(":Home")
        }
        return homes[job]["home"]

    def log(self, job):
        return max(
            Path(f"/tmp/rayform-{self.home(job)}").glob("runs/*/log"), key=lambda file: file.stat().st_mtime
        )


@pytest.fixture(scope="module")
def stack(new_project):
    stack = StackOfJobs(new_project())
    workloads.write_job(stack.project)
    return stack


def test_a_job_is_retried_and_gets_its_text_unchanged_and_a_failing_one_shows_its_log(stack):
    flag = stack.project.folder / "fixed"
    stack.jobs = {
        "once": workloads.RETRIED_JOB,
        "flaky": {"entrypoint": f"echo the last words; test -e {flag}", "wait": True},
    }
    failed = stack.up().failed("Job flaky failed", "| the last words")
    assert "Traceback" not in failed.output
    log = stack.log("once").read_text()
    assert "Attempt 1 has failed: the job's own error: it exited with 3." in log
    assert f"given {json.dumps([AWKWARD, AWKWARD, 'y'])}\n" in log

    flag.touch()
    stack.up().ok()
    assert stack.project.outputs()["jobs"] == {
        "flaky": {"status": "succeeded"},
        "once": {"status": "succeeded"},
    }
    assert stack.log("once").read_text() == log


def test_jobs_with_a_deadline_a_schedule_or_their_own_cluster_run_and_stop_when_removed(stack):
    ticks = stack.project.folder / "ticks"
    count = shlex.quote("import ray; ray.init(); print('nodes:', len(ray.nodes()))")
    stack.jobs = {
        "late": {"entrypoint": "sleep 6001", "deadline": "20s"},
        "endless": {"entrypoint": "sleep 6002"},
        "tick": {"entrypoint": f"date >> {ticks}", "schedule": "* * * * *"},
        "own": {
            "entrypoint": f"python -c {count}",
            "cluster": {"head": SMALL, "workers": {"a": SMALL}},
            "wait": True,
        },
    }
    stack.up().ok()

    def sleepers():
        return {p.cmdline()[1] for p in processes.marked(main) if p.info["name"] == "sleep"} & {
            "6001",
            "6002",
        }

    main, late = stack.home("main"), stack.log("late")
    assert "nodes: 2" in stack.log("own").read_text()
    eventually(lambda: processes.marked(stack.home("own")) == [])
    eventually(lambda: "The run has ended: the deadline of 20 s has passed." in late.read_text())
    eventually(lambda: sleepers() == {"6002"})
    eventually(ticks.exists, 120)

    tick, stack.jobs = stack.home("tick"), {}
    stack.up().ok()
    eventually(lambda: sleepers() == set())
    assert processes.marked(tick) == []
