"""Gathers facts about one node. These functions run on that node."""

from __future__ import annotations

import mmap
import platform
import re
import sys
from pathlib import Path
from typing import Any

import ray


def describe(info: dict[str, Any], declared: set[str]) -> dict[str, Any]:
    """`info` is the node's entry in `ray.nodes()`. Only the `declared` variables' values are returned."""
    import psutil  # Ray brings its own copy, and puts it on the path.

    raylet = next(parent for parent in psutil.Process().parents() if parent.name() == "raylet")
    environment = raylet.environ()
    return {
        "group": environment.get("RAY_NODE_TYPE_NAME", ""),
        "ray": ray.__version__,
        "python": platform.python_version(),
        "platform": sys.platform,
        "flags": dict(flag[2:].split("=", 1) for flag in raylet.cmdline() if re.match(r"--[-\w]+=", flag)),
        "switches": [flag[2:] for flag in raylet.cmdline() if re.fullmatch(r"--[-\w]+", flag)],
        "env": {name: value if name in declared else None for name, value in environment.items()},
        "ignored": _ignored(raylet.exe(), [name for name in environment if name in declared]),
        "memory": _memory(),
        # Ray's resource count would miss objects that are spilled but held.
        "object_store": store_stats(info).object_store_bytes_used / info["Resources"]["object_store_memory"],
    }


def _ignored(raylet: str, names: list[str]) -> list[str]:
    """The `RAY_lower_case` variables that this Ray ignores. The raylet's binary names all that it reads."""
    with Path(raylet).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as binary:
        settings = [name for name in names if re.match("RAY_[a-z]", name)]
        return [name for name in settings if binary.find(name[4:].encode() + b"\0") < 0]


def store_stats(info: dict[str, Any]) -> Any:
    from ray._private.internal_api import node_stats

    return node_stats(info["NodeManagerAddress"], info["NodeManagerPort"], False).store_stats


def _memory() -> float:
    """The share in use of the container's memory, or else of the machine's, not counting file cache."""
    import psutil

    machine = psutil.virtual_memory()
    for folder, limit_file, usage_file, prefix in (
        ("/sys/fs/cgroup", "memory.max", "memory.current", ""),
        ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    ):
        limit = Path(folder, limit_file).read_text().strip() if Path(folder, limit_file).exists() else ""
        if limit.isdigit() and int(limit) < machine.total:
            stat = dict(line.split() for line in Path(folder, "memory.stat").read_text().splitlines())
            cache = int(stat[f"{prefix}inactive_file"]) + int(stat[f"{prefix}active_file"])
            return (int(Path(folder, usage_file).read_text()) - cache) / int(limit)
    return float(1 - machine.available / machine.total)
