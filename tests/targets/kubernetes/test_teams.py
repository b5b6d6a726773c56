"""A platform and two teams on the real Kueue. Each team deploys with only its own rights and passphrase."""

import contextlib
import json
from pathlib import Path

import pytest
import yaml

from tests.harness import FAST_STOP, QUICK, eventually
from tests.targets.kubernetes.stack import Stack
from tests.testbed import kueue, rig
from tools import toolchain

pytestmark = [pytest.mark.testbed, pytest.mark.slow, pytest.mark.timeout(1200)]

STORE = {"objectStore": {"size": "100Mi"}}
CLUSTER = {"head": STORE, "workers": {"w": {"pool": "small", **STORE}}, **FAST_STOP}
LONG_JOB = {"entrypoint": "sleep 3600", "cluster": CLUSTER}


@pytest.fixture(scope="module")
def testbed(tool):
    """The session's testbed lacks Kueue's image."""
    with contextlib.ExitStack() as exits:
        yield tool(lambda: exits.enter_context(rig.running([kueue.image()])))


@pytest.fixture(scope="module")
def _platform(testbed, new_project):
    teams = {
        name: {"quota": {"small": 1}, "groups": f"system:serviceaccounts:of-{name}"}
        for name in ("search", "ads")
    }
    project = new_project("newest", testbed.programs, example="4-platform", destroy=False)
    stack = Stack(project, testbed, "ray", teams=teams, site={"cpuPrice": 2})
    stack.values["target"] |= {
        "pools": {"small": {"nodes": 2, "cpu": 2, "memory": "2Gi"}},
        "kueue": {"chart": str(toolchain.kueue_chart())},
    }
    stack.save_baseline()
    return stack


@pytest.fixture
def platform(_platform):
    if (_platform.project.deployed or {}).get("teams") != _platform.reset().values["teams"]:
        _platform.up().ok()
    return _platform


@pytest.fixture(scope="module")
def _teams(testbed, _platform, new_project, tmp_path_factory):
    def stack_of(team):
        testbed.kubectl("create", "namespace", f"of-{team}")
        testbed.kubectl("create", "serviceaccount", "deploy", "-n", f"of-{team}")
        config = json.loads(Path(testbed.target["kubeconfig"]).read_text())
        token = testbed.kubectl("create", "token", "deploy", "-n", f"of-{team}", "--duration=4h")
        config["users"][0]["user"] = {"token": token.strip()}
        (file := tmp_path_factory.mktemp(team) / "kubeconfig").write_text(yaml.safe_dump(config))
        of_platform = {"stack": "organization/platform/test", "team": team}
        own = rig.Testbed(
            {"kind": "kubernetes", "kubeconfig": str(file), "platform": of_platform}, testbed.programs
        )
        env = {
            "PULUMI_BACKEND_URL": _platform.project.env["PULUMI_BACKEND_URL"],
            "PULUMI_CONFIG_PASSPHRASE": team,
        }
        stack = Stack(new_project("newest", own.programs, team, "5-team", destroy=False, env=env), own, team)
        stack.values["target"] = own.target
        stack.save_baseline()
        return stack

    return stack_of("search"), stack_of("ads")


@pytest.fixture
def search(platform, _teams):
    """Its cluster takes all of its quota."""
    stack = _teams[0].reset()
    stack.values["clusters"] = {"main": CLUSTER}
    if not stack.project.deployed:
        stack.up(**QUICK).ok()
    return stack


@pytest.fixture
def ads(platform, _teams):
    return _teams[1].reset()


def status(stack):
    return stack.project.rayform("status", stack.project.stack, "--json").json()


def last_run(stack):
    return status(stack)["jobs"][0]["runs"][-1]


def test_a_team_proves_its_cluster_with_only_its_own_rights(platform, search):
    assert search.checks()["tasks"]["seen"] == "ran on 2 nodes"
    assert search.project.verify().ok().checks()["nodes"]["outcome"] == "pass"
    assert "the stack has no cluster" in platform.project.rayform("verify", "test", "--last").ok().output
    platform.project.rayform("connect", "test", "--", "true").failed("has no cluster or service")
    assert search.testbed.kubectl("auth", "can-i", "list", "nodes", check=False).strip() == "no"
    for stack in (platform, search):
        stack.project.pulumi("preview", "--expect-no-changes").ok()
    assert [(team["name"], team["pools"]["small"]) for team in status(platform)["teams"]] == [
        ("ads", {"used": 0, "quota": 1, "hourly": 0}),
        ("search", {"used": 1, "quota": 1, "hourly": 3}),
    ]


def test_a_job_borrows_idle_quota_gives_it_back_and_waits_whole_with_its_reason(search, ads):
    standing = search.pods()
    search.values["jobs"] = {"sweep": LONG_JOB | {"retries": 1}}
    search.up(**QUICK).ok()
    assert search.project.outputs()["jobs"]["sweep"]["status"] == "started"
    assert "small 2 of 1 node(s), so 1 borrowed" in search.project.rayform("status", "search").ok().output
    running = search.pods()
    search.values["jobs"] = {"sweep": LONG_JOB | {"retries": 1, "priority": "low"}}
    search.up(**QUICK).ok()
    assert search.pods() == running

    ads.values["jobs"] = {"own": LONG_JOB}
    ads.up().ok()

    assert ads.project.outputs()["jobs"]["own"]["status"] == "started"
    eventually(lambda: search.pods() == standing)
    waiting = last_run(search)
    assert waiting["status"] == "queued"
    assert waiting["message"].startswith("Kueue holds it back: w: insufficient unused quota for ")
    assert "in pool small" in waiting["message"] and "taint" not in waiting["message"]

    ads.project.destroy().ok()

    eventually(lambda: last_run(search)["status"] == "running", 240, every=5)
    assert standing < search.pods()
    assert (last_run(search)["attempts"][0]["blame"], last_run(search)["retries_used"]) == ("machine", 0)
    del search.values["jobs"]
    search.up(**QUICK).ok()


def test_of_two_jobs_over_quota_the_higher_priority_starts_first(platform, search, ads):
    ads.values["jobs"] = {"first": LONG_JOB}
    ads.up().ok()
    ads.values["jobs"] |= {"early": LONG_JOB | {"priority": "low"}}
    ads.up().ok()
    ads.values["jobs"] |= {"late": LONG_JOB | {"priority": "high"}}
    ads.up().ok()
    assert [job["status"] for job in map(ads.project.outputs()["jobs"].get, ("early", "late"))] == [
        "queued"
    ] * 2
    assert [text.partition(":")[0] for text in status(platform)["teams"][0]["waiting"]] == [
        "RayJob early",
        "RayJob late",
    ]

    ads.kubectl("delete", "rayjob", "first")

    def admitted():
        return [job["metadata"]["name"] for job in ads.get("rayjobs") if not job["spec"].get("suspend")]

    assert eventually(admitted) == ["late"]
    ads.project.destroy().ok()


def test_neither_team_reads_the_others_secrets_or_reaches_its_dashboard(search, ads):
    for team, other in ((ads, "search"), (search, "ads")):
        for verb, kind in (("get", "secrets"), ("create", "pods/portforward"), ("create", "pods")):
            asked = ("auth", "can-i", verb, *kind.replace("/", " --subresource=").split())
            assert team.testbed.kubectl(*asked, "-n", other, check=False).strip() == "no"
            assert team.kubectl(*asked).strip() == "yes"
    (head,) = search.get("pods", "-l", "ray.io/node-type=head")
    url = f"http://{head['status']['podIP']}:8265/api/gcs_healthz"
    (worker,) = search.pods("w")

    ads.start_pod("curious", "sleep", "600", labels={"rayform.io/cluster": "main"})

    assert (search.fetch(worker, url), ads.fetch("curious", url)) == ("success", "")
    ads.kubectl("delete", "pod", "curious")


def test_a_cluster_for_which_there_is_no_quota_fails_with_kueues_reason(search):
    asks = {"spec": {"containers": [{"name": "ray-worker", "resources": {"limits": {"example.com/x": 1}}}]}}
    search.values["clusters"] = {
        "main": CLUSTER | {"workers": {"w": CLUSTER["workers"]["w"] | {"podTemplate": asks}}}
    }

    search.fails("group w: Kueue holds it back", "resource example.com/x unavailable in ClusterQueue")


def test_a_kueue_that_would_ignore_the_teams_pods_fails_the_platform(platform):
    platform.values["target"]["kueue"]["config"] = {"integrations": {"frameworks": ["ray.io/rayjob"]}}

    platform.fails("does not hold team", "a pod with the team's queue would start without Kueue")


def test_a_second_platform_on_the_cluster_is_refused(platform):
    other = platform.project.sibling("other")
    other.configure(**platform.values)

    other.pulumi("preview").failed("Another stack has teams in this cluster")


def test_a_team_with_work_is_not_removed_and_then_the_platform_leaves_only_namespaces(platform, search):
    running = search.pods()
    del platform.values["teams"]["search"]

    platform.up().failed("Team search is removed, and still has RayCluster main")
    platform.project.destroy().failed("Team search still has RayCluster main")

    assert search.pods() == running
    search.project.verify().ok()
    search.project.destroy().ok()
    platform.project.destroy().ok()
    kinds = "crds,validatingwebhookconfigurations,clusterroles,apiservices"
    assert "kueue" not in platform.testbed.kubectl("get", kinds, "-o=name")
    assert platform.testbed.get("rolebindings", "-n", "search") == []
