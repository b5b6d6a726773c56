"""A real Slurm: a login node with the controller and an SSH server, and nodes with a slurmd each."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.harness import BIN, eventually
from tests.testbed import lab
from tools import toolchain

CONFIG = """\
ClusterName=lab
SlurmctldHost=login({login.address})
AuthType=auth/none
CredType=cred/none
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool-%n
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/%n.pid
SlurmctldLogFile={home}/controller.log
SlurmdLogFile={home}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=bf_interval=1
CommunicationParameters=NoAddrCache
MailProg=/bin/true
KillWait=15
ReturnToService=2
GresTypes=gpu
NodeName=DEFAULT CPUs=4 RealMemory=16000 Gres=gpu:a100:2
NodeName=n1 NodeAddr={n1.address}
NodeName=n2 NodeAddr={n2.address}
NodeName=n3 NodeAddr={n3.address}
PartitionName=batch Nodes=n1,n2 Default=YES MaxTime=240
PartitionName=first Nodes=n1
PartitionName=second Nodes=n2
PartitionName=wide Nodes=n1,n2,n3
"""
SSHD = """\
HostKey {home}/key
AuthorizedKeysFile {home}/key.pub
StrictModes no
LogLevel ERROR
SetEnv SLURM_CONF={home}/slurm.conf HOME={home}/home
"""
SSH = """\
Host login
  ProxyCommand {sshd}
  IdentityFile {home}/key
  UserKnownHostsFile {home}/known_hosts
  StrictHostKeyChecking accept-new
"""


@dataclass
class Site:
    home: Path
    openssh: Path
    login: lab.Machine
    nodes: list
    """The two nodes of the default partition."""
    spare: lab.Machine
    """A third node, which is only in the partition `wide`."""

    @property
    def env(self):
        return {"SLURM_CONF": str(self.home / "slurm.conf")}

    @property
    def over_ssh(self):
        """The keys of a target that reaches the login node over SSH."""
        setup = f"export PATH={shlex.quote(str(BIN))}:$PATH"
        return {"kind": "slurm", "ssh": "login", "sshConfig": str(self.home / "ssh_config"), "setup": [setup]}

    def run(self, program, *arguments, **options):
        env = [f"{name}={value}" for name, value in self.env.items()]
        return self.login.run("env", *env, program, *arguments, **options)

    def queue(self, fields="%j"):
        return self.run("squeue", "--noheader", f"--format={fields}").splitlines()

    def raylets(self):
        """The number of raylets on each node."""
        return [sum(process.name() == "raylet" for process in node.processes()) for node in self.nodes]


def _write_files(site):
    home, (n1, n2), n3 = site.home, site.nodes, site.spare
    for folder in ("state", "home"):
        (home / folder).mkdir()
    (home / "slurm.conf").write_text(CONFIG.format(home=home, login=site.login, n1=n1, n2=n2, n3=n3))
    # Slurm takes any device for a GPU.
    for number, device in enumerate(("/dev/zero", "/dev/full")):
        (home / f"gpu{number}").symlink_to(device)
    (home / "gres.conf").write_text(f"Name=gpu Type=a100 File={home}/gpu[0-1] Flags=nvidia_gpu_env\n")
    (home / "home/.bash_profile").write_text("echo Welcome to the lab\n")
    subprocess.run([site.openssh / "ssh-keygen", "-qN", "", "-t", "ed25519", "-f", home / "key"], check=True)
    (home / "sshd_config").write_text(SSHD.format(home=home))
    sshd = shlex.join([*site.login.enter, f"{site.openssh}/sshd", "-ief", f"{home}/sshd_config"])
    (home / "ssh_config").write_text(SSH.format(home=home, sshd=sshd))
    # The server wants a user and an empty folder to drop its privileges to.
    (home / "passwd").write_text(f"root::0:0::{home}/home:/bin/bash\nsshd:x:999:999::/:/bin/false\n")
    (home / "hosts").write_text("".join(f"{m.address} {m.name}\n" for m in (site.login, n1, n2, n3)))
    for machine in (site.login, n1, n2, n3):
        machine.run("mount", "--bind", home / "passwd", "/etc/passwd")
        machine.run("mount", "--bind", home / "hosts", "/etc/hosts")
    site.login.run("sh", "-ec", "mount -t tmpfs -o mode=755 tmpfs /var; mkdir /var/empty")


def start(stack, home):
    """Starts a Slurm cluster, which stops when `stack` closes."""
    toolchain.need(
        "slurmctld", "slurmd", "sbatch"
    )  # These are Debian's, because conda-forge's slurmd cannot load its plugins.
    login, *nodes, spare = lab.machines(stack, "login", "n1", "n2", "n3")
    site = Site(home, toolchain.openssh(), login, nodes, spare)
    _write_files(site)
    site.run("slurmctld")
    for node in (*nodes, spare):
        node.run("env", f"SLURM_CONF={home}/slurm.conf", "slurmd", "-N", node.name)
    eventually(lambda: set(site.run("sinfo", "--noheader", "--format=%T").split()) == {"idle"})
    return site
