"""Changes to a local cluster that has work on it."""

import pytest

from rayform.targets.local import processes
from tests.harness import QUICK, SMALL, UNGATED, eventually

pytestmark = [pytest.mark.engine, pytest.mark.slow]

MAIN = {"head": SMALL, "workers": {"a": SMALL}, "whenBusy": "wait"}


@pytest.fixture(scope="module")
def project(new_project):
    return new_project()


def ensure(project, main):
    project.ensure({"main": main}, verify=UNGATED)
    project.home = project.resources(":Home")[0]["outputs"]["home"]


def raylets(project):
    return {raylet.pid for raylet in processes.raylets(project.home)}


def test_a_busy_cluster_refuses_to_shrink_or_waits(project):
    ensure(project, MAIN | {"workers": {"a": {**SMALL, "replicas": 2}}})
    before, flag = raylets(project), project.folder / "done"
    script = f"import os, time\nwhile not os.path.exists('{flag}'): time.sleep(0.2)"
    project.job(script, "--no-wait", "--submission-id=training").ok()
    project.configure({"main": MAIN | {"whenBusy": "refuse"}}, verify=QUICK)

    preview = project.pulumi("preview").ok().output
    assert "Group a shrinks from 2 to 1 node(s)." in preview
    assert "runs training, and `whenBusy` is refuse" in preview
    refusal = project.up().failed("Cluster main runs training, and is left as it is")
    assert "Traceback" not in refusal.output

    project.configure({"main": MAIN}, verify=QUICK)
    update = project.start_up()
    eventually(lambda: "runs training. Waiting" in update.output)
    assert raylets(project) == before
    flag.touch()
    update.finish().ok()
    assert len(raylets(project) & before) == 2 == len(raylets(project))


def test_a_killed_head_comes_back_while_its_worker_still_looks_for_it(project):
    ensure(project, MAIN)
    project.configure({"main": MAIN}, verify=QUICK)
    before = raylets(project)
    head = processes.marked(f"{project.home}/head")
    for process in head:
        process.suspend()  # Otherwise one of them could notice another's death and clean up.
    for process in head:
        process.kill()

    assert "pass    main/tasks: ran on 2 nodes" in project.up().ok().output
    assert not before & raylets(project)


def test_a_new_token_and_tls_restart_the_cluster_and_the_old_token_is_refused(project):
    ensure(project, MAIN)
    token = project.outputs()["clusters"]["main"]["token"]
    project.configure({"main": MAIN | {"tokenVersion": 2, "tls": True}}, verify=QUICK)
    assert project.verify().failed().checks()["tls"]["seen"] == "the head has no certificate"

    up = project.up().ok()

    assert "The head restarts, and every worker with it. That ends running jobs." in up.output
    assert "pass    main/tls: on 2 nodes" in up.output
    assert "PRIVATE KEY" not in project.stored_text()
    url = project.outputs()["clusters"]["main"]["dashboardUrl"]
    project.rayform("verify", "--address", url, RAY_AUTH_TOKEN=token).failed("it refuses the token")
    project.rayform("connect", project.stack, "--", "python", "-c", "import ray; ray.init()").ok()


def test_suspend_stops_every_node_until_it_is_removed(project):
    # With or without TLS, any cluster of two nodes will do.
    main = project.deployed["clusters"]["main"] if project.deployed else MAIN
    ensure(project, main)
    project.configure({"main": {**main, "suspend": True}}, verify=QUICK)
    assert project.verify().failed().checks()["suspended"]["seen"] == "nodes running: 2"

    assert "pass    main/suspended" in project.up().ok().output
    assert processes.marked(project.home) == []

    project.configure({"main": main}, verify=QUICK)
    assert "pass    main/tasks: ran on 2 nodes" in project.up().ok().output
