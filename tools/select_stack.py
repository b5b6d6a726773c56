"""`python -m tools.select_stack STACK` selects a stack, and creates it if it is missing.

Only a stack on `local` is created with the empty passphrase of tools/env. rayform would refuse to deploy any
other, and Pulumi would then refuse the passphrase that the user sets in answer.
"""

from __future__ import annotations

import os
import subprocess
import sys

from rayform import stackfile
from rayform.findings import RayformError
from rayform.nested import dig


def _is_local(stack: str) -> bool:
    try:
        return bool(dig(stackfile.load(stack).values, "target", "kind") == "local")
    except RayformError as error:  # A stack that exists can still be destroyed.
        print(error, file=sys.stderr)
        return False


def main() -> int:
    stack, env = sys.argv[1], dict(os.environ)
    if env.get("PULUMI_CONFIG_PASSPHRASE") == "" and not _is_local(stack):
        del env["PULUMI_CONFIG_PASSPHRASE"]
    return subprocess.call(["pulumi", "stack", "select", "--create", "--non-interactive", stack], env=env)


if __name__ == "__main__":
    sys.exit(main())
