"""Runs a user's command on every node, or on one node of each group."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile

from .checks import Result, conclude_on_nodes, count
from .cluster import Cluster, on
from .inventory import list_nodes

_LINES, _BYTES = 8, 2**16


def _run(command: str, timeout: float) -> tuple[str, str]:
    """Returns what went wrong, if anything did, and the command's last lines."""
    with tempfile.TemporaryFile() as output:
        shell = subprocess.Popen(
            ["bash", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            problem = f"exited with {status}" if (status := shell.wait(timeout)) else ""
        except subprocess.TimeoutExpired:
            problem = "was still running when `verify.timeout` ran out"
        finally:
            if shell.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
        is_cut = output.seek(max(0, os.fstat(output.fileno()).st_size - _BYTES)) > 0
        # A line that was cut could start with the end of a secret, which the gate would not recognise.
        lines = output.read().decode(errors="replace").splitlines()[is_cut:]
    return problem, "\n".join(lines[-_LINES:])


def run_on_nodes(cluster: Cluster, command: str, where: str, timeout: float) -> Result:
    list_nodes(cluster)
    nodes = (
        cluster.nodes if where == "each-node" else [*{node.group: node for node in cluster.nodes}.values()]
    )
    calls = [(node, on(node.id, _run).remote(command, timeout)) for node in nodes]
    answers, results = cluster.gather_results(calls, timeout + cluster.check_timeout / 4)
    for node, (problem, lines) in answers:
        seen = f"it {problem or 'exited with 0'}\n{lines}".strip()
        results.append(node.result("fail" if problem else "pass", seen))
    seen = f"it exited with 0 on {count(len(nodes), 'node')}"
    return conclude_on_nodes("it exits with 0", results, seen, "Correct the command, or that node.")
