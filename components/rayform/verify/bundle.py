"""Packs what the gate sends to a cluster: its own payload, and a pipeline's folder."""

import base64
import io
import json
import os
import shlex
import zipfile
import zlib
from importlib import resources
from pathlib import Path
from typing import Any

from rayform.findings import RayformError

# What Ray accepts as a working directory.
MAX_FOLDER_BYTES = 100 * 2**20

# Imports the payload from memory, then forgets its modules: what cannot be imported is pickled by value.
_BOOTSTRAP = """
import base64, importlib, importlib.util, json, sys, zlib
sources, request = json.loads(zlib.decompress(base64.b64decode(sys.argv[1])))
class Loader:
    def find_spec(self, name, *_):
        if name in sources:
            return importlib.util.spec_from_loader(name, self, is_package="." not in name)
    def create_module(self, spec): pass
    def exec_module(self, module):
        exec(compile(sources[module.__name__], module.__name__, "exec"), vars(module))
sys.meta_path.insert(0, Loader())
main = importlib.import_module("rayform_gate.main").main
modules = [sys.modules.pop(name, None) for name in sources]
main(request)
"""


def payload_command(request: dict[str, Any]) -> str:
    """A shell command that holds the whole payload, so that nothing is uploaded or left on a disk."""
    files = (
        file for file in resources.files("rayform.verify.payload").iterdir() if file.name.endswith(".py")
    )
    sources = {f"rayform_gate.{file.name[:-3]}".removesuffix(".__init__"): file.read_text() for file in files}
    packed = base64.b64encode(zlib.compress(json.dumps([sources, request]).encode(), 9)).decode()
    return f'exec "$(command -v python || command -v python3)" -c {shlex.quote(_BOOTSTRAP)} {packed}'


def zip_folder(folder: Path) -> bytes:
    """The same bytes for the same content. Names that start with a dot stay out: .venv, .git, .pulumi."""
    if not folder.is_dir():
        raise RayformError(f"There is no folder {folder}.")
    buffer, size = io.BytesIO(), 0
    with zipfile.ZipFile(buffer, "w") as archive:
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
            for file in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
                if not file.is_file():
                    continue
                size += file.stat().st_size
                if size > MAX_FOLDER_BYTES:
                    raise RayformError(f"{folder} holds more than 100 MiB. Put large files on a mount.")
                entry = zipfile.ZipInfo(file.relative_to(folder).as_posix())
                entry.external_attr = file.stat().st_mode << 16
                archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
