"""Connects a project to where its stack deploys, through links, so that no stack file names a path."""

import contextlib
import sys
import tempfile
from pathlib import Path

from tools import toolchain


def on_testbed(project, testbed):
    (project.folder / "kubeconfig").symlink_to(testbed.target["kubeconfig"])
    (project.folder / "chart").symlink_to(testbed.target["operator"]["chart"])


def with_kueue(project):
    (project.folder / "kueue").symlink_to(toolchain.kueue_chart())


@contextlib.contextmanager
def volume(testbed):
    """Yields the folder of a volume for the claim of the stack on Kubernetes. It binds only once."""
    with tempfile.TemporaryDirectory(prefix="volume-") as folder:
        Path(folder).chmod(0o777)
        spec = {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteMany"],
            "storageClassName": "released",
            "hostPath": {"path": folder},
        }
        name = Path(folder).name.replace("_", "0")
        testbed.apply(
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}
        )
        try:
            yield Path(folder)
        finally:
            testbed.kubectl("delete", "pv", name, "--wait=false")


def on_slurm(project, site):
    (project.folder / "ssh_config").symlink_to(site.home / "ssh_config")
    if not (venv := site.home / "home/venv").exists():
        venv.symlink_to(sys.prefix)
