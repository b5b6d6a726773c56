"""One cluster over two network namespaces, each with a stack."""

import contextlib

import pytest

from tests.harness import ONE_NODE, QUICK, SMALL, UNGATED, eventually
from tests.testbed import lab

pytestmark = [pytest.mark.engine, pytest.mark.lab]


@pytest.fixture(scope="module")
def machines(tool):
    with contextlib.ExitStack() as stack:
        yield tool(lab.machines, stack, "home", "far")


@pytest.fixture(scope="module")
def stacks(machines, new_project):
    home = new_project(stack="home")
    far = home.sibling("far")
    for project, machine in zip((home, far), machines, strict=True):
        project.enter, project.target = machine.enter, {"kind": "local", "address": machine.address}
    yield home, far
    far.clean_up()


def join(far, verify=QUICK, **how):
    far.configure(
        {"main": {"join": {"stack": "home", **how}, "workers": {"cpu": SMALL}}}, far.target, verify=verify
    )


@pytest.fixture
def head(stacks):
    home = stacks[0]
    home.ensure({"main": ONE_NODE}, home.target, verify=UNGATED)


@pytest.fixture
def joined(stacks, head):
    far = stacks[1]
    if not far.deployed:
        join(far, verify=UNGATED)
        far.up().ok()


def test_a_stack_that_is_not_deployed_cannot_be_joined(stacks):
    for project in reversed(stacks):
        project.clean_up()
    join(stacks[1])
    refused = stacks[1].pulumi("preview").failed("clusters.main.join", "Stack home has no output `fleet`")
    assert "Traceback" not in refused.output


@pytest.mark.slow
def test_workers_join_and_are_verified(stacks, machines, head):
    home, far = stacks
    join(far)
    assert "a GB costs about $0.02" in far.up().ok().output
    checks = {check["name"]: check for check in far.outputs()["verification"]["checks"]}
    assert (checks["nodes"]["seen"], checks["sites"]["outcome"]) == ("cpu: 1", "pass")
    assert [sum(p.name() == "raylet" for p in machine.processes()) for machine in machines] == [1, 1]
    assert home.outputs()["clusters"]["main"]["token"] not in far.stored_text()
    far.up("--expect-no-changes").ok()


@pytest.mark.slow
def test_the_heads_gate_does_not_count_joined_workers_and_their_own_runs_the_smoke_pipeline(stacks, joined):
    home, far = stacks
    home.configure({"main": ONE_NODE}, home.target, verify=QUICK)
    assert home.verify().ok().checks()["nodes"]["seen"] == "head: 1"
    join(far, verify=QUICK | {"smoke": True})
    assert far.verify().ok().checks()["smoke"]["seen"].endswith("on cpu")


@pytest.mark.slow
def test_the_gate_fails_over_the_limit_and_when_the_link_is_cut(stacks, machines, joined):
    far = stacks[1]
    join(far, maxRoundTrip="0.001ms")
    assert far.verify().failed().checks()["sites"]["outcome"] == "fail"

    machines[1].run("ip", "link", "set", "eth0", "down")
    join(far, verify=QUICK | {"when": "always"})
    try:
        far.up().failed("FAIL main/reachable")
    finally:
        machines[1].run("ip", "link", "set", "eth0", "up")
    far.destroy().ok()
    eventually(lambda: [p for p in machines[1].processes() if p.name() != "cat"] == [])
