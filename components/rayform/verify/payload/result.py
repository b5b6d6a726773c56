"""What a check concludes."""

from __future__ import annotations

from typing import NamedTuple, Sequence

SHOWN = 4


class Result(NamedTuple):
    outcome: str
    expected: str
    seen: str
    fix: str = ""


def listed(items: Sequence[str]) -> str:
    """The distinct items, cut short so that a fault on a thousand nodes still reads as one line."""
    distinct = list(dict.fromkeys(items))
    more = f"; and {len(distinct) - SHOWN} more" if len(distinct) > SHOWN else ""
    return "; ".join(distinct[:SHOWN]) + more


def judge(expected: str, faults: Sequence[str], seen: str, fix: str) -> Result:
    return Result("fail", expected, listed(faults), fix) if faults else Result("pass", expected, seen)


def count(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"


def cause(error: BaseException) -> str:
    """The last line of an error, which for a remote one comes after its traceback."""
    error = getattr(error, "cause", None) or error
    line = str(error).strip().rpartition("\n")[2].strip()
    return line if type(error) is RuntimeError else f"{type(error).__name__}: {line}"
