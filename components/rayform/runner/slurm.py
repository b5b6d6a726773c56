"""A run whose process is on the head's machine, and whose record is in the allocation's folder."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Callable

from .host import LOG, ORDER, RECORD, FolderHost, Gone, Host, records_in
from .life import Life
from .record import Order, Record

# The file in a cluster's folder that lists the hosts which a run has found faulty.
FAULTY = "faulty"


def _allocation_id() -> str:
    return os.environ.get("SLURM_JOB_ID_HET_GROUP_0") or os.environ["SLURM_JOB_ID"]


def end_allocation() -> None:
    """A plain scancel has srun kill its tasks before they can remove their temporary folders."""
    script = 'trap "" TERM; scancel --quiet --signal=TERM "$0"; sleep 2; scancel --quiet "$0"'
    subprocess.run(["bash", "-c", script, _allocation_id()], check=False)


def detach(folder: Path, *arguments: str) -> None:
    """Starts the runner in this folder, in a session that does not end with the Ray job which calls this."""
    with (folder / LOG).open("a") as log:
        command = [sys.executable, str(folder / "submit.py"), *arguments]
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)


def only_one(folder: Path) -> socket.socket:
    """A lock that lasts as long as the socket. A shared file system may have no locks."""
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0rayform/{os.environ['SLURM_JOB_ID']}/{folder.name}")
    except OSError:
        raise Gone from None
    return lock


def _is_our_gcs(process: Path) -> bool:
    with contextlib.suppress(OSError):
        own = f"SLURM_JOB_ID={os.environ['SLURM_JOB_ID']}".encode()
        is_gcs = (process / "comm").read_text() == "gcs_server\n"
        return is_gcs and own in (process / "environ").read_bytes().split(b"\0")
    return False


def dashboard_of_allocation() -> Callable[[], tuple[str, str]]:
    """It raises `Gone` once the head has ended. Without cgroups, Slurm leaves this process running."""
    gcs = next(filter(_is_our_gcs, Path("/proc").glob("[0-9]*")), None)

    def locate() -> tuple[str, str]:
        if not (gcs and _is_our_gcs(gcs)):
            raise Gone
        return Host().dashboard()

    return locate


class SlurmHost(FolderHost):
    moved = "its allocation ended"

    def __init__(self, folder: Path, owns: bool) -> None:
        super().__init__(folder)
        self.cluster = _allocation_id()
        self._owns, self._locate = owns, dashboard_of_allocation()

    def dashboard(self) -> tuple[str, str]:
        return self._locate()

    def save(self, record: Record) -> None:
        self._locate()  # The next allocation may keep the record by now.
        super().save(record)

    def describe(self, address: str) -> str:
        with contextlib.suppress(OSError):
            return f"on {socket.gethostbyaddr(address)[0]}"
        return super().describe(address)

    def keep_out(self, hosts: list[str]) -> bool:
        """An allocation cannot swap a node, so a job's own ends, and the next one leaves these hosts out."""
        if self._owns:
            with (self.files.parents[1] / FAULTY).open("a") as file:
                file.writelines(f"{host}\n" for host in hosts)
        return self._owns

    def mend(self) -> None:
        if self._owns and (self.files.parents[1] / FAULTY).exists():
            end_allocation()
            raise Gone

    def finish(self, record: Record) -> None:
        super().finish(record)
        if self._owns and all(each.ended for each in records_in(self.files.parent)):
            end_allocation()


def run(folder: Path) -> None:
    with only_one(folder):
        order, record = Order.parse((folder / ORDER).read_text()), Record.parse((folder / RECORD).read_text())
        host = SlurmHost(folder, order.owns)
        record.runner = host.cluster
        host.save(record)
        Life(order, record, host).run()
