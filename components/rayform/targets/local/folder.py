"""The private folder of a local cluster or job, and the files that its nodes read there."""

import os
from pathlib import Path

from rayform.findings import RayformError
from rayform.plan.kubernetes.security import tls_env


def cluster_folder(cluster_id: str) -> Path:
    # TMPDIR is not used, because on macOS its path is too long for the sockets that Ray puts here.
    return Path("/tmp") / f"rayform-{cluster_id}"


def ensure_folder(cluster_id: str) -> Path:
    """Returns the cluster's folder, and makes it if it is missing."""
    folder = cluster_folder(cluster_id)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise RayformError(f"{folder} belongs to another user. Have it removed.")
    return folder


def code_folder(cluster_id: str) -> Path:
    return cluster_folder(cluster_id) / "code"


def store_code(cluster_id: str, files: dict[str, bytes]) -> None:
    ensure_folder(cluster_id)
    code_folder(cluster_id).mkdir(exist_ok=True)
    for name, content in files.items():
        (code_folder(cluster_id) / name).write_bytes(content)


def store_tls(cluster_id: str, certificate_and_key: list[str] | None) -> None:
    """Every node is at the same address, so the authority's own certificate serves them all."""
    if certificate_and_key:
        certificate, key = certificate_and_key
        for name, text in {"ca.crt": certificate, "tls.crt": certificate, "tls.key": key}.items():
            (ensure_folder(cluster_id) / name).write_text(text)


def tls_variables(cluster_id: str) -> dict[str, str]:
    return tls_env(str(cluster_folder(cluster_id)))
