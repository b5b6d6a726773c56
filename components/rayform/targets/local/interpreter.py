"""The Python that a local cluster runs on."""

import functools
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from packaging.version import Version

from rayform.catalog import versions
from rayform.findings import RayformError
from rayform.plan import ClusterPlan


def interpreter(cluster: ClusterPlan, root: Path) -> tuple[str, str]:
    """Returns the interpreter's path and the version of its Ray."""
    if not (given := cluster.spec.python):
        try:
            # One interpreter has several names, and a change of name must not restart the node.
            return str(Path(sys.executable).with_name("python3")), metadata.version("ray")
        except metadata.PackageNotFoundError:
            raise RayformError("The local target runs the Ray beside it. Install rayform[local].") from None
    subject = f"The `python` of cluster {cluster.name}, {given},"
    if not (python := shutil.which(root / os.path.expanduser(given) if "/" in given else given)):  # noqa: PTH111
        raise RayformError(f"{subject} is not a program. Give its path from the folder of Pulumi.yaml.")
    if not (version := _ray_of(str(python))):
        raise RayformError(f"{subject} has no Ray. Install `ray[default]` there.")
    if cluster.auth and Version(version) < versions.RAY_WITH_TOKEN_AUTH:
        raise RayformError(f"{subject} has Ray {version}, which has no tokens. Set `rayVersion: {version}`.")
    return str(python), version


@functools.cache
def _ray_of(python: str) -> str:
    ask = "from importlib.metadata import version; print(version('ray'))"
    done = subprocess.run([python, "-c", ask], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return "" if done.returncode else done.stdout.decode(errors="replace").strip()
