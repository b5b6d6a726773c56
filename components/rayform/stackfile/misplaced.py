"""Finds rayform's keys under the project's name, where `pulumi config set` puts a key without a prefix."""

import shlex
from collections.abc import Iterator

from pydantic import SecretStr

from rayform.findings import Finding
from rayform.spec.parse import parse
from rayform.stackfile.document import NAMESPACE
from rayform.stackfile.layers import merged
from rayform.stackfile.project import StackSource

# These blocks hold no secret, and a program may well have its own with the same keys.
_TOO_GENERAL = ("accept", "logs", "site")


def misplaced(source: StackSource) -> Iterator[Finding]:
    """A block looks like rayform's if it would have no unknown key and no wrong type under that prefix."""
    for name, placed in source.of_project:
        if name in _TOO_GENERAL or not (placed.value and isinstance(placed.value, dict)):
            continue
        _, mistakes = parse(source.values | {name: merged(source.keys.get(name), placed).value})
        if any(each.path[0] == name and each.rule in ("unknown-key", "wrong-type") for each in mistakes):
            continue
        keys, value = [name], placed.value
        while value and isinstance(value, dict):
            key, value = next(iter(value.items()))
            keys.append(key)
        path = shlex.quote(f"{NAMESPACE}:{'.'.join(keys)}")
        fix = f"Rename the key to `{NAMESPACE}:{name}`."
        if isinstance(value, SecretStr):
            fix = f"Run `pulumi config rm {name}`, and then `pulumi config set --secret --path {path}`."
        message = f"`{placed.path[-1]}` belongs to the project, so rayform would ignore it."
        yield placed.finding("misplaced-key", (name,), message, fix)
