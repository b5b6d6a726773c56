"""The background processes of `local`: `python -m rayform.targets.local.runner COMMAND HOME [RUN]`."""

import contextlib
import fcntl
import sys
import time
from datetime import datetime
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import psutil
from cronsim import CronSim

from rayform.findings import RayformError
from rayform.runner import idle
from rayform.runner.host import ORDER, RECORD, Broken, FolderHost, Gone
from rayform.runner.life import Life
from rayform.runner.ray_api import Ray, Unreachable
from rayform.runner.record import Order, Record
from rayform.spec import HEAD
from rayform.targets.common.runs import new_id
from rayform.targets.local import node, processes
from rayform.targets.local.folder import cluster_folder, code_folder
from rayform.targets.local.runs import JobRequest, LocalRuns

# A laptop that wakes up later than this after a scheduled time leaves that time out.
_LATE_SECONDS = 120


class Head:
    """Whichever head the cluster has now. An update may start another, with another port and token."""

    def __init__(self, cluster_id: str) -> None:
        self._mark = processes.node_mark(cluster_id, HEAD, 0)
        self._vital: list[psutil.Process] = []

    def is_up(self) -> bool:
        with contextlib.suppress(psutil.Error):
            if self._vital and all(each.is_running() and each.status() != "zombie" for each in self._vital):
                return True
        found = [
            each for each in processes.marked(self._mark) if each.info["name"] in ("raylet", "gcs_server")
        ]
        self._vital = found if len(found) == 2 else []
        return bool(self._vital)

    def dashboard(self) -> tuple[str, str]:
        if not self.is_up():
            raise Unreachable("it is not running. Run `pulumi up`")
        env = self._vital[0].info["environ"]
        return env[node.DASHBOARD], env.get("RAY_AUTH_TOKEN", "")


class LocalHost(FolderHost):
    def __init__(self, folder: Path, home: str) -> None:
        super().__init__(folder)
        request = JobRequest.of(home)
        self._home, self._nodes = home, request.nodes if request else []
        self._head = Head((request and request.on) or home)

    def dashboard(self) -> tuple[str, str]:
        return self._head.dashboard()

    def has_no_head(self) -> bool:
        return not self._head.is_up()

    def describe(self, address: str) -> str:
        return "on this machine"

    def _stop_nodes(self) -> None:
        for spec, _ in reversed(self._nodes):
            processes.stop(processes.node_mark(self._home, spec.group, spec.index))

    def mend(self) -> None:
        if (len(processes.raylets(self._home)) == len(self._nodes) and self._head.is_up()) or not self._nodes:
            return
        if not self._head.is_up():
            self._stop_nodes()
        head, *workers = self._nodes
        try:
            ports = node.start(self._home, *head, None, gpu_peers=None)
            for worker in workers:
                node.start(self._home, *worker, f"{head[0].host}:{ports['gcs']}", gpu_peers=None)
        except RayformError as error:
            raise Broken(error) from None

    def save(self, record: Record) -> None:
        """Whoever sees that the run has ended may count on its nodes having stopped."""
        if record.ended:
            self._stop_nodes()
        super().save(record)


def _run(home: str, run: str) -> None:
    folder = cluster_folder(home) / "runs" / run
    order, host = Order.parse((folder / ORDER).read_text()), LocalHost(folder, home)
    with (cluster_folder(home) / "cluster.lock" if order.owns else folder / ORDER).open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        Life(order, Record.parse((folder / RECORD).read_text()), host).run()


def _keep_schedule(home: str) -> None:
    request = JobRequest.of(home)
    assert request and request.schedule
    runs, order = LocalRuns(home, request.name, bool(request.nodes)), Order.parse(request.order)
    archive = b"".join(file.read_bytes() for file in code_folder(home).glob(order.archive or "none"))
    while True:
        due = next(CronSim(request.schedule, datetime.now(ZoneInfo(request.time_zone)))).timestamp()
        while time.time() < due:  # One long sleep would not count a laptop's suspension.
            time.sleep(1)
            runs.retire_former_runner()
        if going := runs.going():
            runs.launch(going[-1].id)
        elif time.time() < due + _LATE_SECONDS:
            runs.begin(new_id(request.name), order, archive)


def _watch(home: str) -> None:
    idle.watch(cluster_folder(home), Ray(Head(home).dashboard), partial(processes.stop, home))


if __name__ == "__main__":
    command, *arguments = sys.argv[1:]
    with contextlib.suppress(Gone):
        _run(*arguments) if command == "run" else {"schedule": _keep_schedule, "idle": _watch}[command](
            *arguments
        )
