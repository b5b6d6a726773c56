"""The testbed's container images, made without Docker and stored as archives that containerd imports."""

from __future__ import annotations

import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path

from tools.toolchain import LOCK, cached, digest, kuberay_operator, need, run, servers, uv

RAY_VERSION = next(line[5:] for line in LOCK.read_text().splitlines() if line.startswith("ray=="))
# Named like the default image, so that a clusters block without `image` runs on the testbed.
RAY_IMAGE = f"rayproject/ray:{RAY_VERSION}"
PAUSE_IMAGE = "testbed/pause:1"
# The same files as the Ray image, started as the upstream images of these servers are.
VALKEY_IMAGE = "testbed/valkey:1"
PROMETHEUS_IMAGE = "testbed/prometheus:1"
RCLONE_IMAGE = "testbed/rclone:1"
# No Grafana can be had. This serves the pod's files on its port.
GRAFANA_STAND_IN = "testbed/not-grafana:1"
OPERATOR_IMAGE = "testbed/kuberay-operator:1"


def archive(folder: Path, images: dict[str, dict[str, object]]) -> None:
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
    with tarfile.open(folder / "image.tar", "w") as tar:
        tar.add(layer, layer.name)
        for name, document in documents.items():
            content = json.dumps(document).encode()
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    layer.unlink()
    shutil.rmtree(folder / "root")


def ray_image() -> Path:
    """Debian with Ray at the locked version, run as an ordinary user like the upstream image."""

    def build(folder: Path) -> None:
        need("mmdebstrap")
        root = folder / "root"
        folder.mkdir()
        include = "--include=wget,python3,python-is-python3,procps,libstdc++6,openssl,redis-server"
        run("mmdebstrap", "--quiet", "--variant=essential", include, "bookworm", root)
        site = "usr/local/lib/python3.11/dist-packages"
        options = ("--quiet", "--python-version=3.11", "--link-mode=copy", "--constraints", str(LOCK))
        run(uv(), "pip", "install", *options, "--target", root / site, "ray[default,data,serve]")
        run("chroot", root, "python3", "-m", "compileall", "-qq", "-j0", f"/{site}", "/usr/lib/python3.11")
        launcher = root / "usr/local/bin/ray"
        launcher.write_text("#!/usr/bin/python3\nfrom ray.scripts.scripts import main\nmain()\n")
        launcher.chmod(0o755)
        for pattern in ("bin/valkey-[sc]*", "bin/prometheus", "bin/rclone", "lib/lib[sc][sr]*.so.3"):
            for file in servers().glob(pattern):
                copy = root / "opt" / file.relative_to(servers())
                copy.parent.mkdir(exist_ok=True)
                shutil.copy(file, copy)
        env = ["PATH=/usr/local/bin:/usr/bin:/bin:/opt/bin", "HOME=/tmp", "RAY_USAGE_STATS_ENABLED=0"]
        archive(
            folder,
            {
                RAY_IMAGE: {"Env": env, "User": "1000", "WorkingDir": "/tmp"},
                VALKEY_IMAGE: {"Env": env},
                PROMETHEUS_IMAGE: {"Env": env, "Entrypoint": ["prometheus"]},
                GRAFANA_STAND_IN: {"Env": env, "Entrypoint": ["python", "-m", "http.server", "3000"]},
                RCLONE_IMAGE: {"Env": env},
                PAUSE_IMAGE: {"Env": env, "Entrypoint": ["sleep", "infinity"]},
            },
        )

    return cached(f"ray-image-{digest(LOCK, Path(__file__), servers().name)}", build) / "image.tar"


def operator_image() -> Path:
    binary = kuberay_operator()

    def build(folder: Path) -> None:
        (folder / "root").mkdir(parents=True)
        shutil.copy(binary / "manager", folder / "root")
        archive(folder, {OPERATOR_IMAGE: {"User": "65532", "Entrypoint": ["/manager"]}})

    return cached(f"{binary.name}-image", build) / "image.tar"
