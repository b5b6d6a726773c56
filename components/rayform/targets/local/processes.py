"""Finds and ends the processes of a node.

Every process of a node inherits a mark in its environment, and only that mark identifies it. No process id is
stored, so a reused id is never mistaken for a node, and a node that an interrupted update started is found.
"""

import contextlib
import subprocess
from pathlib import Path
from typing import Any

import psutil

from rayform.support.polling import poll

MARK = "RAYFORM_NODE"
GRACE_SECONDS = 10


def node_mark(cluster_id: str, group: str, index: int) -> str:
    return f"{cluster_id}/{group}/{index}"


def helper_mark(cluster_id: str, *words: str) -> str:
    """Marks a process that outlives the cluster's nodes: that of a run, a schedule or `suspendAfter`."""
    return "/".join((f"{cluster_id}.helpers", *words))


def runner_mark(cluster_id: str) -> str:
    """Marks the process that release ad74743 started for a job."""
    return f"{cluster_id}/.runner"


def spawn(command: list[str], log: Path, **options: Any) -> subprocess.Popen[bytes]:
    """Starts a process that outlives this one. `options` are those of `subprocess.Popen`."""
    with log.open("w") as file:
        return subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True, **options)


def running() -> list[psutil.Process]:
    """Every process of the machine, with its `environ` and `name` in `info`.

    `psutil.process_iter` gives all callers the same objects, so one thread would overwrite another's `info`.
    """
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            process.info = process.as_dict(["environ", "name"])
            found.append(process)
    return found


def marked(mark: str) -> list[psutil.Process]:
    """The live processes of a node, or, given `CLUSTER_ID` or `CLUSTER_ID/GROUP`, of all the nodes in it."""
    return [
        process
        for process in running()
        if f"{(process.info['environ'] or {}).get(MARK)}/".startswith(f"{mark}/")
    ]


def node_marks(cluster_id: str) -> set[str]:
    """The marks of a cluster's nodes that have any process."""
    return {process.info["environ"][MARK] for process in marked(cluster_id)}


def raylets(mark: str) -> list[psutil.Process]:
    return [process for process in marked(mark) if process.info["name"] == "raylet"]


def is_frozen(mark: str) -> bool:
    """Whether a signal has stopped the node's raylet or GCS. Nothing on such a node makes progress."""
    with contextlib.suppress(psutil.NoSuchProcess):
        vital = (process for process in marked(mark) if process.info["name"] in ("raylet", "gcs_server"))
        return any(process.status() == psutil.STATUS_STOPPED for process in vital)
    return False


def stop(mark: str) -> None:
    # A raylet that gets SIGTERM tells the head that it is leaving, which otherwise waits for it to time out.
    for raylet in raylets(mark):
        with contextlib.suppress(psutil.NoSuchProcess):
            raylet.terminate()
    for _ in poll(0.1, timeout=GRACE_SECONDS):
        if not raylets(mark):
            break
    for _ in poll(0.1, timeout=GRACE_SECONDS):
        if not (left := marked(mark)):
            return
        for process in left:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
