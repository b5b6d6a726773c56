"""Packs a folder of the user's code for a cluster."""

import io
import os
import zipfile
from pathlib import Path

from rayform.findings import RayformError

# What Ray accepts as a working directory.
MAX_FOLDER_BYTES = 100 * 2**20


def _require_no_loop(top: Path, folder: Path) -> None:
    above = (top / each for each in folder.relative_to(top).parents)
    if folder.is_symlink() and any(each.resolve().is_relative_to(folder.resolve()) for each in above):
        raise RayformError(f"{folder} is a link to a folder that holds it.")


def links_left_out(folder: Path) -> list[str]:
    """The links to folders, and to nothing, that the archive lacks. Those that lead out come first."""
    links = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (Path(parent, name) for name in (*folders, *names) if not name.startswith("."))
        links += [
            path.relative_to(folder).as_posix() for path in paths if path.is_symlink() and not path.is_file()
        ]
    return sorted(links, key=lambda link: (not leads_out(folder, link), link))


def leads_out(folder: Path, link: str) -> bool:
    return (folder / link).is_dir() and not (folder / link).resolve().is_relative_to(folder.resolve())


def zip_folder(folder: Path, follow_links: bool = False) -> bytes:
    """The same bytes for the same content. Names that start with a dot stay out: .venv, .git, .pulumi."""
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise RayformError(f"There is no folder {folder}.")
    buffer, size = io.BytesIO(), 0
    with zipfile.ZipFile(buffer, "w") as archive:
        # Ray would otherwise take a folder's only subfolder for the working directory.
        archive.writestr(zipfile.ZipInfo(".rayform"), b"")
        for parent, folders, names in os.walk(folder, followlinks=follow_links):
            _require_no_loop(folder, Path(parent))
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
            for file in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
                if not file.is_file():
                    continue
                size += file.stat().st_size
                if size > MAX_FOLDER_BYTES:
                    raise RayformError(f"{folder} holds more than 100 MiB.")
                entry = zipfile.ZipInfo(file.relative_to(folder).as_posix())
                # Checkouts differ in their umask, which must not count as a change.
                entry.external_attr = (0o100755 if file.stat().st_mode & 0o100 else 0o100644) << 16
                try:
                    archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)
                except OSError as error:
                    raise RayformError(f"{file} cannot be read: {error.strerror}.") from None
    return buffer.getvalue()
