"""The private folder of a local cluster or job, and what its nodes read there."""

import os
from pathlib import Path

from rayform.findings import RayformError
from rayform.folders import zip_folder
from rayform.plan.kubernetes.security import tls_env
from rayform.plan.serve import archive_name
from rayform.stackfile.project import project_root


def home_folder(home: str) -> Path:
    # Not TMPDIR, which on macOS is too long for the sockets that Ray puts here.
    return Path("/tmp") / f"rayform-{home}"


def own_folder(home: str) -> Path:
    """The folder, made if it is missing."""
    folder = home_folder(home)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise RayformError(f"{folder} belongs to another user. Have it removed.")
    return folder


def code_folder(home: str) -> Path:
    return home_folder(home) / "code"


def store_code(home: str, folders: list[str]) -> None:
    own_folder(home)
    code_folder(home).mkdir(exist_ok=True)
    for archive in (zip_folder(project_root() / folder) for folder in folders):
        (code_folder(home) / archive_name(archive)).write_bytes(archive)


def store_tls(home: str, certificate_and_key: list[str] | None) -> None:
    """Every node is at the same address, so the authority's own certificate serves them all."""
    if certificate_and_key:
        certificate, key = certificate_and_key
        for name, text in {"ca.crt": certificate, "tls.crt": certificate, "tls.key": key}.items():
            (own_folder(home) / name).write_text(text)


def tls_variables(home: str) -> dict[str, str]:
    return tls_env(str(home_folder(home)))
