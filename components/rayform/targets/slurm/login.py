"""Runs commands where Slurm's own are installed: on this machine, or on a login node over SSH."""

import base64
import os
import shlex
import socket
import subprocess
import sys
import threading
from pathlib import Path

from pydantic import BaseModel

from rayform.findings import RayformError, printable
from rayform.stackfile.project import project_root
from rayform.support.commands import run_in_foreground
from rayform.support.masking import log_tail

# Marks the start of a script's output, because a login shell may print a greeting first.
_BEGIN = "rayform-begin"
# An allocation inherits this environment, and Slurm's commands take options from it.
_PREAMBLE = f"""\
unset "${{!PULUMI_@}}" "${{!RAY_@}}" "${{!SBATCH_@}}" "${{!SQUEUE_@}}" "${{!SCANCEL_@}}"
set -e; echo; echo {_BEGIN}
"""
SECONDS = 120
# By exit status: the shell did not find a command, or ssh itself failed.
_HINTS = {127: "Name a login node in the target's `ssh`.", 255: "`ssh` must work without a prompt."}


class Login(BaseModel, defer_build=True):
    ssh: str | None = None
    ssh_config: str | None = None

    def _ssh(self, *options: str) -> list[str]:
        config = ["-F", str(project_root() / Path(self.ssh_config).expanduser())] if self.ssh_config else []
        unattended = ("-o", "BatchMode=yes", "-o", "ConnectTimeout=20")
        return ["ssh", *config, *unattended, *options, "--", str(self.ssh)]

    def run(self, script: str, content: bytes = b"") -> str:
        return self.fetch(script, content).decode(errors="replace")

    def interact(self, script: str, has_terminal: bool) -> int:
        """Runs a bash script with this process's input and output, and returns its status."""
        if not self.ssh:
            return run_in_foreground(["bash", "-c", script])
        # A login shell's greeting goes to the errors, and not among the command's output.
        packed = base64.b64encode(f"exec >&3 3>&-; {script}".encode()).decode()
        inner = f'eval "$(echo {packed} | base64 -d)"'
        line = shlex.join(["bash", "-c", 'exec bash -lc "$0" 3>&1 >&2', inner])
        return run_in_foreground([*self._ssh("-t" if has_terminal else "-T"), line])

    def fetch(self, script: str, content: bytes = b"") -> bytes:
        """Runs a bash script and returns its output. Secrets belong in `content`, its standard input."""
        command, env = ["bash", "-c", _PREAMBLE + script], dict(os.environ)
        if self.ssh:
            # The user's shell reads this first, and may be a csh, in which quotes hold no newline.
            line = shlex.join(["bash", "-lc", 'IFS= read -r -d "" script; eval "$script"'])
            command, content = [*self._ssh("-T"), line], f"{_PREAMBLE}{script}\0".encode() + content
        else:
            env["PATH"] = os.pathsep.join((str(Path(sys.executable).parent), env.get("PATH", os.defpath)))
        where = self.ssh or "this machine"
        try:
            done = subprocess.run(
                command, input=content, env=env, capture_output=True, timeout=SECONDS, check=False
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            reason = f"{command[0]}: {error.strerror}" if isinstance(error, OSError) else "it took too long"
            raise RayformError(f"A command failed on {where}: {reason}.") from None
        if done.returncode:
            stderr = log_tail(done.stderr.decode(errors="replace"), lines=6, width=1000)
            raise RayformError(printable(f"On {where}: {stderr}\n{_HINTS.get(done.returncode, '')}".strip()))
        return done.stdout.partition(f"\n{_BEGIN}\n".encode())[2]

    def store(self, file: str, content: bytes) -> None:
        """Writes a file that only its owner can read."""
        folder = shlex.quote(file.rpartition("/")[0])
        self.run(f"umask 077; mkdir -p {folder}; cat > {shlex.quote(file)}", content)

    def dial(self, host: str, port: int) -> socket.socket:
        if not self.ssh:
            return socket.create_connection((host, port))
        ours, theirs = socket.socketpair()
        with theirs:
            end = theirs.fileno()
            ssh = subprocess.Popen(
                self._ssh("-W", f"{host}:{port}"), stdin=end, stdout=end, stderr=subprocess.DEVNULL
            )
        threading.Thread(target=ssh.wait, daemon=True).start()
        return ours
