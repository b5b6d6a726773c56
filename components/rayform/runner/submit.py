"""Starts the runner from a folder that holds its modules, whatever that folder is called."""

import importlib
import sys
import types
from pathlib import Path

if __name__ == "__main__":
    # The folder's own modules must not hide those of the same name that Ray imports.
    del sys.path[0]
    package = types.ModuleType("rayform_runner")
    package.__path__ = [str(Path(sys.argv[0]).absolute().parent)]
    sys.modules[package.__name__] = package
    importlib.import_module("rayform_runner.main").main(*sys.argv[1:])
