"""Checks the block of a component that is used on its own."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import pulumi
from pydantic import BaseModel

from rayform.findings import Finding, errors
from rayform.spec.parse import parse_block

M = TypeVar("M", bound=BaseModel)
Block = Mapping[str, Any]
"""The keys of a stack file, in camelCase."""


def raise_on_errors(findings: Iterable[Finding]) -> None:
    if errors(found := list(findings)):
        raise pulumi.RunError("\n\n".join(map(str, found)))


def validated(model: type[M], block: M | Block | None) -> M:
    made, findings = parse_block(model, {} if block is None else block)
    raise_on_errors(findings)
    assert made is not None
    return made
