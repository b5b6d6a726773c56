"""A real Ray cluster of eight workers in network namespaces, whose links `tc` slows down."""

import contextlib
import json
import os
import subprocess

import pytest

from rayform.plan.expectation import expect
from rayform.plan.gate import GateConfig
from rayform.support.text import start_arguments
from rayform.verify.page import page
from rayform.verify.report import Report
from tests.harness import BIN, SMALL
from tests.stacks import cluster_of
from tests.testbed import lab
from tests.verify.running import with_pytorch

pytestmark = [pytest.mark.lab, pytest.mark.slow, pytest.mark.timeout(1500)]

# Low enough that eight links together leave the CPUs time to spare.
MEGABITS = 400
RUNS = 10
GATE = """
import json, sys, time
from pathlib import Path
from rayform.verify.access import UrlAccess
from rayform.plan.gate import GateConfig
from rayform.verify.gate import Gate
from rayform.verify.report import Report
config = GateConfig.model_validate_json(sys.argv[1])
print(Report(checks=Gate("main", UrlAccess(sys.argv[2]), None, config, Path(), len).run()).model_dump_json())
"""


class Network:
    def __init__(self, stack, folder):
        self.head, *self.workers = lab.machines(stack, "head", *(f"w{number}" for number in range(8)))
        self.env = os.environ | with_pytorch(folder) | {"GLOO_SOCKET_IFNAME": "eth0", "RAY_TMPDIR": "/mnt"}
        self.env |= {"RAY_enable_worker_prestart": "false", "OMP_NUM_THREADS": "1"}
        self.env["PATH"] = f"{BIN}:{os.environ['PATH']}"
        declared = {
            "auth": False,
            "head": SMALL,
            "workers": {"w": {"replicas": 8, "allReduce": True, **SMALL}},
        }
        plan = cluster_of(json.dumps(declared), "kind: local")
        head, group = plan.groups
        self._start(self.head, folder, head, "--head")
        for worker in self.workers:
            self._start(
                worker, folder, group, f"--address={self.head.address}:6379", "--labels=ray.io/node-group=w"
            )
        self.expectation = expect(plan)

    def _start(self, machine, folder, group, *options):
        machine.run("mount", "-t", "tmpfs", "tmpfs", "/mnt")
        common = (f"--node-ip-address={machine.address}", *start_arguments(group.start_options))
        with (log := folder / f"{machine.name}.log").open("w") as output:
            command = [*machine.enter, BIN / "ray", "start", *common, *options]
            started = subprocess.run(command, env=self.env | group.env, stdout=output, stderr=output)
        assert started.returncode == 0, log.read_text()

    def cap(self, slow=()):
        for worker in self.workers:
            rate = f"{MEGABITS // (2 if worker.name in slow else 1)}mbit"
            worker.run(*f"tc qdisc replace dev eth0 root tbf rate {rate} burst 1mb latency 100ms".split())

    def gate(self, **thresholds):
        config = GateConfig(
            expectation=self.expectation, smoke=False, thresholds={"spill_limit": 1, **thresholds}
        )
        arguments = (config.model_dump_json(), "http://127.0.0.1:8265")
        output = self.head.run(BIN / "python", "-c", GATE, *arguments, env=self.env)
        return Report.model_validate_json(output.splitlines()[-1])


def not_green(report):
    return {check.name: check for check in report.checks if check.outcome in ("warn", "fail")}


@pytest.fixture(scope="module")
def network(tool, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield tool(Network, stack, tmp_path_factory.mktemp("links"))


def test_with_no_slowed_node_the_gate_is_green_ten_times_of_ten(network):
    network.cap()
    for _ in range(RUNS):
        report = network.gate()

        assert not_green(report) == {}
        assert ("all-reduce", "pass") in [(check.name, check.outcome) for check in report.checks]


@pytest.mark.parametrize("slow", [["w3"], ["w0", "w6"]], ids=["one", "two"])
def test_exactly_the_slowed_nodes_are_named_ten_times_of_ten(network, slow):
    network.cap(slow)
    for _ in range(RUNS):
        report = network.gate()

        (check,) = not_green(report).values()
        assert (check.name, check.outcome) == ("all-reduce", "fail")
        assert sorted(node.host for node in check.named) == slow, check
        for (link,) in (node.figures for node in check.named):
            assert link.value / link.median == pytest.approx(0.5, abs=0.2)
        assert f"machine: host {slow[0]} (10.88.0." in check.explanation()
        assert page(report).count('<circle class="fail"') == len(slow)


def test_nodes_that_are_all_slow_fail_together_and_none_is_named(network):
    network.cap()

    check = not_green(network.gate(min_bus_bandwidth=2 * MEGABITS * 1e6 / 8))["all-reduce"]

    assert (check.outcome, check.named) == ("fail", [])
    assert "which is too slow" in check.seen
