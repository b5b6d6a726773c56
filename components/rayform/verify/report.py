"""The gate's report. It is stored in stack outputs, so a field is never removed or given a new meaning."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, computed_field

from rayform.findings import printable

Outcome = Literal["pass", "warn", "fail", "skipped"]


class Check(BaseModel):
    cluster: str = ""
    name: str
    outcome: Outcome
    expected: str
    seen: str
    """For a skipped check, the reason."""
    fix: str = ""
    duration: float = 0
    """In seconds."""

    def headline(self) -> str:
        first_line = self.seen.partition("\n")[0]
        return printable(f"{self.outcome:<7} {self.cluster}/{self.name}: {first_line}")

    def explanation(self) -> str:
        seen = self.seen.replace("\n", "\n    | ")
        lines = (f"  expected: {self.expected}", f"  seen: {seen}", f"  fix: {self.fix}")
        return printable("\n".join((f"{self.outcome.upper()} {self.cluster}/{self.name}", *lines)))


class Report(BaseModel):
    format: int = 1
    checks: list[Check]

    @classmethod
    def joined(cls, stored: Iterable[str]) -> "Report":
        """One report from several in JSON."""
        return cls(checks=[check for report in stored for check in cls.model_validate_json(report).checks])

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> Outcome:
        """The worst outcome; `skipped` only when nothing at all was checked."""
        found = {check.outcome for check in self.checks}
        order: tuple[Outcome, ...] = ("fail", "warn", "pass")
        return next((outcome for outcome in order if outcome in found), "skipped")

    def summary(self) -> str:
        counts = Counter(check.outcome for check in self.checks)
        words: dict[Outcome, str] = {
            "pass": "passed",
            "warn": "warned",
            "fail": "failed",
            "skipped": "skipped",
        }
        verdict = "Verified" if self.outcome in ("pass", "warn") else "Not verified"
        return (
            f"{verdict}: {', '.join(f'{counts[key]} {word}' for key, word in words.items() if counts[key])}."
        )

    def explanations(self) -> list[str]:
        return [check.explanation() for check in self.checks if check.outcome in ("warn", "fail")]
