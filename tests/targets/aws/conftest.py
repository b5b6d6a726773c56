import contextlib
import subprocess

import pytest

from tests.harness import BIN, eventually, free_port, listens
from tests.targets.aws.deployed import SharedAccount, on_new_account


@pytest.fixture(scope="module")
def shared(tmp_path_factory, tool, new_project, values):
    """An account on the stand-in AWS for the stack in the module's own fixture `values`."""
    with contextlib.ExitStack() as exits:
        yield SharedAccount(
            exits, lambda: on_new_account(tmp_path_factory.mktemp("aws"), tool, new_project, values)
        )


@pytest.fixture(scope="module")
def moto(tmp_path_factory):
    """The URL of an AWS emulator on loopback."""
    port = free_port()
    with (tmp_path_factory.mktemp("moto") / "log").open("w") as log:
        command = [BIN / "moto_server", "-H", "127.0.0.1", "-p", str(port)]
        server = subprocess.Popen(
            command, env={"MOTO_IAM_LOAD_MANAGED_POLICIES": "true"}, stdout=log, stderr=log
        )
    try:
        eventually(lambda: listens(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()
