"""Secrets are masked in the output of a job, a service or a node that fails under the real engine."""

import contextlib

import pytest

from tests import workloads
from tests.harness import FAST_STOP, ONE_NODE, QUICK, UNGATED, python_hook
from tests.leaks import FAILING, PRINT, assert_masked, configure_with_secrets
from tests.testbed import slurm

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def test_secrets_are_masked_when_a_job_prints_them_on_a_cluster_that_was_running_already(new_project):
    project = new_project()
    configure_with_secrets(project, "clusters.main", clusters={"main": ONE_NODE}, verify=UNGATED)
    project.up().ok()
    jobs = {"leaks": {"entrypoint": FAILING, "wait": True}}
    project.configure(project.config()["rayform:clusters"], jobs=jobs, verify=UNGATED)

    up = project.up().failed("Job leaks failed", "it is")
    project.pulumi("refresh", "--yes").ok()

    assert_masked(project, up.output)
    project.destroy().ok()


def test_secrets_are_masked_when_a_service_raises_them(new_project):
    project = new_project()
    workloads.write_application(project, "v1", "raise ValueError(os.environ['LONG'] + os.environ['LINES'])")
    services = {"chat": workloads.service(ONE_NODE, "head")}
    configure_with_secrets(project, "services.chat.cluster", clusters={}, services=services, verify=UNGATED)

    assert_masked(project, project.up().failed("application greet does not start").output)
    project.destroy().ok()


def test_secrets_are_masked_when_a_node_prints_them_and_exits(new_project):
    project = new_project()
    hook = python_hook(project.folder / "hook", f"{PRINT}; sys.stdout.flush(); os._exit(1)", program="-c")
    cluster = ONE_NODE | {"env": {"PYTHONPATH": str(hook)}}
    configure_with_secrets(project, "clusters.main", clusters={"main": cluster})

    assert_masked(project, project.up().failed("exited at start").output)


def fail_a_job_and_then_a_pipeline(project, target):
    """The providers of the job and the gate get no secrets, and must find them in the running cluster."""
    cluster = ONE_NODE | (FAST_STOP if target["kind"] == "kubernetes" else {})
    configure_with_secrets(
        project, "clusters.main", clusters={"main": cluster}, target=target, verify=UNGATED
    )
    try:
        project.up().ok()
        clusters, leaks = project.config()["rayform:clusters"], {"entrypoint": FAILING}
        project.configure(clusters, target, jobs={"leaks": leaks | {"wait": True}}, verify=UNGATED)
        of_job = project.up().failed("Job leaks failed", "it is")
        project.configure(clusters, target, verify=QUICK | {"pipelines": {"leaks": leaks}})
        assert_masked(project, of_job.output, project.up().failed("pipeline:leaks", "it is").output)
    finally:
        project.destroy().ok()


@pytest.mark.testbed
def test_secrets_are_masked_on_kubernetes(kuberay, new_project):
    target = kuberay.target | {"namespace": "rayform-secrets"}
    fail_a_job_and_then_a_pipeline(new_project("oldest", kuberay.programs), target)


@pytest.mark.lab
def test_secrets_are_masked_on_slurm(tool, new_project, tmp_path):
    with contextlib.ExitStack() as stack:
        site = tool(slurm.start, stack, tmp_path)
        fail_a_job_and_then_a_pipeline(new_project(programs=[site.openssh]), site.over_ssh)
