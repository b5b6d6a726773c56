"""The runs of a stack's job, as `rayform status` and `rayform logs` see them on every target."""

from collections.abc import Callable
from typing import Literal, Protocol

from pydantic import BaseModel

Write = Callable[[str], None]
RunStatus = Literal["queued", "starting", "running", "succeeded", "failed", "stopped", "unknown"]
# The fix for a job that stays pending.
PENDING_FIX = (
    "Check its `runtimeEnv`, above all `py_executable`. If it only needs longer, raise `verify.timeout`."
)
_OF_RAY: dict[str, RunStatus] = {
    "PENDING": "starting",
    "RUNNING": "running",
    "SUCCEEDED": "succeeded",
    "STOPPED": "stopped",
    "UNKNOWN": "unknown",
}


def status_of(ray_status: str) -> RunStatus:
    return _OF_RAY.get(ray_status, "failed")


class Run(BaseModel, defer_build=True):
    id: str
    status: RunStatus
    started: float | None = None
    """In seconds since 1970, like `ended`."""
    ended: float | None = None
    message: str = ""


class Runs(Protocol):
    def runs(self) -> list[Run]:
        """The job's runs, the latest last."""

    def trouble(self) -> str | None:
        """Why a schedule starts no more runs, if it has stopped."""

    def write_log(self, run: Run, write: Write, follow: bool) -> None:
        """Writes the run's whole log, which is not masked yet. With `follow`, it returns at the run's end."""
