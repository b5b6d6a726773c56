"""`python -m tools.unsalted FILE COMMAND...` runs Pulumi without leaving its salt in a stack's file.

A file without a salt holds no secret that needs one, and a salt in a shipped file would tie every clone to
one passphrase.
"""

from __future__ import annotations

import re
import signal
import subprocess
import sys
from pathlib import Path

import yaml


def _without_salt(text: bytes) -> bytes:
    return re.sub(rb"(?m)^encryptionsalt:.*\n?", b"", text)


def put_back(file: Path, before: bytes) -> None:
    """Older CLIs also sort the keys. That is undone too, unless someone has edited the file meanwhile."""
    now = file.read_bytes()
    if now == before or re.search(rb"\bsecure:", now):
        return
    now = _without_salt(now)
    file.write_bytes(before if yaml.safe_load(now) == yaml.safe_load(before) else now)


def main() -> int:
    file, command = Path(sys.argv[1]), sys.argv[2:]
    before = file.read_bytes() if file.exists() else None
    # Pulumi gets the terminal's Ctrl-C too, and needs time to stop cleanly.
    signal.signal(signal.SIGINT, lambda *_: None)
    status = subprocess.call(command)
    if before is not None and not re.search(rb"(?m)^(encryptionsalt|secretsprovider):", before):
        put_back(file, before)
    return status


if __name__ == "__main__":
    sys.exit(main())
