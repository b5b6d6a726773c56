"""`rayform submit` among three real clusters."""

import contextlib
import json
import subprocess
from collections import Counter

import psutil
import pytest
import yaml

from rayform.targets.local import processes
from tests.harness import AWKWARD, BIN, ONE_NODE, UNGATED, eventually

pytestmark = pytest.mark.engine

SITES = {
    "lab": {"region": "office", "cpuPrice": 0.09, "carbonIntensity": 400},
    "east": {
        "region": "us-east-1",
        "owned": False,
        "cpuPrice": 0.03,
        "carbonIntensity": 350,
        "data": "corpus",
    },
    "north": {
        "region": "eu-north-1",
        "owned": False,
        "cpuPrice": 0.05,
        "carbonIntensity": 30,
        "data": "video",
    },
}


@pytest.fixture(scope="module")
def stacks(new_project):
    first = new_project(stack="lab")
    stacks = {"lab": first, "east": first.sibling("east"), "north": first.sibling("north")}
    try:
        yield ensure_alive(stacks, *SITES)
    finally:
        for project in stacks.values():
            project.clean_up()


@pytest.fixture
def fleet(stacks):
    return ensure_alive(stacks, *SITES)


@pytest.fixture
def fleet_without_lab(stacks):
    """The cluster that ranks first is dead, and the others run."""
    if stacks["lab"].deployed:
        kill(stacks["lab"])
    return ensure_alive(stacks, "east", "north")


def ensure_alive(stacks, *names):
    for name in names:
        cluster = {"head": ONE_NODE["head"] | {"cpu": 2}, "env": {"SITE": name}}
        stacks[name].ensure({"main": cluster}, site=SITES[name], verify=UNGATED)
    return stacks


def submit(fleet, *arguments):
    return fleet["lab"].rayform("submit", *SITES, *arguments)


def kill(project):
    project.mark_broken()
    for process in processes.marked(project.resources(":Home")[0]["outputs"]["home"]):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


@pytest.mark.parametrize(
    ("options", "first"),
    [
        ("", "lab"),
        ("--policy price", "east"),
        ("--policy carbon", "north"),
        ("--region eu-north-1,office", "north"),
        ("--data corpus=500G --data video=20G", "east"),
    ],
)
def test_each_policy_picks_its_cluster(fleet, options, first):
    (job,) = submit(fleet, *options.split(), "--dry-run", "--json").ok().json()["jobs"]
    assert job["ranking"][0]["cluster"] == f"{first}/main"


def test_a_job_runs_on_the_cluster_that_its_policy_picks(fleet):
    done = submit(fleet, "--policy=price", "--", "printenv", "SITE").ok()
    assert "east" in done.stdout.splitlines()  # Ray's own first line can come after a quick job's.


def test_the_log_the_exit_status_and_the_ranking_come_back(fleet):
    code = fleet["lab"].folder / "code"
    code.mkdir()
    (code / "main.py").write_text("import sys; print(sys.argv[1]); sys.exit(7)")
    done = submit(fleet, "--explain", "--working-dir=code", "--", "python", "main.py", AWKWARD)
    assert (done.status, f"\n{AWKWARD}\n" in done.stdout) == (7, True), done.output
    assert [line.split()[0] for line in done.stderr.splitlines()[2:5]] == [
        "lab/main",
        "east/main",
        "north/main",
    ]
    submit(fleet, "--gpus=1", "--", "true").failed("no cluster takes it", "east/main: no node is that large")


@pytest.mark.slow
def test_work_that_was_submitted_by_other_means_counts(fleet):
    lab = fleet["lab"]
    lab.job(
        "import time; time.sleep(900)", "--no-wait", "--entrypoint-num-cpus=2", "--submission-id=own"
    ).ok()

    def rooms():
        (job,) = submit(fleet, "--dry-run", "--json").ok().json()["jobs"]
        return [(rank["cluster"], rank["room"]) for rank in job["ranking"]]

    eventually(lambda: rooms() == [("east/main", "free"), ("north/main", "free"), ("lab/main", "busy")])
    lab.rayform("connect", "lab", "--", "ray", "job", "stop", "own").ok()
    eventually(lambda: rooms()[0] == ("lab/main", "free"))


@pytest.mark.slow
def test_thirty_jobs_are_split_over_the_fleet_and_each_runs_once(fleet):
    ran, file = fleet["lab"].folder / "ran", fleet["lab"].folder / "batch.yaml"
    jobs = {f"part-{n}": {"entrypoint": f"echo {n} $SITE >> {ran}"} for n in range(30)}
    file.write_text(yaml.safe_dump({"jobs": jobs}, sort_keys=False))
    results = submit(fleet, f"--batch={file}", "--json").ok().json()["jobs"]
    assert [job["status"] for job in results] == ["succeeded"] * 30
    assert [job["cluster"].split("/")[0] for job in results[:6]] == ["lab"] * 2 + ["east"] * 2 + ["north"] * 2
    expected = [f"{n} {job['cluster'].split('/')[0]}" for n, job in enumerate(results)]
    assert sorted(ran.read_text().splitlines()) == sorted(expected)
    print(Counter(job["cluster"] for job in results))


def test_a_job_lands_once_on_the_second_choice_when_the_first_is_dead(fleet_without_lab):
    fleet = fleet_without_lab
    ran = fleet["lab"].folder / "once"
    (job,) = submit(fleet, "--json", "--", "sh", "-c", f"echo $SITE >> {ran}").ok().json()["jobs"]
    assert (job["cluster"], job["ranking"][-1]["room"]) == ("east/main", "unreachable")
    assert ran.read_text() == "east\n"


@pytest.mark.slow
def test_a_job_whose_cluster_dies_is_sent_elsewhere_only_if_asked(fleet_without_lab):
    fleet = fleet_without_lab
    lab = fleet["lab"]

    def start(name, *options):
        script = f"echo $SITE >> {lab.folder / name}; test $SITE = north || sleep 900"
        command = [
            BIN / "rayform",
            "submit",
            *SITES,
            "--json",
            "--patience=2s",
            *options,
            "--",
            "sh",
            "-c",
            script,
        ]
        process = subprocess.Popen(command, cwd=lab.folder, env=lab.env, stdout=subprocess.PIPE)
        eventually((lab.folder / name).exists, 120)
        return process

    both = start("unasked"), start("asked", "--rerun")
    kill(fleet["east"])
    statuses = [json.loads(process.communicate(timeout=180)[0])["jobs"][0]["status"] for process in both]
    assert (statuses, [process.returncode for process in both]) == (["lost", "succeeded"], [1, 0])
    assert [(lab.folder / name).read_text() for name in ("unasked", "asked")] == ["east\n", "east\nnorth\n"]
