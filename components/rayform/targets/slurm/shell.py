"""A shell on a machine of an allocation, as a further step of its job."""

import re
import shlex
import sys
from collections.abc import Collection, Sequence

from rayform.targets.slurm.allocation import Allocation

# The step takes the variables of this job's raylet, and so those of the set-up lines and the token.
_AS_RAY = r"""
for pid in $(pgrep -u "$(id -u)" -x raylet); do
  file=/proc/$pid/environ
  if grep -qzx "RAY_NODE_TYPE_NAME=$1" $file && grep -qzE "^SLURM_JOB_ID=($2)$" $file; then
    while IFS= read -r -d '' pair; do export "$pair" 2> /dev/null; done < <(grep -zvE '^(SLURM_|TERM=)' $file)
    break
  fi
done
export RAY_ADDRESS=$3; shift 3; cd; exec "${@:-${SHELL:-bash}}"
"""


def open_shell(allocation: Allocation, names: Collection[str], command: Sequence[str]) -> int | None:
    if not ((found := allocation.look()) and (ready := allocation.ready(found.id))):
        return None
    login = allocation.login
    # The batch script starts one step for each group, in the order of the job's components.
    groups = re.findall(
        r"slurm_node\.py ([-\w]+) ", login.run(f"scontrol write batch_script {found.id} - | grep '; exec '")
    )
    rows = sorted(
        line.split() for line in login.run(f"squeue --all -h --jobs={found.id} --format='%A %N'").splitlines()
    )
    for index, (group, (job, listed)) in enumerate(zip(groups, rows, strict=False)):
        hosts = login.run(f"scontrol show hostnames {shlex.quote(listed)}").split()
        if named := [host for host in hosts if host in names] or hosts[: group in names]:
            has_terminal = sys.stdin.isatty() and sys.stdout.isatty()
            words = [
                "srun",
                f"--jobid={found.id}",
                "--overlap",
                "--quiet",
                "--mpi=none",
                "-N1",
                "-n1",
                "-w",
                named[0],
            ]
            words += [f"--het-group={index}"] * (len(groups) > 1) + ["--pty"] * has_terminal
            words += ["bash", "-c", _AS_RAY, "shell", group, f"{job}|{found.id}", ready[0].address, *command]
            return login.interact(f"exec {shlex.join(words)}", has_terminal)
    return None
