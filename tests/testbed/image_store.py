"""containerd's store with the testbed's images, unpacked once. Each node then gets a cheap copy of it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tools import toolchain

_SNAPSHOTS = "io.containerd.snapshotter.v1.overlayfs/snapshots"
_CONFIG = 'version = 2\ndisabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.grpc.v1.cri"]'


def unpacked(archives):
    """The store in the cache folder. An archive may build on the layers of an earlier one."""

    def build(store):
        with tempfile.TemporaryDirectory() as folder:
            (config := Path(folder, "config.toml")).write_text(_CONFIG)
            address = f"--address={folder}/socket"
            options = (address, f"--config={config}", f"--root={store}", f"--state={folder}/state")
            with subprocess.Popen(
                ["unshare", "--mount", "containerd", "--log-level=fatal", *options]
            ) as runtime:
                try:
                    for archive in archives:  # ctr waits for the socket to appear.
                        toolchain.run(
                            "ctr",
                            address,
                            "--connect-timeout=60s",
                            "-n",
                            "k8s.io",
                            "images",
                            "import",
                            archive,
                        )
                finally:
                    runtime.terminate()

    version = subprocess.check_output(["containerd", "--version"], text=True)
    return toolchain.cached(f"image-store-{toolchain.digest(version, *map(str, archives))}", build)


def copy(store, own):
    """Copies containerd's databases, and links to the files, which it never changes."""

    def link_or_copy(source, target):
        can_link = not source.endswith(".db") and Path(source).stat().st_dev == own.stat().st_dev
        (os.link if can_link else shutil.copy)(source, target)

    shutil.copytree(store, own, ignore=shutil.ignore_patterns("snapshots"), copy_function=link_or_copy)
    (own / _SNAPSHOTS).mkdir()
    for snapshot in (store / _SNAPSHOTS).iterdir():
        (own / _SNAPSHOTS / snapshot.name).symlink_to(snapshot)
