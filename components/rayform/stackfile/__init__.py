"""From a stack's files to its plan, with every finding at its file and line."""

import os
from collections.abc import Iterator

from rayform import targets
from rayform.findings import Finding, InvalidStack, Path, errors
from rayform.plan import Plan, resolve
from rayform.spec.parse import parse
from rayform.stackfile.project import NoSuchStack, StackSource, load

__all__ = ["NoSuchStack", "StackSource", "load", "review", "valid_plan"]


def review(source: StackSource) -> tuple[Plan | None, list[Finding]]:
    """Every error and warning, and the plan if none of them is an error."""
    stack, mistakes = parse(source.values)
    plan = resolve(stack) if stack else None
    broken_rules = [*targets.findings(plan), *_missing_folders(plan, source)] if plan else []
    findings = mistakes + [finding for finding in broken_rules if not _follows(finding, mistakes)]
    located = sorted(map(source.locate, findings), key=lambda finding: (finding.file, finding.line))
    return (None if errors(findings) else plan), located


def valid_plan(source: StackSource) -> Plan:
    plan, findings = review(source)
    if plan is None:
        raise InvalidStack(findings)
    return plan


def _missing_folders(plan: Plan, source: StackSource) -> Iterator[Finding]:
    for name, pipeline in plan.verify.pipelines.items():
        if pipeline.working_dir and not os.path.isdir(source.root / pipeline.working_dir):  # noqa: PTH112
            path = ("verify", "pipelines", name, "workingDir")
            fix = "Give a path from the folder of Pulumi.yaml."
            yield Finding("missing-folder", path, f"There is no folder {pipeline.working_dir}.", fix)


def _follows(finding: Finding, mistakes: list[Finding]) -> bool:
    """Whether a rule may have fired only because a mistaken value was left out of the plan."""

    def overlap(one: Path, other: Path) -> bool:
        return all(a == b for a, b in zip(one, other, strict=False))

    if mistakes and finding.severity == "warning":
        return True
    return any(
        overlap(finding.path, mistake.path)
        or (mistake.path[0] == "target" and finding.rule == "unknown-pool")
        or (mistake.path[0] == "clusters" and finding.rule == "unknown-cluster")
        for mistake in mistakes
    )
