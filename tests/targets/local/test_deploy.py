"""The local target under the real Pulumi engine."""

import shutil
import subprocess
import sys

import psutil
import pytest

from rayform.targets.local import processes
from rayform.targets.local.folder import cluster_folder
from tests.harness import AWKWARD, ONE_NODE, QUICK, SECRET, SMALL, UNGATED, UNSEEN, eventually, slow_agents
from tests.leaks import FAILING, assert_masked, configure_with_secrets

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def shared(new_project):
    project = new_project("newest")
    project.configure(
        {"main": {"workers": {"a": {**SMALL, "env": {"NOTE": AWKWARD}}, "b": SMALL}}}, verify=QUICK
    )
    project.pulumi("config", "set", "--secret", "--path", "clusters.main.workers.b.env.HF_TOKEN", SECRET).ok()
    project.first_up = project.up().ok()
    project.first_outputs, project.first_clusters = project.outputs(), project.deployed["clusters"]
    return project


@pytest.fixture
def clusters(shared):
    """The clusters that are running now, for the test to edit."""
    if not shared.deployed:
        shared.ensure(shared.first_clusters, verify=UNGATED)
    return shared.deployed["clusters"]


@pytest.fixture
def project(shared, clusters):
    shared.configure(**shared.deployed)
    return shared


def home(project):
    return project.resources(":Home")[0]["outputs"]["home"]


def raylets(project):
    found = processes.raylets(home(project))
    return {raylet.info["environ"][processes.MARK].split("/", 1)[1]: raylet.pid for raylet in found}


def test_the_outputs_have_the_address_the_dashboard_the_token_and_the_report(project):
    outputs = project.first_outputs
    main = outputs["clusters"]["main"]
    assert main.keys() == {"address", "dashboardUrl", "token"}
    assert main["address"].startswith("127.0.0.1:")
    assert main["dashboardUrl"].startswith("http://127.0.0.1:")
    assert outputs["verification"]["outcome"] == "pass"
    assert "pass    main/settings" in project.first_up.output
    assert raylets(project).keys() == {"head/0", "a/0", "b/0"}


def test_nodes_get_text_unchanged_and_secrets_that_are_shown_nowhere(project):
    environments = {name: psutil.Process(pid).environ() for name, pid in raylets(project).items()}
    assert environments["a/0"]["NOTE"] == AWKWARD
    assert environments["b/0"]["HF_TOKEN"] == SECRET
    assert not [name for name in environments["head/0"] if name.startswith(("PULUMI", "HF_TOKEN"))]

    refresh = project.pulumi("refresh", "--yes", "--diff").ok()
    arguments = str([process.info for process in psutil.process_iter(["cmdline"])])
    for secret in (SECRET, project.outputs()["clusters"]["main"]["token"]):
        assert secret not in project.stored_text() + project.first_up.output + refresh.output + arguments


def test_a_second_up_changes_nothing(project):
    project.up("--expect-no-changes").ok()


def test_a_changed_group_restarts_alone(project, clusters):
    before = raylets(project)
    clusters["main"]["workers"]["a"]["env"]["CHANGED"] = "yes"
    project.configure(clusters, verify=QUICK)

    project.up().ok()

    after = raylets(project)
    assert [name for name in before if before[name] != after[name]] == ["a/0"]


@pytest.mark.slow
def test_refresh_notices_a_dead_node_and_up_brings_it_back(project, clusters):
    project.configure(clusters, verify=QUICK)
    before = raylets(project)
    psutil.Process(before["b/0"]).terminate()
    eventually(lambda: "b/0" not in raylets(project))
    project.verify().failed("replica 0 of group b is not running")
    assert "ray-main.b.0 update" in project.pulumi("preview").ok().output

    project.pulumi("refresh", "--yes").ok()
    assert len(project.resources(":Node")) == 2

    project.up().ok()
    assert raylets(project).keys() == before.keys()
    assert raylets(project)["a/0"] == before["a/0"]


@pytest.mark.slow
def test_an_unchanged_up_restarts_a_frozen_node_and_fails_on_a_deleted_folder(project, clusters):
    project.configure(clusters, verify=QUICK)
    project.up().ok()
    before = raylets(project)
    psutil.Process(before["a/0"]).suspend()

    assert "pass    main/tasks" in project.up().ok().output
    assert [name for name, pid in raylets(project).items() if pid != before[name]] == ["a/0"]

    (folder,) = cluster_folder(home(project)).glob("b-????????")
    shutil.rmtree(folder)
    project.up().failed("FAIL main/tasks", "group b", "Ray's temporary folder is gone")

    processes.stop(processes.node_mark(home(project), "b", 0))
    project.up().ok()


@pytest.mark.slow
def test_a_gate_that_a_look_has_started_fails_every_up_until_it_passes(project, clusters, tmp_path):
    verify = QUICK | {"every": "1h", "pipelines": {"mine": {"entrypoint": f"test ! -e {tmp_path}/fault"}}}
    project.configure(clusters, verify=verify)
    project.up().ok()
    (tmp_path / "fault").touch()
    project.rayform("connect", project.stack, "--", "ray", "job", "stop", "rayform-gate-schedule").ok()

    project.up().failed("because the scheduled checks have stopped", "FAIL main/pipeline:mine")
    assert "verified again" not in project.up().failed("FAIL main/pipeline:mine").output

    project.configure(clusters, verify=UNGATED)
    project.up().ok()
    assert "RUNNING" not in project.rayform("connect", project.stack, "--", "ray", "job", "list").ok().stdout


@pytest.mark.slow
def test_a_quarantine_honours_when_busy_and_then_stops_only_the_named_node(project, clusters):
    verify = QUICK | {
        "pipelines": {"mine": {"entrypoint": 'test "$RAY_NODE_TYPE_NAME" != a', "where": "each-node"}}
    }
    before = raylets(project)
    project.job("import time; time.sleep(900)", "--no-wait", "--submission-id=long").ok()
    project.mark_broken()

    project.configure({"main": clusters["main"] | {"whenBusy": "refuse"}}, verify=verify)
    project.verify("--quarantine").failed("runs long, and `whenBusy` is refuse. Nothing was taken out.")
    assert raylets(project) == before

    restarting = {"main": clusters["main"] | {"whenBusy": "restart"}}
    everywhere = {"entrypoint": 'test "$RAY_NODE_TYPE_NAME" = head', "where": "each-group"}
    project.configure(restarting, verify=QUICK | {"pipelines": {"mine": everywhere}})
    checks = project.verify("--quarantine").failed("failed on every worker that it tried").checks()
    assert (checks["pipeline:mine"]["outcome"], checks["quarantine"]["outcome"]) == ("fail", "fail")
    assert raylets(project) == before

    project.configure(restarting, verify=verify)
    result = project.verify("--quarantine").failed(
        "of group a. `pulumi up` starts a new one", "replica 0 of group a is not"
    )
    checks = result.checks()
    assert checks["before-quarantine:pipeline:mine"]["seen"].endswith("it exited with 1")
    assert [node["group"] for node in checks["quarantine"]["nodes"]] == ["a"]
    assert raylets(project) == {name: pid for name, pid in before.items() if name != "a/0"}
    project.rayform("connect", project.stack, "--", "ray", "job", "stop", "long").ok()


def test_a_failed_gate_fails_every_up_until_its_cause_is_gone(project, clusters):
    flag = project.folder / "ready"
    pipelines = {"mine": {"entrypoint": f"echo {SECRET}; test -e {flag}"}}
    project.configure(clusters, verify={**QUICK, "pipelines": pipelines})

    first = project.up().failed("FAIL main/pipeline:mine", "exited with 1")
    assert "Traceback" not in first.output
    project.up().failed("FAIL main/pipeline:mine")
    project.rayform("verify", project.stack, "--last").failed("did not verify")
    assert project.verify().failed().checks()["pipeline:mine"]["seen"].endswith("[secret]")

    flag.touch()
    project.up().ok()


@pytest.mark.slow
def test_when_decides_whether_the_gate_runs(project, clusters):
    project.configure(clusters, verify={**QUICK, "when": "always"})
    project.up().ok()
    assert "Gate ray-main update" in project.pulumi("preview").ok().output

    project.configure(clusters, verify=UNGATED)
    project.up().ok()
    assert project.outputs()["verification"]["outcome"] == "skipped"


def test_a_worker_that_exits_at_start_is_named_with_its_log(project, clusters):
    clusters["main"]["workers"]["c"] = {**SMALL, "rayStartParams": {"no-such-option": "1"}, "accept": UNSEEN}
    project.configure(clusters, verify=UNGATED)

    project.up().failed("Group c of cluster main exited at start", "No such option", "rayStartParams")


@pytest.fixture(scope="module")
def other(new_project):
    """A second stack on the same machine."""
    other = new_project()
    configure_with_secrets(other, "clusters.main", clusters={"main": ONE_NODE}, verify=QUICK)
    other.up().ok()
    return other


def test_a_failed_pipeline_is_quoted_without_secrets_and_reverting_the_stack_runs_the_gate_again(other):
    before = other.deployed
    other.configure(before["clusters"], verify=QUICK | {"pipelines": {"leaks": {"entrypoint": FAILING}}})

    up = other.up().failed("FAIL main/pipeline:leaks", "it is")
    verified = other.verify("--junit", "report.xml").failed("it is")
    assert_masked(other, up.output, verified.output, (other.folder / "report.xml").read_text())

    other.configure(**before)
    assert "pass    main/tasks" in other.up().ok().output


def test_destroy_ends_its_own_processes_and_no_other(project, other):
    mine, theirs = home(project), raylets(other)
    started = processes.marked(mine)
    project.job("import time; time.sleep(6000)", "--no-wait").ok()
    # This process has the name and the arguments of one of ours, but rayform did not start it.
    bystander = subprocess.Popen([sys.executable, "-c", "input()", "raylet", mine], stdin=subprocess.PIPE)
    project.write("")  # Destroy needs the state alone.

    project.destroy().ok()

    assert not [p for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
    assert processes.marked(mine) == []
    assert not cluster_folder(mine).exists()
    assert bystander.poll() is None
    bystander.communicate(b"\n")
    assert raylets(other) == theirs
    assert "42" in other.job("print(6 * 7)").ok().stdout


@pytest.mark.slow
def test_nodes_that_time_out_once_are_started_again_and_verify(new_project, tmp_path):
    project = new_project()
    cluster = {"head": SMALL, "workers": {"a": SMALL}, "env": slow_agents(tmp_path, 1)}
    project.configure({"main": cluster}, verify=QUICK)
    project.up().ok()
    assert [(tmp_path / "slow" / group).read_text() for group in ("head", "a")] == ["..", ".."]
    assert raylets(project).keys() == {"head/0", "a/0"}
