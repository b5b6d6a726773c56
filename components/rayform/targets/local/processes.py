"""Finds and ends the processes of a node.

Every process of a node inherits a mark in its environment, and that alone makes it ours. No process id is
stored, so a reused one is never mistaken for a node, and what an interrupted update started is still found.
"""

import contextlib
import time

import psutil

MARK = "RAYFORM_NODE"
GRACE_SECONDS = 10


def marked(mark: str) -> list[psutil.Process]:
    """The live processes of this node, or, for a mark such as `home` or `home/group`, of all below it."""
    return [
        process
        for process in psutil.process_iter(["environ", "name"])
        if f"{(process.info['environ'] or {}).get(MARK)}/".startswith(f"{mark}/")
    ]


def raylets(mark: str) -> list[psutil.Process]:
    return [process for process in marked(mark) if process.info["name"] == "raylet"]


def stop(mark: str) -> None:
    # A raylet that gets SIGTERM tells the head that it is leaving, which otherwise waits for it to time out.
    for raylet in raylets(mark):
        with contextlib.suppress(psutil.NoSuchProcess):
            raylet.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    while raylets(mark) and time.monotonic() < deadline:
        time.sleep(0.1)
    while (left := marked(mark)) and time.monotonic() < deadline + GRACE_SECONDS:
        for process in left:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.1)
