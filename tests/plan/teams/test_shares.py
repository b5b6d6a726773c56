"""What a platform gives its teams, and what their stacks make of it."""

import json
import shutil

import pytest
import yaml
from click.testing import CliRunner

from rayform import checking
from rayform.cli import main
from rayform.plan import job as jobs
from rayform.plan.kubernetes.objects import amount
from rayform.targets.aws import target as aws
from rayform.targets.kubernetes import target as kubernetes
from tests.harness import ROOT
from tests.plan.teams.platforms import member, platform
from tests.plan.teams.test_team_rules import job, worker

QUEUE_NAME = "kueue.x-k8s.io/queue-name"


def rendered(text, kind):
    return next(item for item in kubernetes.render(member(text)[0]) if item["kind"] == kind)


def quotas(team):
    objects = aws.render(checking.valid_plan(platform()))
    queue = next(item for item in objects if item["metadata"]["name"] == f"rayform.{team}")
    (group,) = queue["spec"]["resourceGroups"]
    return {
        flavor["name"]: {each["name"]: each for each in flavor["resources"]} for flavor in group["flavors"]
    }


@pytest.mark.parametrize("more", ["", "\nlogs: {bucket: example-logs}"])
def test_a_quota_holds_exactly_that_many_pods_that_take_a_whole_node(more):
    (group,) = rendered(worker("pool: h100") + more, "RayCluster")["spec"]["workerGroupSpecs"]
    pod, quota = group["template"]["spec"], quotas("search")["rayform.h100"]
    running = pod["containers"] + [each for each in pod.get("initContainers", []) if "restartPolicy" in each]
    requests = [each["resources"]["requests"] for each in running]

    fits = {
        name: amount(quota[name]["nominalQuota"]) // sum(amount(each.get(name, 0)) for each in requests)
        for name in requests[0]
    }

    assert group["replicas"] == 4
    assert [fits[name] for name in ("cpu", "memory", "nvidia.com/gpu", "vpc.amazonaws.com/efa")] == [4] * 4


def test_a_team_has_only_the_pools_that_it_lists_and_borrows_only_if_it_may():
    search, ads = quotas("search"), quotas("ads")

    assert list(ads) == ["rayform.h100", "rayform.no.pool"]
    assert ads["rayform.no.pool"]["nvidia.com/gpu"]["nominalQuota"] == "0"
    assert [each["rayform.h100"]["cpu"].get("borrowingLimit") for each in (search, ads)] == [None, "0"]


def test_a_team_gets_the_same_pod_as_the_platform_would_with_kueues_marks_and_its_account():
    text = worker("pool: h100, replicas: 2")
    own = checking.valid_plan(platform(teams={}, **yaml.safe_load(text)))
    theirs = next(item for item in aws.render(own) if item["kind"] == "RayCluster")
    pods = [
        each["spec"]["workerGroupSpecs"][0]["template"] for each in (rendered(text, "RayCluster"), theirs)
    ]

    assert pods[0]["spec"]["tolerations"].pop() == {
        "key": "rayform.io/quota",
        "value": "h100",
        "effect": "NoSchedule",
    }
    assert pods[0]["spec"] == pods[1]["spec"] | {"serviceAccountName": "ray"}
    assert pods[0]["metadata"]["labels"][QUEUE_NAME] == "rayform"


def test_a_pod_without_a_pool_goes_to_the_nodes_that_the_platform_sets_aside():
    head = rendered(worker("pool: h100"), "RayCluster")["spec"]["headGroupSpec"]["template"]

    assert head["spec"]["nodeSelector"] == {"rayform.io/pool": "rayform.teams"}
    assert head["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"


def test_the_nodes_for_heads_hold_all_the_heads_that_the_quotas_admit():
    plan, cluster = checking.valid_plan(platform()), member(worker("pool: h100"))[0].clusters[0]
    quota = amount(quotas("ads")["rayform.no.pool"]["cpu"]["nominalQuota"])
    nodes = plan.pools["rayform.teams"]

    assert quota // int(cluster.head.pod_cpu) == 4
    assert nodes.nodes.max * (nodes.free_cpu // cluster.head.pod_cpu) >= 2 * 4


def test_a_job_is_queued_whole_and_its_priority_does_not_run_it_again():
    usual, urgent = (job("pool: cheap", keys) for keys in ("", "priority: high,"))
    ray_job = rendered(urgent, "RayJob")

    assert ray_job["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] == "rayform.high"
    assert json.dumps(ray_job).count(QUEUE_NAME) == 1
    assert len({jobs.revision(member(text)[0].jobs[0]) for text in (usual, urgent)}) == 1


@pytest.fixture
def team(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path / "5-team")
    return tmp_path / "5-team/Pulumi.prod.yaml"


def rayform(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


def test_cost_says_what_each_team_can_take_and_a_team_sees_its_own_part(team):
    teams = json.loads(rayform("cost", "../4-platform/Pulumi.prod.yaml", "--json").stdout)["teams"]
    own = json.loads(rayform("cost", "prod", "--json").stdout)["hourly"]

    price = 3.00424  # A g6e.4xlarge in us-east-1.
    assert teams["ads"]["hourly"] == pytest.approx({"floor": 2 * price, "ceiling": 6 * price}, abs=0.01)
    assert own == pytest.approx({"floor": price, "ceiling": 6 * price}, abs=0.01)


def test_check_applies_the_rules_with_the_platforms_file_and_says_so_without_it(team):
    assert rayform("check", "prod").output == "prod: 0 errors, 0 warnings\n"
    team.write_text(team.read_text().replace("replicas: 5", "replicas: 7"))
    assert "1 error, 0 warnings (exceeds-pool)" in rayform("check", "prod").output

    shutil.rmtree(team.parents[1] / "4-platform")
    assert "1 error, 0 warnings (unreadable)" in rayform("check", "prod").output
    team.write_text(team.read_text().replace("file:", "#"))
    assert "0 errors, 1 warning (no-platform-file)" in rayform("check", "prod").output
