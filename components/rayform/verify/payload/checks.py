"""How a check is declared, and the result that it returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Literal, NamedTuple, Sequence, TypeVar

from .plan import Plan

SHOWN = 4
Function = TypeVar("Function", bound=Callable[..., "Result"])


class Result(NamedTuple):
    outcome: str
    expected: str
    seen: str
    fix: str = ""


@dataclass(frozen=True)
class Check:
    """Declares a check. Use it to decorate a function that takes the `Cluster` and returns a `Result`."""

    name: str
    position: int
    """Checks run in the order of this number. `tasks`, at 30, finds the nodes that later checks use."""
    applies: Callable[[Plan], object] = lambda plan: True
    """If this is false for a plan, the check is left out of the report."""
    needs: tuple[str, ...] = ()
    """Earlier checks. If one of them failed, this one is skipped, since it would only time out."""
    weight: Literal["light", "medium", "heavy"] = "light"
    """A light check only looks. A medium one briefly takes free resources, or starts nodes. A heavy one
    competes with the workload, so it is left out on a service's cluster, which has traffic."""
    starts_nodes: bool = False
    """While such a check runs, the gate asks the target whether a requested node can never start."""

    def __call__(self, function: Function) -> Function:
        CHECKS[self] = function
        return function


CHECKS: dict[Check, Callable[..., Result]] = {}
# What a check needs if it sends work or data from one node to another.
CONNECTED = ("tasks", "sites", "transfer")


def listed(items: Sequence[str]) -> str:
    """The distinct items, cut short so that a fault on a thousand nodes still reads as one line."""
    distinct = list(dict.fromkeys(items))
    more = f"; and {len(distinct) - SHOWN} more" if len(distinct) > SHOWN else ""
    return "; ".join(distinct[:SHOWN]) + more


def conclude(expected: str, faults: Sequence[str], seen: str, fix: str) -> Result:
    """A failure that lists the faults, or, if there are none, a pass that reports `seen`."""
    return Result("fail", expected, listed(faults), fix) if faults else Result("pass", expected, seen)


def count(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"


def cause(error: BaseException) -> str:
    """The last line of an error, because the message of a remote error starts with its traceback."""
    error = getattr(error, "cause", None) or error
    line = str(error).strip().rpartition("\n")[2].strip()
    return line if type(error) is RuntimeError else f"{type(error).__name__}: {line}"
