"""Gathers facts about one node. These functions run on that node."""

from __future__ import annotations

import contextlib
import http.client
import mmap
import platform
import queue
import re
import sys
import threading
from pathlib import Path
from typing import Any, Iterator

import ray

ANSWER_SECONDS = 8
_CGROUP_V2 = ("memory.max", "memory.current", "")


def own_raylet() -> Any:
    import psutil  # Ray brings its own copy, and puts it on the path.

    return next(parent for parent in psutil.Process().parents() if parent.name() == "raylet")


def describe(info: dict[str, Any], declared: set[str]) -> dict[str, Any]:
    """`info` is the node's entry in `ray.nodes()`. Only the `declared` variables' values are returned."""
    raylet = own_raylet()
    environment, store = raylet.environ(), store_stats(info)
    return {
        "group": environment.get("RAY_NODE_TYPE_NAME", ""),
        "ray": ray.__version__,
        "python": platform.python_version(),
        "platform": sys.platform,
        "flags": dict(flag[2:].split("=", 1) for flag in raylet.cmdline() if re.match(r"--[-\w]+=", flag)),
        "switches": [flag[2:] for flag in raylet.cmdline() if re.fullmatch(r"--[-\w]+", flag)],
        "env": {name: value if name in declared else None for name, value in environment.items()},
        "ignored": _ignored(raylet.exe(), [name for name in environment if name in declared]),
        "agent_fault": _agent_fault(info),
        "memory": memory_share(),
        # Ray's resource count would miss objects that are spilled but held.
        "object_store": store and store.object_store_bytes_used / info["Resources"]["object_store_memory"],
    }


def _ignored(raylet: str, names: list[str]) -> list[str]:
    """The `RAY_lower_case` variables that this Ray ignores. The raylet's binary names all that it reads."""
    with Path(raylet).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as binary:
        settings = [name for name in names if re.match("RAY_[a-z]", name)]
        return [name for name in settings if binary.find(name[4:].encode() + b"\0") < 0]


def store_stats(info: dict[str, Any]) -> Any:
    """The raylet asks each of its workers before it answers. If a user's worker is frozen, this is None."""
    from ray._private.internal_api import node_stats

    answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
    raylet = (info["NodeManagerAddress"], info["NodeManagerPort"], False)
    threading.Thread(target=lambda: answers.put(node_stats(*raylet).store_stats), daemon=True).start()
    try:
        return answers.get(timeout=ANSWER_SECONDS)
    except queue.Empty:
        return None


def _agent_fault(info: dict[str, Any]) -> str:
    """Every task or actor with a `runtime_env` waits for this agent. Any HTTP answer shows that it lives."""
    if not (port := info.get("RuntimeEnvAgentPort")):  # An older Ray has no such agent.
        return ""
    agent = http.client.HTTPConnection(info["NodeManagerAddress"], port, timeout=2 * ANSWER_SECONDS)
    try:
        with contextlib.closing(agent):
            agent.request("GET", "/")
            agent.getresponse()
    except OSError as error:
        return f"its runtime env agent does not answer ({error}), so a task with a `runtime_env` would hang"
    return ""


def _cgroups(system: str) -> Iterator[tuple[Path, str, str, str]]:
    """This process's memory cgroup and those above it, each with the names that its version uses."""
    own = Path(system, "proc/self/cgroup")
    for line in own.read_text().splitlines() if own.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        names = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_") if controllers else _CGROUP_V2
        # A container may see its own cgroup as the root, whatever path it is told.
        relative = Path(path.lstrip("/"))
        for folder in (relative, *relative.parents):
            yield (Path(system, "sys/fs/cgroup", controllers, folder), *names)


def memory_share(system: str = "/") -> float:
    """The share in use of the fullest limit on this node, or else of the machine, not counting file cache."""
    import psutil

    machine, shares = psutil.virtual_memory(), []
    for folder, limit_file, usage_file, prefix in _cgroups(system):
        limit = (folder / limit_file).read_text().strip() if (folder / limit_file).exists() else ""
        if limit.isdigit() and int(limit) < machine.total:
            stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            cache = int(stat[f"{prefix}inactive_file"]) + int(stat[f"{prefix}active_file"])
            shares.append((int((folder / usage_file).read_text()) - cache) / int(limit))
    return max(shares, default=float(1 - machine.available / machine.total))
