"""The testbed's container images, made without Docker and stored as archives that containerd imports."""

from __future__ import annotations

import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path

from tools.toolchain import LOCK, cached, digest, kuberay_operator, need, run, uv

RAY_VERSION = next(line[5:] for line in LOCK.read_text().splitlines() if line.startswith("ray=="))
# Named like the default image, so that a clusters block without `image` runs on the testbed.
RAY_IMAGE = f"rayproject/ray:{RAY_VERSION}"
PAUSE_IMAGE = "testbed/pause:1"
OPERATOR_IMAGE = "testbed/kuberay-operator:1"


def _archive(folder: Path, images: dict[str, dict[str, object]]) -> None:
    """Turns `folder/root` into `folder/image.tar`: one layer under each of the configurations."""
    layer = folder / "layer.tar"
    run("tar", "-C", folder / "root", "--numeric-owner", "-cf", layer, ".")
    checksum = hashlib.sha256()
    with layer.open("rb") as stream:
        for block in iter(lambda: stream.read(1 << 20), b""):
            checksum.update(block)
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{checksum.hexdigest()}"]}
    documents: dict[str, object] = {
        f"{number}.json": {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs}
        for number, config in enumerate(images.values())
    }
    documents["manifest.json"] = [
        {"Config": f"{number}.json", "RepoTags": [name], "Layers": [layer.name]}
        for number, name in enumerate(images)
    ]
    with tarfile.open(folder / "image.tar", "w") as archive:
        archive.add(layer, layer.name)
        for name, document in documents.items():
            content = json.dumps(document).encode()
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    layer.unlink()
    shutil.rmtree(folder / "root")


def ray_image() -> Path:
    """Debian with Ray at the locked version, run as an ordinary user like the upstream image."""

    def build(folder: Path) -> None:
        need("mmdebstrap")
        root = folder / "root"
        folder.mkdir()
        include = "--include=wget,python3,python-is-python3,procps,libstdc++6"
        run("mmdebstrap", "--quiet", "--variant=essential", include, "bookworm", root)
        site = "usr/local/lib/python3.11/dist-packages"
        options = ("--quiet", "--python-version=3.11", "--link-mode=copy", "--constraints", str(LOCK))
        run(uv(), "pip", "install", *options, "--target", root / site, "ray[default,data]")
        run("chroot", root, "python3", "-m", "compileall", "-qq", "-j0", f"/{site}", "/usr/lib/python3.11")
        launcher = root / "usr/local/bin/ray"
        launcher.write_text("#!/usr/bin/python3\nfrom ray.scripts.scripts import main\nmain()\n")
        launcher.chmod(0o755)
        env = ["PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/tmp", "RAY_USAGE_STATS_ENABLED=0"]
        _archive(
            folder,
            {
                RAY_IMAGE: {"Env": env, "User": "1000", "WorkingDir": "/tmp"},
                PAUSE_IMAGE: {"Env": env, "Entrypoint": ["sleep", "infinity"]},
            },
        )

    return cached(f"ray-image-{digest(LOCK, Path(__file__))}", build) / "image.tar"


def operator_image() -> Path:
    binary = kuberay_operator()

    def build(folder: Path) -> None:
        (folder / "root").mkdir(parents=True)
        shutil.copy(binary / "manager", folder / "root")
        _archive(folder, {OPERATOR_IMAGE: {"User": "65532", "Entrypoint": ["/manager"]}})

    return cached(f"{binary.name}-image", build) / "image.tar"
