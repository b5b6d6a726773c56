"""A stack with jobs that run until a file appears, and the updates that would end them, for every target."""

import contextlib
import copy

from tests.harness import ONE_NODE, UNGATED, eventually

RESTART = {"RAYFORM_WHEN_BUSY": "restart"}
UNTIL_STOPPED = "import time\nwhile True: time.sleep(1)"


@contextlib.contextmanager
def variables(project, **env):
    usual, project.env = project.env, project.env | env
    try:
        yield
    finally:
        project.env = usual


def write_job(project):
    (project.folder / "job").mkdir(exist_ok=True)
    (project.folder / "job/train.py").write_text(UNTIL_STOPPED)
    (project.folder / "job/README.md").write_text("How to train.\n")
    return {"entrypoint": "python train.py", "workingDir": "job"}


def running_jobs(project, cluster="main"):
    script = "from ray.job_submission import JobSubmissionClient as C\n"
    script += "print('ids', *(job.submission_id for job in C().list_jobs() if job.status == 'RUNNING'))"
    listed = project.rayform("connect", project.stack, "--cluster", cluster, "--", "python", "-c", script)
    return set(listed.ok().stdout.rpartition("ids")[2].split())


def submit(project, name="by-hand", cluster="main"):
    command = [
        "ray",
        "job",
        "submit",
        "--no-wait",
        f"--submission-id={name}",
        "--",
        "python",
        "-c",
        UNTIL_STOPPED,
    ]
    project.rayform("connect", project.stack, "--cluster", cluster, "--", *command).ok()
    eventually(lambda: name in running_jobs(project, cluster), 120)


def edited(values, edit):
    values = copy.deepcopy(values)
    edit(values)
    return values


def _rename(block, old, new):
    block[new] = block.pop(old)


def rename_cluster(values):
    _rename(values["clusters"], "main", "next")


def _remove_cluster(values):
    values["clusters"] = {"other": ONE_NODE}
    values["jobs"].clear()


def _main(values):
    return values["clusters"]["main"]


# Each edit of a stack with the cluster `main`, its group `a` and the job `train`, and what its refusal says.
ENDING_WORK = {
    "a variable": (
        lambda values: _main(values).update(env={"A": "b"}, callers=[{"namespace": "harmless"}]),
        ["Cluster main runs by-hand, train-", "Cause: clusters.main.env."],
    ),
    "a removed group": (
        lambda values: _main(values)["workers"].clear(),
        ["Cluster main runs by-hand, train-", "Cause: clusters.main.workers.a."],
    ),
    "a renamed cluster": (
        rename_cluster,
        ["Cluster main runs by-hand, train-", "It is removed: every node stops."],
    ),
    "a removed cluster": (_remove_cluster, ["Cluster main runs by-hand, and", "Cause: clusters.main."]),
    "a job's command": (
        lambda values: values["jobs"]["train"].update(entrypoint="python -u train.py"),
        ["Job train runs train-", "Cause: jobs.train.entrypoint."],
    ),
    "a renamed job": (
        lambda values: _rename(values["jobs"], "train", "pretrain"),
        ["Job pretrain runs train-", "takes the place of job train"],
    ),
}


def refuses(project, values, *phrases):
    """The update fails with these words and its ways on, and leaves the state's resources as they were."""

    def infrastructure():
        state = project.pulumi("stack", "export", "--show-secrets").ok().json()["deployment"]["resources"]
        return {r["urn"]: r.get("outputs") for r in state if r.get("custom") and "providers" not in r["type"]}

    before, deployed = infrastructure(), project.deployed
    project.configure(**values)
    refusal = project.pulumi("up", "--yes", "--skip-preview", "--suppress-outputs").failed(*phrases)
    assert "Traceback" not in refusal.output
    assert infrastructure() == before
    project.configure(**deployed)


def refuses_each_edit(project, values, on_removal=None):
    """`values` are deployed, with their job and one more running. `on_removal` has further keys for the
    stack without its cluster."""
    jobs = running_jobs(project)
    assert len(jobs) == 2
    for edit, phrases in ENDING_WORK.values():
        more = (on_removal or {}) if edit is _remove_cluster else {}
        refuses(project, edited(values, edit) | more, *phrases, "RAYFORM_WHEN_BUSY=restart pulumi up")

    (readme := project.folder / "job/README.md").write_text("How to train, and why.\n")
    refuses(project, values, "Job train runs train-", "Cause: the files in jobs.train.workingDir.")
    readme.write_text("How to train.\n")
    assert running_jobs(project) == jobs


def stack_values(project, target, cluster):
    return {
        "target": target,
        "clusters": {"main": cluster},
        "jobs": {"train": write_job(project)},
        "verify": UNGATED,
    }
