"""Machines on one switch, each in namespaces of its own. They share this machine's files."""

import contextlib
import os
import platform
import subprocess
from dataclasses import dataclass

import psutil

from tools import toolchain


@dataclass
class Machine:
    name: str
    address: str
    pid: int
    """The ID of the machine's first process. When that process ends, all others do."""

    @property
    def enter(self):
        """A prefix for a command, which runs it on this machine."""
        enter = f'exec nsenter --target={self.pid} --net --uts --pid --mount --wdns="$PWD" "$@"'
        return ["sh", "-c", enter, "sh"]

    def run(self, *command, **options):
        done = subprocess.run([*self.enter, *map(str, command)], capture_output=True, text=True, **options)
        assert not done.returncode, done.stderr
        return done.stdout

    def processes(self):
        return psutil.Process(self.pid).children(recursive=True)


@contextlib.contextmanager
def _machine(name, address):
    namespaces = ("--net", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child")
    command = ["unshare", *namespaces, "bash", "-c", f"hostname {name}; ip link set lo up; echo; cat; exit"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield Machine(name, address, psutil.Process(holder.pid).children()[0].pid)


def machines(stack, *names):
    """Starts a machine for each name. They stop when `stack` closes."""
    if platform.system() != "Linux" or os.geteuid() != 0:
        raise toolchain.Unavailable("it needs root on Linux")
    toolchain.need("ip", "unshare", "nsenter")
    switch = stack.enter_context(_machine("switch", ""))
    switch.run("sh", "-ec", "ip link add switch type bridge; ip link set switch up")
    made = [stack.enter_context(_machine(name, f"10.88.0.{n}")) for n, name in enumerate(names, 1)]
    for machine in made:
        # This cannot use `enter`, because process IDs are different inside a machine.
        pair = f"ip link add {machine.name} netns {switch.pid} type veth peer name eth0 netns {machine.pid}"
        subprocess.run(["unshare", "--net", *pair.split()], check=True)
        switch.run("ip", "link", "set", machine.name, "master", "switch", "up")
        machine.run("sh", "-ec", f"ip address add {machine.address}/24 dev eth0; ip link set eth0 up")
    return made
