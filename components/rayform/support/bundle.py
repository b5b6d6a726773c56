"""Packs the code that rayform runs on a cluster: the gate's payload, and the runner."""

import base64
import json
import shlex
import zlib
from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Any

# Imports every module of the payload from memory, which registers the checks. It then removes them from
# `sys.modules`, so that Ray pickles their functions by value: the workers could not import them.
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
modules = {name: importlib.import_module(name) for name in sources}
for name in sources: del sys.modules[name]
request = request or json.loads((sys.argv[3:] or ["{}"])[0])
modules["rayform_gate." + sys.argv[2]].main(request)
"""


# The cluster's Python, as a word for the shell.
PYTHON = '"$(command -v python || command -v python3)"'
_OF_REHEARSAL = ("__init__", "gpu_driver", "polling", "rehearsal", "s3")


@cache
def runner_files(with_payload: bool = True) -> dict[str, str]:
    """The files of a folder from which `python submit.py` starts the runner."""
    modules = (file for file in resources.files("rayform.runner").iterdir() if file.name.endswith(".py"))
    files = {file.name: file.read_text() for file in sorted(modules, key=lambda file: file.name)}
    del files["__init__.py"]
    return files | ({"payload": payload_command({})} if with_payload else {})


def payload_command(request: dict[str, Any]) -> str:
    """A shell command that holds the whole payload, so that nothing is uploaded or left on a disk.

    Without a request, the command takes that as one more argument.
    """
    return _command("main", request, lambda module: module != "rehearsal")


def rehearsal_command(request: dict[str, Any]) -> str:
    """The same with only the modules that need no Ray."""
    return _command("rehearsal", request, _OF_REHEARSAL.__contains__)


def _command(entry: str, request: dict[str, Any], is_needed: Callable[[str], bool]) -> str:
    files = {
        file.name[:-3]: file
        for file in resources.files("rayform.verify.payload").iterdir()
        if file.name.endswith(".py")
    }
    sources = {
        f"rayform_gate.{name}".removesuffix(".__init__"): file.read_text()
        for name, file in sorted(files.items())
        if is_needed(name)
    }
    packed = base64.b64encode(zlib.compress(json.dumps([sources, request]).encode(), 9)).decode()
    return python_command(_BOOTSTRAP, packed, entry)


def python_command(source: str, *arguments: str) -> str:
    return f"exec {PYTHON} -c {shlex.join((source, *arguments))}"
