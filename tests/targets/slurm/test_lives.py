"""Runs on a real Slurm, whose nodes are killed."""

import pytest

from tests import lives
from tests.harness import SMALL, UNGATED, eventually
from tests.targets.slurm.test_slurm import site  # noqa: F401

pytestmark = [pytest.mark.engine, pytest.mark.lab, pytest.mark.slow]

CLUSTER = {"head": {"cpu": 1, **SMALL}, "workers": {"a": SMALL}}


@pytest.fixture(scope="module")
def project(site, new_project):  # noqa: F811
    lives.write_code(project := new_project(programs=[site.openssh]))
    project.site = site
    yield project
    project.clean_up()


def up(project, clusters, **jobs):
    project.configure(clusters, project.site.over_ssh, jobs=jobs, verify=UNGATED)
    project.up().ok()


def counter(folder):
    folder.mkdir()
    job = {"entrypoint": f"python count.py {folder}/go", "workingDir": "code", "checkpoints": str(folder)}
    return job | {"accept": {"unsafe-checkpoints": "the machines of the lab share it"}}


def counts_in(folder, attempt):
    return lambda: any(file.read_text().endswith(f" {attempt}\n") for file in folder.glob("*/counts"))


def kill_raylet(site, group):  # noqa: F811
    raylets = (each for node in site.nodes for each in node.processes() if each.name() == "raylet")
    next(each for each in raylets if each.environ()["RAY_NODE_TYPE_NAME"] == group).kill()


def test_a_researchers_day(project):
    up(project, {"main": CLUSTER})
    lives.assert_a_researchers_day(project, cpus=1)


def test_a_run_goes_on_by_itself_after_a_lost_worker_and_after_an_update_for_a_lost_allocation(project):
    job = counter(folder := project.site.home / "named")
    up(project, {"main": CLUSTER}, count=job)
    for attempt, group in enumerate(("a", "head"), 1):
        eventually(counts_in(folder, attempt), 180)
        kill_raylet(project.site, group)
    eventually(lambda: not project.site.queue())
    project.rayform("status", project.stack).failed("its allocation has ended. It goes on after `pulumi up`")
    (folder / "go").write_text("3")

    up(project, {"main": CLUSTER}, count=job)

    run = lives.reaches(project, "count", "succeeded")
    assert ([blame for blame, _ in lives.verdicts(run)], run["retries_used"]) == (["machine"] * 2, 0)
    assert "of group a" in lives.verdicts(run)[0][1]


def test_an_idle_allocation_ends_and_a_jobs_own_ends_with_its_run(project):
    up(project, {"main": CLUSTER | {"suspendAfter": "25s"}})
    lives.assert_it_suspends_only_when_idle(project, 40)
    eventually(lambda: not project.site.queue())

    up(project, {}, own={"entrypoint": "sleep 5; echo done $RAYFORM_ATTEMPT", "cluster": CLUSTER})

    lives.reaches(project, "own", "succeeded")
    eventually(lambda: not project.site.queue())
    assert "\ndone 1\n" in lives.log(project, "own")
