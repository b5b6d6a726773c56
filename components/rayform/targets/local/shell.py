"""A shell with the variables and the folder of a local node."""

import os
from collections.abc import Collection, Sequence

from rayform.support.commands import run_in_foreground
from rayform.targets.local import processes


def open_shell(home: str, names: Collection[str], command: Sequence[str]) -> int | None:
    for raylet in processes.raylets(home):
        env = dict(raylet.info["environ"])
        # Without the mark, the shell is not ended with the node.
        _, group, index = env.pop(processes.MARK).split("/")
        flags = dict(word[2:].partition("=")[::2] for word in raylet.cmdline())
        if not {group, f"{group}-{index}", flags.get("node_id")}.isdisjoint(names):
            env |= {"RAY_ADDRESS": flags["gcs-address"], "TERM": os.environ.get("TERM", "dumb")}
            return run_in_foreground(command or [os.environ.get("SHELL", "/bin/sh")], env, raylet.cwd())
    return None
