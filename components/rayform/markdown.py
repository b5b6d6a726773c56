"""GitHub's Markdown, in which what users wrote stays text: no markup, link or mention."""

import re

from rayform.findings import printable

LONGEST_LINE = 400


def _cut(line: str) -> str:
    return line if len(line) <= LONGEST_LINE else line[: LONGEST_LINE - 3] + "..."


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    text = _cut(" ".join(printable(text).split()))
    pad = " " * ("`" in text or not text)
    return f"{_fence(text, 1)}{pad}{text}{pad}{_fence(text, 1)}"


def block(text: str, most_lines: int) -> str:
    """Fences the text as code, and leaves out the middle of a long one."""
    lines = printable(re.sub(r"\x1b\[[\d;]*m", "", text).expandtabs(2).strip()).splitlines()
    if (over := len(lines) - most_lines) > 1:
        lines[most_lines // 2 : most_lines // 2 + over] = [f"... {over} lines left out"]
    text = "\n".join(map(_cut, lines))
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"
