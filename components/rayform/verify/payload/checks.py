"""How a check is declared, and the result that it returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, Literal, NamedTuple, Sequence, TypeVar

from .plan import Plan

SHOWN = 4
WORST_FIRST = ("fail", "warn", "skipped", "pass")
Function = TypeVar("Function", bound=Callable[..., "Result"])


class Result(NamedTuple):
    outcome: str
    expected: str
    seen: str
    fix: str = ""
    nodes: Sequence[dict[str, Any]] = ()
    """What `Node.result` returns, for each node that was tried. A quarantine compares them."""
    pairs: Sequence[dict[str, Any]] = ()
    """See `rayform.verify.report.Pair`."""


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
    in_background: bool = False
    """Later checks do not wait for such a check, so it must stand after all that measure a speed. It must
    also make nothing that outlives the job, because it cannot clean up when the job is stopped."""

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


def conclude_on_nodes(expected: str, nodes: Sequence[dict[str, Any]], seen: str, fix: str) -> Result:
    """Lists the nodes that failed, and then those with a warning. If there are none, it reports `seen`."""
    named = sorted((node for node in nodes if node["outcome"] in ("fail", "warn")), key=severity_of)
    if not named:
        return Result("pass", expected, seen, nodes=nodes)
    faults = [f"{node_name(node['group'], node['host'], node['id'])}: {node['seen']}" for node in named]
    return Result(named[0]["outcome"], expected, listed(faults), fix, nodes)


def severity_of(node: dict[str, Any]) -> int:
    return WORST_FIRST.index(node["outcome"])


def node_name(group: str, host: str, node_id: str) -> str:
    """The host name is that of the pod on Kubernetes, and that of the machine on Slurm."""
    return f"group {group} (node {node_id[:6]} on {host})"


def figure(part: str, unit: str, value: float, median: float) -> dict[str, Any]:
    """See `rayform.verify.report.Figure`."""
    return {"part": part, "unit": unit, "value": round(value, 4), "median": round(median, 4)}


def count(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"


def cause(error: BaseException) -> str:
    """The last line of an error, because the message of a remote error starts with its traceback."""
    error = getattr(error, "cause", None) or error
    line = str(error).strip().rpartition("\n")[2].strip()
    return line if type(error) is RuntimeError else f"{type(error).__name__}: {line}"
