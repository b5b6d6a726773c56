"""Finding a node's processes. Pulumi runs the provider's calls in threads, so searches overlap."""

import os
import secrets
import subprocess
import sys

import pytest

from rayform.targets.local import gpus, processes
from rayform.verify.payload import nvml


@pytest.fixture
def mark():
    mark = processes.node_mark(secrets.token_hex(4), "a", 0)
    command, env = [sys.executable, "-c", "print(); input()"], os.environ | {processes.MARK: mark}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as process:
        process.stdout.readline()
        yield mark
        process.kill()


def test_a_search_for_gpus_leaves_what_another_search_found(mark, monkeypatch):
    monkeypatch.setattr(nvml, "LIBRARY", "no-such-library")
    (found,) = processes.marked(mark)

    gpus.take(1, "nvidia", {}, [])

    assert found.info["name"] == found.name()


def test_a_process_that_has_ended_keeps_the_mark_by_which_it_was_found(mark):
    (found,) = processes.marked(mark)

    processes.stop(mark)

    assert not processes.marked(mark)
    assert found.info["environ"][processes.MARK] == mark
