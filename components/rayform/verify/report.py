"""The gate's report. It is stored in stack outputs, so a field is never removed or given a new meaning."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, computed_field

from rayform.findings import printable

Outcome = Literal["pass", "warn", "fail", "skipped"]
_WORST_FIRST: tuple[Outcome, ...] = ("fail", "warn", "pass")
_PAST_TENSE: dict[Outcome, str] = {"pass": "passed", "warn": "warned", "fail": "failed", "skipped": "skipped"}


class Check(BaseModel, defer_build=True):
    cluster: str = ""
    name: str
    outcome: Outcome
    expected: str
    seen: str
    """What the check found or, if it was skipped, the reason."""
    fix: str = ""
    duration: float = 0
    """How long the check took, in seconds."""

    def concluded(self, outcome: Outcome, seen: str, fix: str = "") -> "Check":
        """A copy of this check with another result."""
        return self.model_copy(update={"outcome": outcome, "seen": seen, "fix": fix})

    def headline(self) -> str:
        first_line = self.seen.partition("\n")[0]
        return printable(f"{self.outcome:<7} {self.cluster}/{self.name}: {first_line}")

    def explanation(self) -> str:
        seen = self.seen.replace("\n", "\n    | ")
        lines = (f"  expected: {self.expected}", f"  seen: {seen}", f"  fix: {self.fix}")
        return printable("\n".join((f"{self.outcome.upper()} {self.cluster}/{self.name}", *lines)))


class Report(BaseModel, defer_build=True):
    format: int = 1
    checks: list[Check]

    @classmethod
    def joined(cls, stored: Iterable[str]) -> "Report":
        """Joins several reports, each given as JSON, into one."""
        return cls(checks=[check for report in stored for check in cls.model_validate_json(report).checks])

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> Outcome:
        """The worst outcome; `skipped` only when nothing at all was checked."""
        found = {check.outcome for check in self.checks}
        return next((outcome for outcome in _WORST_FIRST if outcome in found), "skipped")

    def summary(self) -> str:
        counts = Counter(check.outcome for check in self.checks)
        verdict = "Verified" if self.outcome in ("pass", "warn") else "Not verified"
        totals = ", ".join(f"{counts[key]} {word}" for key, word in _PAST_TENSE.items() if counts[key])
        return f"{verdict}: {totals}."

    def explanations(self) -> list[str]:
        return [check.explanation() for check in self.checks if check.outcome in ("warn", "fail")]
