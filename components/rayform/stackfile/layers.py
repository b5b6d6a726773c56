"""Merges the values that several files give for one key, and remembers where each of them stands."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from rayform.findings import Finding, Path
from rayform.stackfile.document import Document

_DIRECTIVE = "$patch"
# These blocks are patches themselves. A null or a `$patch` in them is meant for the object that they patch.
_PATCHES = ("podTemplate", "overrides", "values")


@dataclass(frozen=True)
class Placed:
    """A value, with its file and its path in that file."""

    value: Any
    document: Document
    path: Path
    parts: Mapping[str | int, "Placed"] = field(default_factory=dict)
    """The entries of a merged map, which may come from different files."""

    def part(self, key: str | int) -> "Placed":
        if key in self.parts:
            return self.parts[key]
        entries = dict(enumerate(self.value)) if isinstance(self.value, list | tuple) else self.value
        return Placed(
            entries.get(key) if isinstance(entries, dict) else None, self.document, (*self.path, key)
        )

    def finding(self, rule: str, path: Path, message: str, fix: str) -> Finding:
        """An error at the line of this value, or of the nearest key above it."""
        return Finding(
            rule, path, message, fix, file=self.document.name, line=self.document.line_of(self.path)
        )


def merged(lower: Placed | None, upper: Placed, in_patch: bool = False) -> Placed:
    """Lays `upper` over `lower`. Maps merge by key, and any other value replaces what it lies on."""
    if lower is None:
        lower = replace(upper, value=None, parts={})
    is_map = isinstance(lower.value, dict)
    # A key with no value counts as left out. When Pulumi rewrites a file, it spells such a key as "".
    if not in_patch and lower.value is not None and (upper.value is None or (upper.value == "" and is_map)):
        return lower
    if not isinstance(upper.value, dict):
        return upper
    is_replaced = upper.value.get(_DIRECTIVE) == "replace"
    parts = {key: lower.part(key) for key in lower.value} if is_map and not is_replaced else {}
    for key, value in upper.value.items():
        if not in_patch and isinstance(value, dict) and value.get(_DIRECTIVE) == "delete":
            parts.pop(key, None)
        elif in_patch or not (key == _DIRECTIVE and is_replaced):
            parts[key] = merged(parts.get(key), upper.part(key), in_patch or key in _PATCHES)
    return replace(upper, value={key: part.value for key, part in parts.items()}, parts=parts)
