"""Stacks from a few lines of YAML, and the changes between two of them."""

import yaml

from rayform import checking, targets
from rayform.plan.changes.decision import assumed, changes
from rayform.stackfile.project import from_values
from tests.plan.changes.edits import patched

KUBERNETES = """
target: {kind: kubernetes}
clusters: {main: {workers: {cpu: {replicas: 3}}}}
"""


def values_of(*texts):
    """Each text is laid over those before it, and null takes a key out."""
    values = {}
    for text in texts:
        values = patched(values, yaml.safe_load(text) if isinstance(text, str) else text)
    return values


def plan_of(*texts):
    values = values_of(*texts)
    return checking.unchecked_plan(from_values(values), values, None)


def footprint_of(*texts):
    plan = plan_of(*texts)
    return targets.of(plan.target.kind).footprint(plan, from_values({}).root)


def listed(before, *edits):
    return changes(footprint_of(before, *edits), assumed(footprint_of(before)))


def lines(found):
    return [f"{change.effect}: {change.subject}: {change.text}" for change in found]
