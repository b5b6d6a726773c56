"""Which GPUs a local node gets. They are only logical ones, so no test here needs a GPU."""

import os
import secrets
import subprocess
import sys

import pytest

from rayform.findings import RayformError
from rayform.targets.local import gpus, processes
from rayform.verify.payload import nvml
from tests import gpu_stand_ins
from tests.harness import SMALL, UNGATED

CUDA, HIP, ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"


@pytest.fixture
def holder(monkeypatch):
    """Starts a process that has these GPUs as a node would, and returns its name. There is no driver."""
    monkeypatch.setattr(nvml, "LIBRARY", "no-such-library")
    started = []

    def start(held):
        env = os.environ | {gpus.HELD: held, gpus.HOLDER: secrets.token_hex(4)}
        started.append(subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, env=env))
        return env[gpus.HOLDER]

    yield start
    for process in started:
        process.communicate(b"\n")


def test_a_node_gets_the_first_gpus_that_its_peers_leave(holder):
    assert gpus.take(2, "nvidia", {}, [holder("0"), holder("2")])[CUDA] == "1,3"


def test_a_node_stays_within_the_users_list(holder):
    env = {CUDA: "GPU-c, GPU-a,GPU-b"}

    assert gpus.take(2, "nvidia", env, [holder("GPU-a")])[CUDA] == "GPU-c,GPU-b"


def test_the_gpus_of_a_node_that_is_no_peer_are_taken_last(holder):
    env = {CUDA: "GPU-d,GPU-e"}
    holder("GPU-d")

    assert [gpus.take(wanted, "nvidia", env, [])[CUDA] for wanted in (1, 2)] == ["GPU-e", "GPU-d,GPU-e"]
    with pytest.raises(RayformError, match=f"needs 2 GPU.s., but {CUDA} lists 2, and other nodes have 1 of"):
        gpus.take(2, "nvidia", env, None)


def test_an_empty_list_leaves_no_gpu():
    with pytest.raises(RayformError, match=f"{CUDA} lists 0"):
        gpus.take(1, "nvidia", {CUDA: ""}, [])


def test_a_node_gets_no_gpu_that_the_driver_lacks(holder, monkeypatch, tool, tmp_path):
    tool(gpu_stand_ins.build, tmp_path)
    monkeypatch.setattr(nvml, "LIBRARY", str(tmp_path / "lib/libnvidia-ml.so.1"))
    monkeypatch.setenv("STAND_IN_NVML", "count=2")
    peers = [holder("0")]

    assert gpus.take(1, "nvidia", {}, peers)[CUDA] == "1"
    with pytest.raises(RayformError, match="this machine has 2, and other nodes have 1 of those"):
        gpus.take(2, "nvidia", {}, peers)


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, {HIP: "1"}),
        ({HIP: "0,5"}, {HIP: "5"}),
        ({CUDA: "0,5"}, {HIP: "5", CUDA: "5"}),
        ({ROCR: "6,7"}, {HIP: "1"}),
    ],
)
def test_amd_gpus_are_given_through_hip(holder, env, expected):
    given = gpus.take(1, "amd", env, [holder("0")])

    assert {name: given[name] for name in (CUDA, HIP, ROCR) if name in given} == expected


@pytest.mark.engine
@pytest.mark.slow
def test_the_nodes_of_a_stack_share_no_gpu_and_keep_theirs_when_others_change(new_project):
    project = new_project(env={CUDA: "4,5,6,7"})
    one_gpu = {**SMALL, "gpus": 1}

    def deploy(clusters):
        """Returns the process id and the GPUs of each raylet that has any."""
        project.configure(clusters, verify=UNGATED)
        project.up().ok()
        return {
            f"{home['urn'].rpartition('-')[2]}/{env[processes.MARK].partition('/')[2]}": (
                raylet.pid,
                env.get(CUDA),
            )
            for home in project.resources(":Home")
            for raylet in processes.raylets(home["outputs"]["home"])
            if "GPU," in " ".join(raylet.cmdline()) and (env := raylet.info["environ"])
        }

    def given(nodes):
        return sorted(gpu for _, listed in nodes.values() for gpu in listed.split(","))

    main = {"head": SMALL, "workers": {"a": one_gpu, "b": one_gpu | {"replicas": 2}}}
    other = {"head": one_gpu | {"runTasks": True}}
    before = deploy({"main": main, "old": other})
    assert given(before) == ["4", "5", "6", "7"]

    # The renamed cluster starts while the old one still has the only GPU that is left for it.
    main["workers"] = {"a": one_gpu | {"gpus": 2}, "b": one_gpu}
    after = deploy({"main": main, "new": other})
    assert given(after) == ["4", "5", "6", "7"]
    assert after["main/b/0"] == before["main/b/0"]

    main["workers"]["c"] = one_gpu
    project.configure({"main": main, "new": other}, verify=UNGATED)
    refused = project.up().failed(
        f"Group c of cluster main cannot start. It needs 1 GPU(s), but {CUDA} lists 4"
    )
    assert "Traceback" not in refused.output
