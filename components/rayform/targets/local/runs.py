"""The runs in the folder of a local job or cluster."""

import contextlib
import mmap
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel

from rayform.findings import RayformError
from rayform.runner.errands import PAYLOAD
from rayform.runner.host import LOG, RECORD
from rayform.runner.record import Record
from rayform.stackfile.project import project_root
from rayform.targets.common.folder_runs import FORMER_RECORDS, READ_BYTES, FolderRuns
from rayform.targets.common.runs import Run, missed_time
from rayform.targets.local import node, processes
from rayform.targets.local.folder import cluster_folder, ensure_folder

REQUEST = "request.json"


class JobRequest(BaseModel, defer_build=True):
    """A declared job. Its file is in a folder that only the user can read."""

    name: str
    revision: str
    order: str
    schedule: str | None = None
    time_zone: str = "UTC"
    on: str | None = None
    """The ID of the cluster that the job runs on."""
    nodes: list[tuple[node.NodeSpec, dict[str, str]]] = []
    """The nodes of the job's own cluster, the head first, each with its secret variables."""

    @classmethod
    def of(cls, home: str) -> "JobRequest | None":
        file = cluster_folder(home) / REQUEST
        return cls.model_validate_json(file.read_text()) if file.exists() else None


def spawn(home: str, log: Path, command: str, *arguments: str) -> None:
    """Starts a background process of this cluster or job, unless it runs already."""
    if not processes.marked(mark := processes.helper_mark(home, command, *arguments)):
        words = [sys.executable, "-P", "-m", "rayform.targets.local.runner", command, home, *arguments]
        env = node.inherited_environment() | {processes.MARK: mark}
        with log.open("a") as file:
            options = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            subprocess.Popen(words, env=env, cwd=project_root(), start_new_session=True, **options)  # type: ignore[call-overload]


@dataclass
class LocalRuns(FolderRuns):
    home: str
    name: str | None = None
    owns: bool = False
    is_scheduled: bool = False
    poll_seconds: float = 0.25

    @property
    def _folder(self) -> Path:
        return cluster_folder(self.home)

    def read(self, path: str, start: int = 0) -> bytes:
        with contextlib.suppress(FileNotFoundError), (self._folder / path).open("rb") as file:
            file.seek(start)
            return file.read(READ_BYTES)
        return b""

    def start_of_tail(self, path: str, lines: int) -> int:
        # An empty file cannot be mapped.
        with (
            contextlib.suppress(FileNotFoundError, ValueError),
            (self._folder / path).open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
        ):
            end = len(text) - (text[-1:] == b"\n")
            for _ in range(lines):
                if (end := text.rfind(b"\n", 0, end)) < 0:
                    break
            return min(end + 1, len(text))
        return 0

    def store(self, folder: str, files: Mapping[str, bytes]) -> None:
        (place := ensure_folder(self.home) / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (draft := place / ".draft").write_bytes(content)
            draft.replace(place / name)

    def files(self) -> dict[str, str]:
        return {PAYLOAD: super().files()[PAYLOAD]}

    def record_texts(self) -> list[str]:
        paths = (file.relative_to(self._folder) for file in self._folder.glob(f"runs/*/{RECORD}"))
        return [text.decode() for path in paths if (text := self.read(str(path)))]

    def launch(self, run: str) -> None:
        if (folder := self._folder / "runs" / run).exists():
            spawn(self.home, folder / LOG, "run", run)

    def _is_kept(self, record: Record) -> bool:
        is_former = record.runner == FORMER_RECORDS
        mark = (
            processes.runner_mark(self.home)
            if is_former
            else processes.helper_mark(self.home, "run", record.id)
        )
        return bool(processes.marked(mark))

    def as_seen(self, records: list[Record]) -> list[Record]:
        orphans = {record.id for record in records if not (record.ended or self._is_kept(record))}
        said = "the process that follows it has ended"
        # A process may just have ended its run, so those records are read again.
        return [
            replace(record, status="unknown", message=said)
            if record.id in orphans and not record.ended
            else record
            for record in (self.records() if orphans else records)
        ]

    def will_end(self, record: Record) -> bool:
        return True

    def going(self) -> list[Record]:
        return [each for each in super().going() if each.runner != FORMER_RECORDS or self._is_kept(each)]

    def retire_former_runner(self) -> None:
        """The process that an earlier release started for a schedule may finish its run, and then ends."""
        if (self._folder / FORMER_RECORDS).exists() and not any(
            r.runner == FORMER_RECORDS for r in self.going()
        ):
            processes.stop(processes.runner_mark(self.home))

    def cancel(self, run: Run) -> None:
        if (self._folder / "runs" / run.id).exists():
            return super().cancel(run)
        fix = f"Take the job out of the stack, or stop it with `ray job stop {run.id}`."
        raise RayformError(f"An earlier release of rayform has started run {run.id}. {fix}")

    def trouble(self, runs: list[Run]) -> str | None:
        request, marks = (
            JobRequest.of(self.home),
            (processes.helper_mark(self.home, "schedule"), processes.runner_mark(self.home)),
        )
        if self.is_scheduled and not any(map(processes.marked, marks)):
            return "its schedule has stopped"
        if not (request and request.schedule):
            return None
        return missed_time(
            request.schedule, request.time_zone, (self._folder / REQUEST).stat().st_mtime, runs
        )
