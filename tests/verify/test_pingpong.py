"""`ping_pong` with libfabric's own fi_pingpong over TCP, and with the stand-in for what needs an EFA."""

import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rayform.verify.payload.pingpong import ping_pong
from tests.gpu_stand_ins import fi_pingpong
from tests.harness import free_port
from tools import toolchain

LOOPBACK = "127.0.0.1"
TIMEOUT = 60


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """The stand-in is on the PATH, and finds one EFA."""
    shutil.copyfile(fi_pingpong.__file__, tmp_path / "fi_pingpong")
    (tmp_path / "fi_pingpong").chmod(0o755)
    (tmp_path / "dev/infiniband").mkdir(parents=True)
    (tmp_path / "dev/infiniband/uverbs0").touch()
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("STAND_IN_ROOT", str(tmp_path))


@pytest.fixture
def libfabric(tool, monkeypatch):
    monkeypatch.setenv("PATH", str(tool(toolchain.libfabric)), prepend=os.pathsep)
    monkeypatch.setenv("FI_TCP_IFACE", "lo")


def both_sides(provider, port, check_data=False):
    """The futures of the client and the server. The client starts first, as it may in the gate."""
    with ThreadPoolExecutor() as pool:
        client = pool.submit(ping_pong, provider, LOOPBACK, port, check_data, TIMEOUT)
        time.sleep(0.5)
        return client, pool.submit(ping_pong, provider, None, port, check_data, TIMEOUT)


def test_large_messages_cross_an_efa_although_its_first_fabric_cannot_carry_them(stand_in, port):
    assert [side.result() for side in both_sides("efa", port)] == [12.5e9, 12.5e9]


def test_a_run_that_measures_nothing_says_so(tmp_path, monkeypatch, port):
    (tmp_path / "fi_pingpong").symlink_to(shutil.which("true"))
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(RuntimeError, match="fi_pingpong -p efa failed: it ended with status 0 and no output"):
        ping_pong("efa", None, port, False, TIMEOUT)


@pytest.mark.slow
@pytest.mark.parametrize("check_data", [True, False])
def test_libfabrics_own_program_takes_the_options_and_its_rate_is_read(
    libfabric, port, check_data, monkeypatch
):
    tables, run = [], subprocess.run

    def recording(*arguments, **options):
        done = run(*arguments, **options)
        if done.returncode == 0:
            tables.append(dict(zip(*map(str.split, done.stdout.splitlines()), strict=True)))
        return done

    monkeypatch.setattr(subprocess, "run", recording)

    rates = sorted(side.result() for side in both_sides("tcp", port, check_data))

    assert [table["bytes"] for table in tables] == ["1m", "1m"]
    # The time of one transfer is another column than the one that the gate reads.
    from_times = sorted(2**20 / float(table["usec/xfer"]) * 1e6 for table in tables)
    assert rates == pytest.approx(from_times, rel=0.01)


@pytest.mark.slow
def test_without_the_provider_the_error_is_libfabrics_own(libfabric, port, monkeypatch):
    monkeypatch.setenv("FI_PROVIDER", "tcp")  # This hides any EFA that the machine has.

    client, server = both_sides("efa", port)

    with pytest.raises(RuntimeError, match=r"-p efa failed: .*fi_getinfo.* ret=-61 \(No data available\)"):
        server.result()
    with pytest.raises(RuntimeError, match=r"-p efa failed: \S"):
        client.result()


@pytest.mark.slow
def test_libfabrics_client_gives_up_on_a_server_that_never_starts(libfabric, port):
    with pytest.raises(RuntimeError, match="failed to connect: Connection refused"):
        ping_pong("tcp", LOOPBACK, port, False, 1)
