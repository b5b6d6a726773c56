"""What a run needs of the place where it lives, and the places that keep their runs in a folder."""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from pathlib import Path

from .record import Record, outdated

RECORD, ORDER, LOG, CANCEL = "record.json", "order.json", "log", "cancel"
_BEAT_SECONDS = 120


class Gone(Exception):
    """The run is no longer this process's to keep."""


class Broken(Exception):
    """The run's own cluster cannot be started."""


class Host:
    """These defaults suit a place that can keep nothing and mend nothing."""

    files = Path(__file__).parent
    """The folder with the job's code and the gate's payload."""
    cluster = ""
    """A name that differs once the run has been given other machines."""
    moved = "the run lost all of its machines"

    def dashboard(self) -> tuple[str, str]:
        """The URL and the token."""
        return "http://" + os.environ["RAY_DASHBOARD_ADDRESS"], os.environ.get("RAY_AUTH_TOKEN", "")

    def save(self, record: Record) -> None:
        """Returns only once the record would outlive this process."""

    def beat(self, submission: str) -> bool:
        """It is called every moment, with the Ray job that runs or is next. Returns whether to cancel."""
        return False

    def others(self) -> list[Record]:
        """The runs that wait for the same cluster."""
        return []

    def has_no_head(self) -> bool:
        """Whether it is certain that the head has ended, and its jobs with it."""
        return False

    def least_nodes(self) -> dict[str, int]:
        """The groups' sizes, if they may have changed since the run was ordered."""
        return {}

    def describe(self, address: str) -> str:
        return f"at {address}"

    def ran_out_of_memory(self, address: str) -> bool:
        return False

    def mend(self) -> None:
        """Starts the nodes that are missing, where nothing else does."""

    def keep_out(self, hosts: list[str]) -> bool:
        """Keeps the next attempt off the machines of these Ray nodes. Returns False if it cannot."""
        return False

    def finish(self, record: Record) -> None:
        """It is called after the run's last record has been saved."""


def records_in(runs: Path) -> list[Record]:
    found = []
    for file in runs.glob(f"*/{RECORD}"):
        with contextlib.suppress(FileNotFoundError):
            found.append(Record.parse(file.read_text()))
    return found


class FolderHost(Host):
    def __init__(self, folder: Path) -> None:
        self.files = folder

    def save(self, record: Record) -> None:
        try:
            (draft := self.files / f"{RECORD}.new").write_text(record.dump())
        except FileNotFoundError:
            raise Gone from None
        draft.replace(self.files / RECORD)

    def beat(self, submission: str) -> bool:
        try:
            os.utime(self.files / RECORD)
        except FileNotFoundError:
            raise Gone from None
        return (self.files / CANCEL).exists()

    def others(self) -> list[Record]:
        """A run whose process has died must not hold up the queue."""
        runs, since = self.files.parent, time.time() - _BEAT_SECONDS
        going = (record for record in records_in(runs) if not record.ended)
        return [record for record in going if (runs / record.id / RECORD).stat().st_mtime > since]

    def finish(self, record: Record) -> None:
        for file in self.files.iterdir():
            if file.name not in (RECORD, LOG):
                shutil.rmtree(file) if file.is_dir() else file.unlink()
        for old in outdated(records_in(self.files.parent), time.time()):
            shutil.rmtree(self.files.parent / old.id, ignore_errors=True)
