"""The two examples of a platform and a team, with the real Karpenter and Kueue on the stand-in AWS."""

import pytest
import yaml

from tests.harness import FAST_STOP, QUICK, ROOT
from tests.targets.aws.deployed import FEW_CPUS, SMALL_STORE, prod
from tests.targets.kubernetes.stack import Stack

pytestmark = [pytest.mark.eks, pytest.mark.slow, pytest.mark.timeout(1500)]


def example(name):
    config = yaml.safe_load((ROOT / "examples" / name / "Pulumi.prod.yaml").read_text())["config"]
    return {key.removeprefix("rayform:"): value for key, value in config.items()}


@pytest.fixture(scope="module")
def values():
    return example("4-platform")


def test_a_team_runs_on_the_platforms_gpus_and_no_change_of_the_platform_stops_it(shared, new_project):
    platform = shared.new_stack()
    platform.up().ok()
    platform.account.scale("rayform_teams-az1", 1)  # The stand-in for Cluster Autoscaler does nothing.
    env = {"PATH": platform.project.env["PATH"]}
    env |= {"PULUMI_BACKEND_URL": f"file://{platform.project.folder}", "PULUMI_CONFIG_PASSPHRASE": "search"}
    team = Stack(new_project("newest", example="5-team", destroy=False, env=env), platform.testbed, "search")
    team.values = {key: example("5-team")[key] for key in ("target", "clusters")}
    team.values["target"]["platform"]["stack"] = "organization/rayform/test"
    notebooks = team.values["clusters"]["notebooks"]
    notebooks |= {key: prod()["clusters"]["train"][key] for key in ("image", "rayVersion")}
    notebooks |= {"head": SMALL_STORE, **FAST_STOP}
    notebooks["workers"]["gpu"] |= FEW_CPUS

    team.up(**QUICK).ok()

    checks = team.checks()
    assert [checks[name]["outcome"] for name in ("gpus", "tasks")] == ["pass", "pass"]
    (worker,) = team.get("pods", "-l", "ray.io/group=gpu")
    assert {worker["spec"]["nodeName"]} == platform.account.instances("rayform.l40s")
    assert worker["spec"]["serviceAccountName"] == "ray"
    seen = platform.project.rayform("status", "test", "--json").ok().json()
    assert {each["name"]: each["pools"]["l40s"]["used"] for each in seen["teams"]} == {"ads": 0, "search": 1}
    running = team.pods()

    platform.target["pools"]["l40s"]["disk"] = "300Gi"
    platform.preview().failed("Nodes of pool l40s stop, and with them pods of search")
    del platform.target["pools"]["l40s"]["disk"]
    platform.values["teams"]["search"]["quota"]["l40s"] = 3
    platform.values["teams"]["third"] = {"quota": {"l40s": 1}}
    del platform.values["teams"]["ads"]
    platform.up().ok()
    platform.preview("--expect-no-changes", "--refresh").ok()
    team.up(**QUICK).ok()

    assert (team.pods(), platform.account.stopped) == (running, [])
    team.project.destroy().ok()
    platform.project.destroy().ok()
    assert platform.account.leftovers() == []
