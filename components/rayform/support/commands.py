"""Runs a user's command in the foreground."""

import signal
import subprocess
from collections.abc import Mapping, Sequence


def run_in_foreground(
    command: Sequence[str], env: Mapping[str, str] | None = None, cwd: str | None = None
) -> int:
    """Returns its status as a shell would. It raises `OSError` if the command cannot be started."""
    process = subprocess.Popen(command, env=env, cwd=cwd)
    # The terminal sends Ctrl-C to the command too, which may need the connection while it winds up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    status = process.wait()
    return status if status >= 0 else 128 - status
