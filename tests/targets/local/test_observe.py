"""`rayform status` and `rayform logs` on a local stack, and jobs beside a dashboard that keeps dying."""

import contextlib
import json
import random
import re
import subprocess
import time

import psutil
import pytest
import requests

from rayform.targets.local import processes
from tests import workloads
from tests.harness import BIN, ONE_NODE, SECRET, SMALL, UNGATED, eventually, python_hook

pytestmark = [pytest.mark.engine, pytest.mark.slow]


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.configure({"main": {"head": SMALL, "workers": {"a": SMALL}}}, verify=UNGATED)
    project.pulumi("config", "set", "--secret", "--path", "rayform:clusters.main.env.KEY", SECRET).ok()
    project.clusters = project.config()["rayform:clusters"]
    project.up().ok()
    project.home = project.resources(":Home")[0]["outputs"]["home"]
    return project


def up(project, verify=UNGATED, **values):
    project.configure(project.clusters, verify=verify, **values)
    return project.up()


def test_a_job_that_fails_after_the_update_shows_in_status_and_its_log_has_the_traceback(project, tmp_path):
    up(
        project,
        jobs={"late": {"entrypoint": workloads.LATE_FAILURE + str(tmp_path / "go")}},
        site={"cpuPrice": 1},
    ).ok()
    text = project.rayform("status", project.stack).ok().stdout
    for line in (
        "nodes     head 1 of 1, a 1 of 1",
        "in use    0 of 1 CPU",
        "running   late-",
        "$2.00 an hour, of which 50%",
    ):
        assert line in text
    command = [BIN / "rayform", "logs", project.stack, "late", "--follow", "--tail=1"]
    with subprocess.Popen(
        command, cwd=project.folder, env=project.env, stdout=subprocess.PIPE, text=True
    ) as follower:
        try:
            first = follower.stdout.readline()
        finally:
            (tmp_path / "go").touch()
        rest = follower.stdout.read()

    assert (follower.returncode, "Submitted as" in first) == (0, False)
    assert "no access with [secret]" in rest
    workloads.assert_failure_shows(project, "late")
    assert project.rayform("logs", project.stack, "lat").failed("Did you mean late?").status == 2


def test_status_shows_what_is_pending_and_names_a_part_that_does_not_answer(project):
    up(
        project,
        jobs={
            "big": {
                "entrypoint": "python -c 'import ray; ray.get(ray.remote(num_gpus=1)(lambda: 1).remote())'"
            }
        },
    ).ok()
    eventually(
        lambda: "no node has room for {'" in project.rayform("status", project.stack).ok().stdout, every=2
    )
    assert (
        "raylet.out"
        in project.rayform("logs", project.stack, "a", "--tail=1", "--json").ok().json()["source"]
    )

    (gcs,) = (process for process in processes.marked(project.home) if process.info["name"] == "gcs_server")
    gcs.suspend()
    try:
        project.rayform("status", project.stack).failed(
            "TROUBLE cluster main: its state cannot be read", "running   big-"
        )
    finally:
        gcs.resume()


def test_status_makes_as_many_requests_for_four_nodes_as_for_two(project, tmp_path):
    hook = python_hook(tmp_path / "hook", "import logging; logging.basicConfig(level=10)", "bin/rayform")

    def requests_for(nodes):
        status = project.rayform("status", project.stack, PYTHONPATH=str(hook)).ok()
        assert nodes in status.stdout
        return status.stderr.count('"GET /')

    up(project).ok()
    few = requests_for("a 1 of 1")
    more = project.clusters["main"] | {"workers": {"a": SMALL | {"replicas": 3}}}
    project.configure({"main": more}, verify=UNGATED)
    project.up().ok()

    assert 0 < few == requests_for("a 3 of 3")


def test_a_job_that_cannot_start_fails_the_update_and_is_not_left_pending(project):
    stuck = {"entrypoint": "true", "runtimeEnv": {"py_executable": "/nowhere/python"}}
    up(project, UNGATED | {"timeout": "30s"}, jobs={"stuck": stuck}).failed(
        "did not start in time", "`py_executable`"
    )
    assert "PENDING" not in project.rayform("connect", project.stack, "--", "ray", "job", "list").ok().stdout

    missing = {"entrypoint": "true", "workingDir": "file:///nowhere/code.zip"}
    up(project, jobs={"missing": missing}).failed(
        "Job missing failed", "No such file or directory: '/nowhere/code.zip'"
    )


def runners():
    marks = (
        (each.info["environ"] or {}).get(processes.MARK, "") for each in psutil.process_iter(["environ"])
    )
    return {mark for mark in marks if re.search(r"/run/(once|long)-", mark)}


def kill_job_module(project):
    for process in processes.marked(project.home):
        with contextlib.suppress(psutil.NoSuchProcess):
            if "JobHead" in " ".join(process.cmdline()):
                process.kill()
                return True
    return False


@pytest.mark.timeout(1200)
def test_a_job_runs_once_although_the_dashboards_job_process_is_killed_at_random_moments(project, tmp_path):
    chance, effects = random.Random(16), tmp_path / "effects"
    for number in range(20):
        job = {"entrypoint": f"echo {number} >> {effects}; sleep 2", "wait": True}
        project.configure(project.clusters, verify=UNGATED, jobs={"once": job})
        update = project.start_up()
        eventually(runners, every=0.1)
        time.sleep(chance.uniform(0, 6))
        eventually(lambda: kill_job_module(project))
        assert update.process.wait(400) == 0, update.output

    assert effects.read_text().split() == [str(number) for number in range(20)]


def test_a_run_that_has_lost_its_runner_is_followed_and_not_repeated(project, tmp_path):
    job = {
        "entrypoint": f"echo ran >> {tmp_path}/effects; until test -e {tmp_path}/go; do sleep 1; done",
        "wait": True,
    }
    project.configure(project.clusters, verify=UNGATED, jobs={"long": job})
    update = project.start_up()
    eventually((tmp_path / "effects").exists)
    processes.stop(*runners())
    assert update.process.wait(60) != 0
    assert "may still be running" in update.output

    (tmp_path / "go").touch()
    project.up().ok()
    assert (tmp_path / "effects").read_text() == "ran\n"


def test_an_applications_log_has_its_traceback_and_a_probe_sends_its_secret_header(new_project):
    project = new_project()
    workloads.write_application(project, "v1")
    source = project.folder / "serve/greeter.py"
    guard = 'assert request.headers["x-key"][::-1] == ' + json.dumps(SECRET[::-1])
    source.write_text(source.read_text().replace('assert self.fault != "on"', guard))
    project.configure({}, services={"chat": workloads.service(ONE_NODE, "head")}, verify=UNGATED)
    header = "rayform:services.chat.applications.greet.probe.headers.X-Key"
    project.pulumi("config", "set", "--secret", "--path", header, SECRET).ok()
    project.up().ok()
    assert SECRET not in project.stored_text()

    assert requests.get(project.outputs()["services"]["chat"]["url"] + "/greet").status_code == 500
    eventually(lambda: "KeyError: 'x-key'" in project.rayform("logs", project.stack, "greet").ok().stdout)
    (chat,) = project.rayform("status", project.stack, "--json").ok().json()["clusters"]
    assert (chat["is_current"], chat["applications"][0]["replicas"]) == (True, 1)


def test_destroy_removes_only_its_own_files_from_the_users_folders(new_project, tmp_path_factory):
    project, folder = new_project(), tmp_path_factory.mktemp("t")
    (folder / "mine").touch()
    head = ONE_NODE["head"] | {"tempDirectory": f"/tmp/{folder.name}-{time.time_ns() % 10**6}"}
    head["objectStore"] = {"size": "100Mi", "spillDirectory": str(folder)}
    project.configure({"main": {"head": head}}, verify={"smoke": False})
    project.up().ok()

    project.destroy().ok()

    assert [file.name for file in folder.iterdir()] == ["mine"]
    folder.joinpath(head["tempDirectory"]).rmdir()
