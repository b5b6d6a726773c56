"""What git knows of a change."""

import contextlib
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from rayform import stackfile
from rayform.findings import RayformError
from rayform.stackfile import StackSource
from rayform.stackfile.project import project_file, project_root, stack_files

_NAME_FILES = ("workingDir", "catalog", "chart")


def _git(*arguments: str) -> bytes:
    try:
        return subprocess.run(["git", *arguments], cwd=project_root(), capture_output=True, check=True).stdout
    except subprocess.CalledProcessError as error:
        raise RayformError(f"git {arguments[0]}: {error.stderr.decode(errors='replace').strip()}") from None
    except OSError as error:
        raise RayformError(f"git cannot be run: {error.strerror}.") from None


def fork_point(base: str) -> str:
    try:
        return _git("merge-base", "--end-of-options", base, "HEAD").decode().strip()
    except RayformError as error:
        raise RayformError(f"{error}\nThe base {base} must be fetched, with its history.") from None


def _named(value: object, root: Path) -> set[Path]:
    """The files and folders that a stack's values name."""
    if not isinstance(value, dict):
        return set()
    own = {(root / value[key]).resolve() for key in _NAME_FILES if isinstance(value.get(key), str)}
    return own.union(*(_named(item, root) for item in value.values()))


def touched_stacks(commit: str) -> list[str]:
    """Returns the stacks that name a changed file. Any other changed file, except a page, touches all."""
    root, files = project_root().resolve(), stack_files()
    listed = _git("diff", "--name-only", "--no-renames", "--relative", "-z", commit).decode(errors="replace")
    owned = {name: {file.resolve()} for name, file in files.items()}
    for name in files:
        with contextlib.suppress(RayformError):  # `rayform check` will say what is wrong with it.
            owned[name] |= _named(stackfile.load(name).values, root)
    touched: set[str] = set()
    for file in (root / name for name in listed.split("\0") if name):
        owners = {name for name, places in owned.items() if any(map(file.is_relative_to, places))}
        is_inert = file.suffix == ".md" or file.match("Pulumi.*.y*ml")
        # A stack whose folder is the whole project owns every file, the program too.
        is_shared = not is_inert and all(root in owned[name] for name in owners)
        touched |= files.keys() if is_shared else owners
    return sorted(touched)


def source_at(commit: str, source: StackSource) -> StackSource | None:
    """The stack's values at that commit, or None if it had none that can be read."""
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(RayformError, ValueError):
        for file in filter(None, (project_file(source.root), source.file)):
            copy = Path(folder, relative := file.relative_to(source.root))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(_git("show", f"{commit}:./{relative.as_posix()}"))
        return replace(source, values=stackfile.load(str(copy)).values)
    return None
