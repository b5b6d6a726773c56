"""Gives one worker of pytest-xdist, with everything that it starts, a fixed share of the CPUs.

Linux otherwise shares the CPUs among sessions and cgroups. A Ray node is one session, so beside a testbed it
gets a fifth of a core, and its processes give up before they have started.
"""

import contextlib
import os
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup/cpu")


def _own_cgroup():
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return next(_ROOT / path[1:] for _, controllers, path in lines if "cpu" in controllers.split(","))


@contextlib.contextmanager
def own_share():
    """Yields a function that sets this process's weight. It needs root and cgroup v1, as the testbed does."""
    if not os.access(_ROOT / "cpu.shares", os.W_OK):
        yield lambda weight: None
        return
    cgroup = _own_cgroup() / f"pytest-{os.getpid()}"
    cgroup.mkdir(exist_ok=True)
    (cgroup / "cgroup.procs").write_text("0")
    try:
        yield lambda weight: (cgroup / "cpu.shares").write_text(str(weight * 256))
    finally:
        for pid in (cgroup / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                (cgroup.parent / "cgroup.procs").write_text(pid)
        # A process that is still ending keeps the cgroup, which is then left behind empty.
        with contextlib.suppress(OSError):
            cgroup.rmdir()
