"""Checks that every node sees the same storage at each mount."""

from __future__ import annotations

import hashlib
import uuid
from pathlib import Path

from .checks import Check, Result, conclude, count
from .cluster import Cluster
from .polling import poll


def _await_file(file: Path, seconds: float) -> None:
    for _ in poll(0.2, seconds):
        # Listing the folder makes an NFS client drop what it has cached about it.
        if next(file.parent.iterdir(), None) and file.exists() and file.read_text() == file.name:
            return
    raise RuntimeError(f"a file that the head wrote to {file.parent} is not there")


def _listing(folder: Path) -> str:
    return hashlib.sha256(repr(sorted(entry.name for entry in folder.iterdir())).encode()).hexdigest()


def _faults(cluster: Cluster, folder: Path, read_only: bool) -> list[str]:
    if read_only:
        here = _listing(folder)
        answers, faults = cluster.run_on(cluster.answering, _listing, folder)
        return faults + [f"{node} sees other files in {folder}" for node, there in answers if there != here]
    file = folder / f".rayform-{uuid.uuid4().hex}"
    try:
        file.write_text(file.name)
        return cluster.run_on(cluster.answering, _await_file, file, cluster.check_timeout / 2)[1]
    finally:
        if file.exists():
            file.unlink()


@Check("mounts", 140)
def check_mounts(cluster: Cluster) -> Result:
    expected, mounts = "every node sees the same files at each mount", cluster.plan.mounts
    if not mounts:
        return Result("skipped", expected, "no mount is declared")
    faults = []
    for path, read_only in mounts.items():
        try:
            faults += _faults(cluster, Path(path), read_only)
        except OSError as error:
            faults.append(f"group head: {path}: {error.strerror}")
    fix = "Use storage that all nodes share and Ray's user can write, or mark the mount `readOnly`."
    seen = f"{', '.join(mounts)} from {count(len(cluster.answering), 'node')}"
    return conclude(expected, faults, seen, fix)
