"""Finds a stack's files and gathers its `rayform:` keys from them."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path as FilePath
from typing import Any

from rayform.findings import Finding, Path, RayformError, suggest
from rayform.stackfile.document import Document, read

NAMESPACE = "rayform"
_SUFFIXES = (".yaml", ".yml")


class NoSuchStack(RayformError):
    pass


@dataclass(frozen=True)
class StackSource:
    """A stack's configuration as its files give it."""

    root: FilePath
    """The project's folder, which relative paths start from."""
    stack: str
    file: FilePath | None
    values: dict[str, Any]
    origins: dict[str, tuple[Document, Path]]
    """Where each top-level key was written."""
    document: Document

    def locate(self, finding: Finding) -> Finding:
        """Adds to `finding` the file and line of its key, or of the nearest key above it."""
        document, prefix = self.origins.get(str(finding.path[0]), (self.document, ("config",)))
        line = document.line_of((*prefix, *finding.path[1:])) or (1 if self.file else 0)
        return dataclasses.replace(finding, file=document.name, line=line)


def project_file(start: FilePath) -> FilePath | None:
    files = (folder / f"Pulumi{suffix}" for folder in (start, *start.parents) for suffix in _SUFFIXES)
    return next((file for file in files if file.is_file()), None)


def project_root() -> FilePath:
    """The folder of the Pulumi.yaml that the working directory belongs to."""
    file = project_file(FilePath.cwd())
    return file.parent if file else FilePath.cwd()


def from_values(values: dict[str, Any]) -> StackSource:
    """A stack that no file describes."""
    return StackSource(project_root(), "", None, values, {}, Document(""))


def load(stack: str, shown_from: FilePath | None = None) -> StackSource:
    """Reads the stack of this name, or the stack file at this path."""
    here = FilePath.cwd()
    is_path = stack.endswith(_SUFFIXES) or FilePath(stack).is_file()
    file = FilePath(stack).absolute()
    if is_path and not file.exists():
        raise NoSuchStack(f"There is no file {stack}.")

    def open_(path: FilePath) -> Document:
        inside = path.is_relative_to(shown_from or here)
        return read(path, os.path.relpath(path, shown_from or here) if inside else str(path))

    found = project_file(file.parent if is_path else here)
    root = found.parent if found else file.parent if is_path else here
    project = open_(found) if found else Document("")
    settings = _map(project, ())
    if not is_path:
        file = _find(root / str(settings.get("stackConfigDir") or "."), stack.rsplit("/", 1)[-1])
    document = open_(file)

    values, origins = {}, {}
    for source in (project, document):
        for key, value in _map(source, ("config",)).items():
            namespace, _, name = key.rpartition(":")
            if (namespace or settings.get("name", NAMESPACE)) != NAMESPACE:
                continue
            path: Path = ("config", key)
            if source is project and isinstance(value, dict):
                # In Pulumi.yaml a key's value stands under `value` or `default`.
                if not (holder := next((word for word in ("value", "default") if word in value), None)):
                    if "type" in value:
                        continue
                    fix = "In Pulumi.yaml, put the block under a `value:` key."
                    raise project.refuse(project.lines[path], f"Pulumi does not read `{key}` like this.", fix)
                value, path = value[holder], (*path, holder)
            values[name], origins[name] = value, (source, path)
    name = file.stem.removeprefix("Pulumi.") if is_path else stack
    return StackSource(root, name, file, values, origins, document)


def _map(document: Document, path: Path) -> dict[str, Any]:
    node = document.values
    for key in (*path, None):
        if node is not None and not isinstance(node, dict):
            fix = "A stack file starts with `config:`, and has its `rayform:` keys indented below that."
            raise document.refuse(document.lines.get(path, 1), "Expected a map of keys.", fix)
        node = (node or {}) if key is None else (node or {}).get(key)
    return dict(node)


def _stacks_in(folder: FilePath) -> dict[str, FilePath]:
    files = (file for suffix in _SUFFIXES for file in sorted(folder.glob(f"Pulumi.*{suffix}")))
    return {file.stem.removeprefix("Pulumi."): file for file in files}


def stack_files() -> dict[str, FilePath]:
    """Returns the stack files of the project that the working directory belongs to, by stack."""
    if not (found := project_file(FilePath.cwd())):
        raise NoSuchStack("There is no Pulumi.yaml here. Run this in a Pulumi project.")
    return _stacks_in(found.parent / str(_map(read(found, found.name), ()).get("stackConfigDir") or "."))


def _find(folder: FilePath, name: str) -> FilePath:
    files = _stacks_in(folder)
    if name not in files:
        hint = suggest(name, files) if files else "Run this in a Pulumi project, or give a stack file's path."
        raise NoSuchStack(f"There is no stack {name!r} in {folder}. {hint}")
    return files[name]
