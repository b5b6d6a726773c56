"""Reads a YAML file the way Pulumi does, and remembers the line of every key."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path as FilePath
from typing import Any

import yaml
from pydantic import SecretStr

from rayform.findings import Finding, InvalidStack, Path
from rayform.spec.values import Respelt

MAX_BYTES = 2**20
MAX_DEPTH = 40
MAX_VALUES = 100_000
MAX_TEXT = 16 * 2**20

# Pulumi reads YAML with Go's yaml.v3. Unlike PyYAML, that keeps `no`, `on` and `1:30` as text.
_WORDS: dict[str, bool | None] = {"": None, "~": None}
for _word, _value in {"null": None, "true": True, "false": False}.items():
    _WORDS |= dict.fromkeys((_word, _word.title(), _word.upper()), _value)
_INTEGER = re.compile(r"[-+]?(0x[\da-fA-F]{1,15}|0o[0-7]{1,20}|0b[01]{1,62}|\d{1,18})", re.ASCII)
_FLOAT = re.compile(r"[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?", re.ASCII)


@dataclass
class Document:
    name: str
    """The file's path as messages show it."""
    values: Any = None
    lines: dict[Path, int] = field(default_factory=dict)
    file: FilePath | None = None
    size: int = 0
    """The file's bytes. The next two count its values and its text, with the aliases expanded."""
    value_count: int = 0
    text_size: int = 0

    def line_of(self, path: Path) -> int | None:
        """Returns the line of that key, or of the nearest key above it."""
        return next(filter(None, (self.lines.get(path[:n]) for n in range(len(path), 0, -1))), None)

    def refuse(self, line: int | None, message: str, fix: str) -> InvalidStack:
        return InvalidStack([Finding("unreadable", (), message, fix, file=self.name, line=line)])


def read(file: FilePath, name: str) -> Document:
    """Reads a stack file or a Pulumi.yaml."""
    document = Document(name)
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise document.refuse(None, f"{error.strerror}.", "Check the path and its permissions.") from None
    return from_text(name, content, file)


def from_text(name: str, content: bytes, file: FilePath | None = None) -> Document:
    document = Document(name, file=file, size=len(content))
    if len(content) > MAX_BYTES:
        raise document.refuse(None, "The file is larger than 1 MiB.", "Check that it is a stack file.")
    first, *others = roots(document, content, of_pulumi=True) or [None]
    if any(root is not None for root in others):
        fix = "Remove the `---`: Pulumi reads only the first document."
        raise document.refuse(None, "The file holds more than one YAML document.", fix)
    document.values = first
    return document


def roots(document: Document, content: bytes, of_pulumi: bool = False) -> list[Any]:
    """Returns the value of each YAML document. Unless `of_pulumi`, paths start with its number."""
    try:
        _scan(document, content)
        return _convert(document, yaml.compose_all(content, yaml.CSafeLoader), of_pulumi)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        if "nesting" in str(error.problem):  # The parser's own limit, which it can meet first.
            raise _too_deep(document, line) from None
        fix = "Indent with spaces, close each bracket and quote, and quote text that holds ': '."
        raise document.refuse(line, f"This is not valid YAML: {error.problem}.", fix) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise document.refuse(line, f"This is not UTF-8 text: {error.reason}.", "Save it as UTF-8.") from None


def _too_many(document: Document, line: int | None) -> InvalidStack:
    message = f"The file holds more than {MAX_VALUES:,} values once its aliases are expanded."
    return document.refuse(line, message, "Use fewer aliases, or a smaller file.")


def _too_deep(document: Document, line: int | None) -> InvalidStack:
    return document.refuse(line, f"Values nest more than {MAX_DEPTH} deep.", "Flatten them.")


def _scan(document: Document, content: bytes) -> None:
    """Runs before composing, which recurses in C and would report a no-break space as bad indentation."""
    depth = 0
    for count, event in enumerate(yaml.parse(content, yaml.CSafeLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        line = event.start_mark.line + 1 if event.start_mark else None
        if depth > MAX_DEPTH:
            raise _too_deep(document, line)
        if count > 3 * MAX_VALUES:  # Keys, and the ends of maps and lists, are events too.
            raise _too_many(document, line)
        if isinstance(event, yaml.ScalarEvent) and not event.style and "\xa0" in event.value:
            fix = "Retype it as a plain space, or quote the text."
            raise document.refuse(line, "There is a no-break space here, as in text copied from a page.", fix)


def _convert(document: Document, nodes: Iterable[yaml.Node], of_pulumi: bool) -> list[Any]:
    def convert(node: yaml.Node, path: Path, depth: int) -> Any:
        document.value_count += 1
        line = node.start_mark.line + 1
        if document.value_count > MAX_VALUES:
            raise _too_many(document, line)
        if depth > MAX_DEPTH:
            raise _too_deep(document, line)
        if isinstance(node, yaml.ScalarNode):
            document.text_size += len(node.value)
            if document.text_size > MAX_TEXT:
                message = "The file holds more than 16 MiB of text once its aliases are expanded."
                raise document.refuse(line, message, "Use fewer aliases.")
            return _scalar(node)
        if isinstance(node, yaml.SequenceNode):
            document.lines |= {(*path, i): item.start_mark.line + 1 for i, item in enumerate(node.value)}
            return [convert(item, (*path, i), depth + 1) for i, item in enumerate(node.value)]

        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise document.refuse(line, "A key is a map or a list.", "Quote text that holds braces.")
            if key.value in own:
                raise document.refuse(line, f"The key {key.value!r} is given twice.", "Keep one of them.")
            if key.value != "<<":
                document.lines[(*path, key.value)] = line
                own[key.value] = convert(value, (*path, key.value), depth + 1)
                continue
            for source in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(entries := convert(source, path, depth + 1), dict):
                    raise document.refuse(line, "`<<` merges only maps.", "Point it at a map's anchor.")
                merged |= entries
        # What Pulumi encrypted is not known without the engine, and need not be.
        is_secret = of_pulumi and list(own) == ["secure"] and isinstance(own["secure"], str)
        return SecretStr("") if is_secret else merged | own

    values = []
    for number, root in enumerate(nodes):
        document.lines[(number,)] = root.start_mark.line + 1
        values.append(convert(root, () if of_pulumi else (number,), 0))
    return values


def _scalar(node: yaml.ScalarNode) -> Any:
    text: str = node.value
    if node.style or (
        node.tag.endswith(":str") and node.end_mark.column - node.start_mark.column > len(text)
    ):
        return text
    if text in _WORDS:
        return _WORDS[text]
    digits = text.replace("_", "") if text[0] != "_" else text
    number: float
    if _INTEGER.fullmatch(digits):
        octal = re.fullmatch(r"[-+]?0[0-7]+", digits)
        number = int(digits, 8 if octal else 10 if digits.lstrip("+-").isdigit() else 0)
    elif _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        # Pulumi hands 1.0 on as 1.
        number = int(float(digits)) if float(digits).is_integer() else float(digits)
    else:
        return text
    return number if str(number) == text else Respelt(text, number)
