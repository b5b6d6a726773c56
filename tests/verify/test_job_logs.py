"""Logs that Ray's own API cannot read, or reads as empty, on real Ray."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rayform.dashboard.client import DashboardClient
from rayform.dashboard.endpoint import Endpoint
from rayform.dashboard.jobs import write_log
from rayform.findings import RayformError
from rayform.targets.local import processes
from tests.harness import ONE_NODE, ROOT, eventually
from tests.verify.running import Running

pytestmark = [pytest.mark.ray, pytest.mark.slow]

PRINTED = ["50%", "100%", "caf\ufffd", "waiting", "after é"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    running = Running(tmp_path_factory.mktemp("logs"))
    try:
        yield running.start(json.dumps(ONE_NODE))
    finally:
        running.stop()


@pytest.fixture
def client(cluster):
    return DashboardClient(Endpoint(cluster.url), cluster.token)


def entrypoint(flag):
    """It ends once the file exists or a minute has passed, and succeeds only in the first case."""
    wait = f"for _ in $(seq 300); do test -e {flag} && break; sleep 0.2; done"
    start = r"sleep 1; printf '50%%\r100%%\r\n'; sleep 4; printf 'caf\351\nwaiting\n'"
    return f"{start}; {wait}; echo after é; test -e {flag}"


def test_the_submitter_prints_what_follows_a_byte_that_is_not_utf8_while_the_job_runs(cluster, tmp_path):
    env = {
        "RAYFORM_JOB": json.dumps({"entrypoint": entrypoint(tmp_path / "go")}),
        "RAY_DASHBOARD_ADDRESS": cluster.url.removeprefix("http://"),
        "RAY_JOB_SUBMISSION_ID": "submitted",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": cluster.token,
        "no_proxy": "*",
    }
    command, lines = [sys.executable, ROOT / "components/rayform/runner/submit.py"], []
    with subprocess.Popen(
        command, env=os.environ | env, stdout=subprocess.PIPE, errors="replace"
    ) as submitter:
        for line in submitter.stdout:
            lines.append(line.removesuffix("\n"))
            if line == "waiting\n":
                (tmp_path / "go").touch()

    assert (submitter.returncode, lines[-6:]) == (0, [*PRINTED, "The job ended as SUCCEEDED"])


def test_a_followed_log_goes_on_after_a_byte_that_is_not_utf8(client, tmp_path):
    client.submit("followed", entrypoint(tmp_path / "go"))
    parts = []

    def write(text):
        parts.append(text)
        if "\nwaiting\n" in "".join(parts):
            (tmp_path / "go").touch()

    write_log(client, "followed", write, to_its_end=True)

    assert (client.job("followed").status, "".join(parts).splitlines()[-5:]) == ("SUCCEEDED", PRINTED)
    assert client.log("followed") == "".join(parts)


def log_folder(cluster):
    (raylet,) = processes.raylets(cluster.home)
    return Path(next(word for word in raylet.cmdline() if word.startswith("--log_dir=")).partition("=")[2])


def test_a_missing_file_is_never_read_as_an_empty_one(cluster, client):
    (node,) = client.live_nodes()
    (log_folder(cluster) / "empty[1].out").touch()

    assert list(client.log_file(node.node_id, "empty[1].out", None, follow=False)) == []
    # Ray has two answers for a missing file, and a race picks the empty one in 2% of the calls or more.
    for _ in range(300):
        with pytest.raises(RayformError, match=r"Ray cannot read absent\.out"):
            list(client.log_file(node.node_id, "absent.out", None, follow=False))


def test_a_run_whose_log_is_gone_is_an_error(cluster, client):
    client.submit("lost", "echo gone")
    eventually(lambda: client.job("lost").has_ended)
    (log_folder(cluster) / "job-driver-lost.log").unlink()

    with pytest.raises(RayformError, match="Ray has no log of run lost, which ended as SUCCEEDED"):
        write_log(client, "lost", print, to_its_end=False)
