"""`make ray-settings`: reads from Ray's wheels which variables and options each release has."""

from __future__ import annotations

import ast
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from tools.images import RAY_VERSION
from tools.toolchain import ROOT

OUTPUT = ROOT / "components/rayform/catalog/ray.json"
OLDEST_MINOR = 3
_PROGRAMS = ("/raylet", "/gcs_server", "_raylet.so")
# The compiler turns names this short into instructions, where no search finds them.
_INLINED = ("RAY_event_level", "RAY_event_stats", "RAY_gcs_storage")


def _variables(wheel: zipfile.ZipFile) -> Iterator[str]:
    """A name that ends with `_` is the start of names that Ray puts together."""
    yield from _INLINED
    for name in wheel.namelist():
        if name.endswith(_PROGRAMS):
            found = re.findall(rb"RAY_\w+(?=\0)", wheel.read(name))
        elif name.endswith(".py") and "/tests/" not in name:
            found = re.findall(rb"""["'](RAY_\w+)(?:["']|(?<=_)\{)""", wheel.read(name))
        else:
            continue
        yield from (variable.decode() for variable in found)


def _options(wheel: zipfile.ZipFile) -> Iterator[str]:
    yield from ("log-color", "log-style", "verbose")  # From a decorator that all commands share.
    module = ast.parse(wheel.read("ray/scripts/scripts.py"))
    start = next(node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == "start")
    for decorator in start.decorator_list:
        for argument in getattr(decorator, "args", ()):
            yield from re.findall(r"--([-\w]+)", str(getattr(argument, "value", "")))


def _download(minor: int, folder: Path) -> Path | None:
    platforms = ("--platform=manylinux2014_x86_64", "--platform=manylinux_2_28_x86_64")
    python = f"--python-version={'3.10' if minor < 30 else '3.11'}"
    options = ("--quiet", "--no-deps", "--no-cache-dir", "--only-binary=:all:", python)
    command = [sys.executable, "-m", "pip", "download", *options, *platforms, f"ray==2.{minor}.*"]
    subprocess.run(command, cwd=folder, check=False)
    return next(folder.glob("*.whl"), None)


def main() -> None:
    newest = int(RAY_VERSION.split(".")[1])
    spans: dict[str, dict[str, list[int]]] = {"variables": {}, "options": {}}
    for minor in range(OLDEST_MINOR, newest + 1):
        with tempfile.TemporaryDirectory() as folder:
            if not (file := _download(minor, Path(folder))):
                continue  # Ray has skipped some numbers.
            with zipfile.ZipFile(file) as wheel:
                for kind, names in (("variables", _variables(wheel)), ("options", _options(wheel))):
                    for name in names:
                        spans[kind].setdefault(name, [minor, minor])[1] = minor
    text = json.dumps({"minors": [OLDEST_MINOR, newest], **spans}, sort_keys=True)
    OUTPUT.write_text(text.replace('], "', '],\n"') + "\n")


if __name__ == "__main__":
    main()
