"""The gate on a healthy cluster of real Ray processes."""

import json
import os
import re
import textwrap
import time
from xml.etree import ElementTree

import psutil
import pytest

from rayform.dashboard.client import DashboardClient
from rayform.dashboard.endpoint import Endpoint
from rayform.dashboard.jobs import run_command
from rayform.plan.gate import GateConfig
from rayform.targets.local import processes
from tests.harness import BIN, QUICK, ROOT, eventually, run

pytestmark = pytest.mark.ray

LEFTOVERS = """
from ray._private.state import actors
print([a["ActorClassName"] for a in actors().values() if a["State"] != "DEAD"],
      [g["name"] for g in ray.util.placement_group_table().values() if g["state"] != "REMOVED"])
"""


def outcomes(checks, outcome):
    return {name for name, check in checks.items() if check.outcome == outcome}


def assert_nothing_is_left(cluster):
    assert cluster.job_records() == []
    eventually(lambda: cluster.python(LEFTOVERS) == "[] []")
    assert not list(cluster.folder.glob("tmp/rayform*"))
    assert not list(cluster.folder.glob("shared/*"))
    eventually(lambda: not [file for file in cluster.folder.glob("spill/**/*") if file.is_file()])


def test_a_healthy_cluster_passes_and_is_left_as_it_was(healthy):
    (healthy.folder / "code").mkdir()
    (healthy.folder / "code/job.py").write_text(
        "import os, ray; ray.init(); assert os.environ['WHO'] == 'me'"
    )
    mine = {
        "entrypoint": r"printf 'caf\351\n'; python job.py",
        "workingDir": str(healthy.folder / "code"),
        "runtimeEnv": {"env_vars": {"WHO": "me"}},
    }

    checks = healthy.verify(pipelines={"mine": mine})

    assert outcomes(checks, "skipped") == {"gpus", "ports"}, checks
    assert len(outcomes(checks, "pass")) == len(checks) - 2 == 16, checks
    assert "caf\ufffd" in checks["pipeline:mine"].seen
    assert checks["resources"].seen == "2 CPU, 0 GPU, 10 amd_cpu"
    assert checks["smoke"].seen == "620 read, 560 filtered, 460 distinct, 400 written; on a, b"
    assert_nothing_is_left(healthy)


def test_a_sampled_check_reports_its_sample_and_every_node_is_still_counted(healthy):
    checks = healthy.verify(smoke=False, thresholds={"sample": 2, "spillLimit": "10Mi"})

    assert not outcomes(checks, "fail"), checks
    assert checks["tasks"].seen == "ran on 2 nodes (a sample of 2 of 3 nodes)"
    assert checks["nodes"].seen == "a: 1, b: 1, head: 1"
    assert checks["resources"].seen == "2 CPU, 0 GPU, 10 amd_cpu"


def test_the_architecture_pages_example_of_a_check_passes(healthy):
    page = (ROOT / "docs/architecture.md").read_text().partition("## Add a check")[2]
    example = textwrap.dedent(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1])
    plan = json.dumps(GateConfig().payload_plan())

    result = healthy.python(f"""
import json
from rayform.verify.payload import cluster, inventory, plan
exec({example!r}, module := {{"__name__": "clocks", "__package__": "rayform.verify.payload"}})
inventory.check_tasks(running := cluster.Cluster(plan.read_plan(json.loads({plan!r}))))
result = module["check_clocks"](running)
print(result.outcome, result.seen)
""")

    assert result == "pass on 3 nodes"


def test_every_process_listens_on_loopback_only(healthy):
    listening = {
        connection.laddr.ip
        for process in processes.marked(healthy.home)
        if process.is_running()
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_failing_and_hanging_pipelines_are_quoted_and_removed(healthy):
    pipelines = {
        "a-fails": {"entrypoint": 'echo "it\'s $RAY_AUTH_TOKEN"; exit 3'},
        "b-cannot-start": {"entrypoint": "true", "runtimeEnv": {"working_dir": "gcs://_ray_pkg_absent.zip"}},
    }

    checks = healthy.verify(pipelines=pipelines, smoke=False, thresholds={"spillLimit": "50Mi"})

    jobs = DashboardClient(Endpoint(healthy.url))
    jobs.token = healthy.token
    hung = run_command(jobs, "sleep 6000", time.monotonic() + 10)

    assert checks["pipeline:a-fails"].seen == "on group head, it exited with 3\nit's [secret]"
    assert "_ray_pkg_absent" in checks["pipeline:b-cannot-start"].seen
    assert "still running when `verify.timeout` ran out" in hung.problem
    assert outcomes(checks, "fail") == {f"pipeline:{name}" for name in pipelines}
    assert checks["spilling"].outcome == "skipped"
    eventually(lambda: "sleep" not in [process.info["name"] for process in processes.marked(healthy.home)])
    assert_nothing_is_left(healthy)


@pytest.mark.slow
def test_a_pipeline_that_hangs_and_only_warns_takes_no_time_from_the_others(healthy):
    pipelines = {
        "a-hangs": {"entrypoint": "sleep 6000", "severity": "warn"},
        "b-needed": {"entrypoint": "sleep 3"},
        "c-optional": {"entrypoint": "sleep 3", "severity": "warn"},
    }

    checks = healthy.verify(pipelines=pipelines, timeout="150s", **QUICK)

    assert [checks[f"pipeline:{name}"].outcome for name in pipelines] == ["warn", "pass", "pass"], checks


@pytest.mark.slow
def test_a_users_checks_run_where_they_ask_and_a_required_check_cannot_be_skipped(healthy):
    only_b = 'echo "this is $RAY_NODE_TYPE_NAME with $RAY_AUTH_TOKEN"; test "$RAY_NODE_TYPE_NAME" != b'
    pipelines = {
        "groups": {"entrypoint": only_b, "where": "each-group", "severity": "warn"},
        "head": {"entrypoint": "echo first; echo last"},
        "nodes": {"entrypoint": only_b, "where": "each-node"},
    }
    small = {"smoke": False, "thresholds": {"spillLimit": "10Mi", "minBandwidth": "1T"}}

    checks = healthy.verify(pipelines=pipelines, tolerate=["main/transfer"], **small)

    assert (outcomes(checks, "fail"), outcomes(checks, "warn")) == (
        {"pipeline:nodes"},
        {"pipeline:groups", "transfer"},
    )
    assert checks["pipeline:head"].seen == "it exited with 0\nfirst\nlast"
    assert {node.group: (node.outcome, node.seen) for node in checks["pipeline:nodes"].nodes} == {
        "a": ("pass", "it exited with 0\nthis is a with [secret]"),
        "b": ("fail", "it exited with 1\nthis is b with [secret]"),
        "head": ("pass", "it exited with 0\nthis is head with [secret]"),
    }
    assert [(node.group, node.outcome) for node in checks["pipeline:groups"].named] == [("b", "warn")]

    checks = healthy.verify(require=["gpus", "tasks", "efa"], **QUICK)

    assert {name: checks[name].seen for name in outcomes(checks, "fail")} == {
        "gpus": "it could not run: no running node has a GPU",
        "efa": "it could not run: it does not apply to this cluster, or the gate ended before it",
    }


def test_a_cluster_made_by_other_means_is_verified_by_its_address(healthy):
    def verify(*arguments, **env):
        command = [BIN / "rayform", "verify", "--address", healthy.url, *arguments]
        return run(command, healthy.folder, {"PATH": os.environ["PATH"], **env})

    result = verify("--junit", "report.xml", RAY_AUTH_TOKEN=healthy.token).ok()

    assert "no stack file to compare with; found a: 1, b: 1, head: 1" in result.stdout
    assert result.stdout.endswith("Verified: 10 passed, 9 skipped.\n")
    assert "pass    ray/smoke: 620 read" in result.stderr
    suite = ElementTree.parse(healthy.folder / "report.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("skipped")) == ("19", "0", "9")
    verify().failed("it wants a token: set RAY_AUTH_TOKEN")
    verify(RAY_AUTH_TOKEN="wrong").failed("it refuses the token")


@pytest.mark.slow
def test_with_the_dashboard_off_the_gate_goes_through_the_agent(ray_cluster):
    cluster = ray_cluster("{head: {dashboard: false}, workers: {a: {objectStore: {size: 100Mi}}}}")
    pipelines = {
        "fine": {"entrypoint": r'printf "caf\351\n"; test "$RAY_NODE_TYPE_NAME" = head'},
        "unstartable": {"entrypoint": "true", "runtimeEnv": {"working_dir": "gcs://_ray_pkg_absent.zip"}},
    }

    checks = cluster.verify(pipelines=pipelines)

    assert not [p for p in processes.marked(cluster.home) if "JobHead" in p.info["name"]]
    assert {"auth", "smoke", "spilling", "pipeline:fine"} <= outcomes(checks, "pass"), checks
    assert outcomes(checks, "fail") == {"pipeline:unstartable"}
    assert "runtime_env setup failed" in checks["pipeline:unstartable"].seen
    eventually(lambda: cluster.python(LEFTOVERS) == "[] []")
    keys = (
        "print(ray.experimental.internal_kv._internal_kv_list(b'_ray_internal_job_info', namespace=b'job'))"
    )
    assert cluster.python(keys) == "[]"
