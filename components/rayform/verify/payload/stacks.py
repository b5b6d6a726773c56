"""Writes the stacks of a hung attempt's processes into its log."""

from __future__ import annotations

import contextlib
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ray

from .cluster import Cluster, Node, on

_MOST_PROCESSES, _MOST_NODES = 16, 64


def _logs() -> Path:
    return Path(ray._private.worker.global_worker.node.get_logs_dir_path())


def _traced(process: Any) -> str | None:
    if tool := shutil.which("py-spy") or shutil.which("py-spy", path=str(Path(sys.executable).parent)):
        with contextlib.suppress(subprocess.SubprocessError):
            command = [tool, "dump", "--nonblocking", "--pid", str(process.pid)]
            done = subprocess.run(command, capture_output=True, timeout=20, check=True)
            # Its first line is the command, whose arguments may hold a secret.
            return "Thread" + done.stdout.decode(errors="replace").partition("\nThread")[2]
    return None


def _aborted(process: Any) -> str:
    """A pod may not trace processes. The attempt is about to end anyway, and faulthandler needs no right."""
    files = {file: file.stat().st_size for file in _logs().glob(f"worker-*-{process.pid}.err")}
    with contextlib.suppress(Exception):
        process.send_signal(signal.SIGABRT)
    time.sleep(2)
    said = b"".join(file.read_bytes()[size:] for file, size in files.items()).decode(errors="replace")
    return said.partition("Fatal Python error: Aborted")[2].partition("Extension modules")[0].strip()


def _stacks_here(run: str, attempt: int) -> list[str]:
    import psutil

    wanted = {"RAYFORM_RUN_ID": run, "RAYFORM_ATTEMPT": str(attempt)}
    found = []
    for process in psutil.process_iter(["environ", "cmdline", "exe"]):
        env, title = process.info["environ"] or {}, " ".join((process.info["cmdline"] or [""])[:1])
        is_python = "python" in str(process.info["exe"])
        if is_python and wanted.items() <= env.items() and not title.startswith(("ray::IDLE", "ray::JobSup")):
            found.append((process, title))
    found = found[:_MOST_PROCESSES]
    with ThreadPoolExecutor(_MOST_PROCESSES) as threads:
        traced = list(threads.map(lambda each: _traced(each[0]), found))
        stacks = threads.map(lambda each, stack: stack or _aborted(each[0]), found, traced)
    return [f"process {p.pid}, {title}:\n{stack}" for (p, title), stack in zip(found, stacks) if stack]


def _append(submission: str, text: str) -> None:
    with (_logs() / f"job-driver-{submission}.log").open("a", encoding="utf-8") as log:
        log.write(text)


def write_stacks(cluster: Cluster, run: str, attempt: int, driver: str, submission: str) -> None:
    # Nodes that share an address share their processes too.
    nodes = {info["NodeManagerAddress"]: Node(info) for info in ray.nodes() if info["Alive"]}
    answers, faults = cluster.run_on(list(nodes.values())[:_MOST_NODES], _stacks_here, run, attempt)
    blocks = [f"On {node}, {stack}" for node, stacks in answers for stack in stacks] + faults
    text = "\n\n".join([f"\nAttempt {attempt} hangs. These are its stacks.", *blocks])
    ray.get(on(driver, _append).remote(submission, f"{text}\n"), timeout=cluster.check_timeout)
