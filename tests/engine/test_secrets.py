"""A long secret and one of several lines, printed by everything that can fail under the real engine."""

import contextlib
import random
import shlex

import pytest

from tests import workloads
from tests.harness import ONE_NODE, QUICK, python_hook
from tests.testbed import slurm

pytestmark = pytest.mark.engine

_random = random.Random(13)


def word(length):
    return "".join(_random.choices("BCDFGHJKLMNPQRSTVWXZ", k=length))


SECRETS = {"LONG": word(320), "LINES": "\n".join(word(length) for length in (64, 64, 6, 30))}
PRINT = "import os; both = [os.environ['LONG'], os.environ['LINES']]; print('it is', *both, both)"
FAILING = f"python -c {shlex.quote(PRINT)}; exit 3"


def configure(project, path, **values):
    project.configure(**values)
    for name, value in SECRETS.items():
        project.pulumi("config", "set", "--secret", "--path", f"{path}.env.{name}", value).ok()


def assert_masked(project, *texts):
    assert all("[secret]" in text for text in texts), texts
    text = "\n".join([*texts, project.stored_text()])
    lines = [line for secret in SECRETS.values() for line in secret.splitlines()]
    assert [
        line[at : at + 6] for line in lines for at in range(len(line) - 5) if line[at : at + 6] in text
    ] == []


def test_a_pipeline_that_prints_them(new_project):
    project = new_project()
    verify = QUICK | {"pipelines": {"leaks": {"entrypoint": FAILING}}}
    configure(project, "clusters.main", clusters={"main": ONE_NODE}, verify=verify)

    up = project.up().failed("pipeline:leaks", "it is")
    verified = project.verify("--junit", "report.xml").failed("it is")

    assert_masked(project, up.output, verified.output, (project.folder / "report.xml").read_text())
    project.destroy().ok()


@pytest.mark.slow
def test_a_job_that_prints_them_on_a_cluster_that_was_running_already(new_project):
    project = new_project()
    configure(project, "clusters.main", clusters={"main": ONE_NODE}, verify={"when": "never"})
    project.up().ok()
    jobs = {"leaks": {"entrypoint": FAILING, "wait": True}}
    project.configure(project.config()["rayform:clusters"], jobs=jobs, verify={"when": "never"})

    up = project.up().failed("Job leaks failed", "it is")
    project.pulumi("refresh", "--yes").ok()

    assert_masked(project, up.output)
    project.destroy().ok()


@pytest.mark.slow
def test_a_service_that_raises_them(new_project):
    project = new_project()
    workloads.write_application(project, "v1", "raise ValueError(os.environ['LONG'] + os.environ['LINES'])")
    services = {"chat": workloads.service(ONE_NODE, "head")}
    configure(project, "services.chat.cluster", clusters={}, services=services, verify={"when": "never"})

    assert_masked(project, project.up().failed("application greet does not start").output)
    project.destroy().ok()


@pytest.mark.slow
def test_a_node_that_prints_them_and_exits(new_project):
    project = new_project()
    hook = python_hook(project.folder / "hook", f"{PRINT}; sys.stdout.flush(); os._exit(1)", program="-c")
    cluster = ONE_NODE | {"env": {"PYTHONPATH": str(hook)}}
    configure(project, "clusters.main", clusters={"main": cluster})

    assert_masked(project, project.up().failed("exited at start").output)


def fail_a_job_and_then_a_pipeline(project, target):
    """Their providers are given no secrets here: they must find them in the running cluster."""
    cluster = ONE_NODE | ({"gracefulStop": "4s"} if target["kind"] == "kubernetes" else {})
    configure(project, "clusters.main", clusters={"main": cluster}, target=target, verify={"when": "never"})
    try:
        project.up().ok()
        clusters, leaks = project.config()["rayform:clusters"], {"entrypoint": FAILING}
        project.configure(clusters, target, jobs={"leaks": leaks | {"wait": True}}, verify={"when": "never"})
        of_job = project.up().failed("Job leaks failed", "it is")
        project.configure(clusters, target, verify=QUICK | {"pipelines": {"leaks": leaks}})
        assert_masked(project, of_job.output, project.up().failed("pipeline:leaks", "it is").output)
    finally:
        project.destroy().ok()


@pytest.mark.slow
@pytest.mark.testbed
def test_on_kubernetes(testbed, new_project):
    target = testbed.target | {"namespace": "rayform-secrets"}
    fail_a_job_and_then_a_pipeline(new_project("oldest", testbed.programs), target)


@pytest.mark.slow
@pytest.mark.lab
def test_on_slurm(tool, new_project, tmp_path):
    with contextlib.ExitStack() as stack:
        site = tool(slurm.start, stack, tmp_path)
        fail_a_job_and_then_a_pipeline(new_project(programs=[site.openssh]), site.over_ssh)
