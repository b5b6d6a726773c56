"""Packs a folder of the user's code for a cluster."""

import io
import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from rayform.findings import RayformError

# What Ray accepts as a working directory.
MAX_FOLDER_BYTES = 100 * 2**20
# A stack file or one of its bases. Editing it must not count as a change to the code beside it.
_STACK_KEY = re.compile(rb"^\s+[\"']?rayform:\w+[\"']?:", re.MULTILINE)
_Rules = list[tuple[Path, GitIgnoreSpec]]


def _require_no_loop(top: Path, folder: Path) -> None:
    above = (top / each for each in folder.relative_to(top).parents)
    if folder.is_symlink() and any(each.resolve().is_relative_to(folder.resolve()) for each in above):
        raise RayformError(f"{folder} is a link to a folder that holds it.")


def _patterns(folder: Path) -> GitIgnoreSpec:
    files = (folder / name for name in (".gitignore", ".rayignore"))
    texts = (file.read_text("utf-8-sig", "surrogateescape") for file in files if file.is_file())
    try:
        return GitIgnoreSpec.from_lines(line for text in texts for line in text.splitlines())
    except (ValueError, OSError) as error:
        raise RayformError(f"The .gitignore or .rayignore in {folder} cannot be read: {error}") from None


def _relative_name(path: Path, base: Path, errors: str = "strict") -> str:
    """Patterns and archives have names in UTF-8, whatever the locale makes of them."""
    return os.fsencode(path.relative_to(base).as_posix()).decode(errors=errors)


def _is_ignored(path: Path, is_folder: bool, rules: _Rules) -> bool:
    """As in git, the nearest file that has a matching pattern decides."""
    for base, patterns in reversed(rules):
        name = _relative_name(path, base, errors="surrogateescape")
        if (found := patterns.check_file(name + "/" * is_folder).include) is not None:
            return found
    return False


def _rules_above(folder: Path) -> _Rules:
    """Those of the checkout that the folder is in. They do not count if they ignore the folder itself."""
    above = list(folder.parents)
    top = next((index for index, each in enumerate((folder, *above)) if (each / ".git").exists()), 0)
    rules = [(each, patterns) for each in reversed(above[:top]) if (patterns := _patterns(each))]
    return [] if _is_ignored(folder, True, rules) else rules


def _walk(folder: Path, follow_links: bool = False) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Like `os.walk`, in order, and without dot files and ignored ones."""
    top = Path(os.path.abspath(folder))  # noqa: PTH100 (it must not follow links)
    rules_of = {top.parent: _rules_above(top)}
    for name, folders, files in os.walk(top, followlinks=follow_links):
        _require_no_loop(top, parent := Path(name))
        own = _patterns(parent)
        rules = rules_of[parent] = rules_of[parent.parent] + ([(parent, own)] if own else [])
        folders[:], files = (
            sorted(
                n
                for n in names
                if not n.startswith(hidden) and not _is_ignored(parent / n, are_folders, rules)
            )
            for names, are_folders, hidden in ((folders, True, (".", "__pycache__")), (files, False, (".",)))
        )
        yield folder / parent.relative_to(top), folders, files


def links_left_out(folder: Path) -> list[str]:
    """The links to folders, and to nothing, that the archive lacks. Those that lead out come first."""
    paths = (parent / name for parent, folders, files in _walk(folder) for name in (*folders, *files))
    links = (
        path.relative_to(folder).as_posix() for path in paths if path.is_symlink() and not path.is_file()
    )
    return sorted(links, key=lambda link: (not leads_out(folder, link), link))


def leads_out(folder: Path, link: str) -> bool:
    return (folder / link).is_dir() and not (folder / link).resolve().is_relative_to(folder.resolve())


def _name_in_archive(file: Path, folder: Path) -> str:
    try:
        return _relative_name(file, folder)
    except UnicodeDecodeError:
        raise RayformError(f"The name of {str(file)!a} is not UTF-8. Rename it, or ignore it.") from None


def zip_folder(folder: Path, follow_links: bool = False) -> bytes:
    """The same bytes for the same content. Names that start with a dot stay out: .venv, .git, .pulumi."""
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise RayformError(f"There is no folder {folder}.")
    buffer, size = io.BytesIO(), 0
    with zipfile.ZipFile(buffer, "w") as archive:
        # Ray would otherwise take a folder's only subfolder for the working directory.
        archive.writestr(zipfile.ZipInfo(".rayform"), b"")
        for parent, _, names in _walk(folder, follow_links):
            for file in (parent / name for name in names):
                if not file.is_file():
                    continue
                size += file.stat().st_size
                if size > MAX_FOLDER_BYTES:
                    raise RayformError(
                        f"{folder} holds more than 100 MiB. List what the job does not need in .gitignore."
                    )
                entry = zipfile.ZipInfo(_name_in_archive(file, folder))
                # Checkouts differ in their umask, which must not count as a change.
                entry.external_attr = (0o100755 if file.stat().st_mode & 0o100 else 0o100644) << 16
                try:
                    content = file.read_bytes()
                except OSError as error:
                    raise RayformError(f"{file} cannot be read: {error.strerror}.") from None
                if not (file.suffix in (".yaml", ".yml") and _STACK_KEY.search(content)):
                    archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
