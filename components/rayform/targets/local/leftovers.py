"""Removes what a cluster's nodes have written into a `tempDirectory` or `spillDirectory` of the user's."""

import contextlib
import os
import shutil
from pathlib import Path

import psutil

from rayform.targets.local import processes
from rayform.targets.local.folder import cluster_folder


def _written_by(raylet: psutil.Process) -> set[str]:
    with contextlib.suppress(psutil.Error, KeyError):
        flags = dict(word[2:].partition("=")[::2] for word in raylet.cmdline())
        spill = flags.get("fallback_directory") or flags["session_dir"]
        return {flags["session_dir"], f"{spill}/ray_spilled_objects_{flags['node_id']}"}
    return set()


def record(cluster_id: str, mark: str) -> None:
    """Notes the folders of these nodes, which only their running raylets name."""
    paths = {path for raylet in processes.raylets(mark) for path in _written_by(raylet)}
    with contextlib.suppress(FileNotFoundError), (cluster_folder(cluster_id) / "written").open("a") as file:
        file.writelines(f"{path}\0" for path in paths)


def remove(cluster_id: str) -> None:
    """The cluster's nodes must have stopped. A session that another stack's node still uses stays."""
    if not (listed := cluster_folder(cluster_id) / "written").exists() or listed.stat().st_uid != os.getuid():
        return
    raylets = (process for process in processes.running() if process.info["name"] == "raylet")
    in_use = {path for raylet in raylets for path in _written_by(raylet)}
    for path in map(Path, set(filter(None, listed.read_text().split("\0"))) - in_use):
        links = [each for each in path.parent.glob("*") if each.is_symlink()]
        own = [link for link in links if link.resolve().is_relative_to(path.resolve())]
        if path.with_name("session_latest") in own:
            own.append(path.with_name("ray_current_cluster"))
        shutil.rmtree(path, ignore_errors=True)
        for file in own:
            file.unlink(missing_ok=True)
