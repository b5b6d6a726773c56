"""An HPC site that Slurm runs."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from rayform.spec import values as v
from rayform.spec.model import Model
from rayform.spec.target import Machines

# These stand in #SBATCH lines, which have no quoting that every version of Slurm reads alike.
Word = Annotated[
    v.Text,
    v.shaped(
        r"[-\w.:,=+@/&|*\[\]()]+", "a value for sbatch", "Write it without spaces, quotes, '#', '$' or '\\'."
    ),
]
Option = Annotated[
    v.Text, v.shaped("[a-z][-a-z]+", "an option of sbatch", "Write its long name, with no dashes in front.")
]


class Request(Model):
    partition: Word | None = None
    account: Word | None = None
    qos: Word | None = None
    time_limit: Annotated[v.Duration, Field(ge=60)] | None = None
    """The cluster ends after it. By default the partition's."""
    setup: v.OneOrMore[v.Text] = ()
    """Lines for bash on each node, such as `module load`: the target's, then the pool's."""
    options: dict[Option, Word] = {}
    """Further options of sbatch. `true` gives a bare one."""


class SlurmPool(Request, Machines):
    """Nodes of one partition. What it leaves out is the target's."""

    gres: Word | None = None
    """As for `--gres`. An entry such as `gpu:a100` gets the group's count."""


class SlurmTarget(Request):
    """A Slurm site. Each cluster is one allocation."""

    runs_pods: ClassVar[bool] = False

    kind: Literal["slurm"]
    ssh: (
        Annotated[v.Text, v.shaped(r"\w[-\w.@:/]*", "a host for ssh", "Write it like me@login.example.org.")]
        | None
    ) = None
    """The login node. By default Slurm's commands run on this machine."""
    ssh_config: v.Text | None = None
    """A file for `ssh -F`, relative to the project."""
    directory: Annotated[
        v.Text, v.shaped(r"(~/|/)[^\n]*", "a folder of the site", "Start it with '/' or '~/'.")
    ] = "~/.rayform"
    """For scripts and logs, on storage that the login node and all others share."""
    interface: Word | None = None
    """Whose address the nodes use, such as `ib0`. By default the one that leads to the head."""
    queue_timeout: Annotated[v.Duration, Field(gt=0)] = 3600.0
    """How long `pulumi up` waits in the queue."""
    pools: dict[v.Name, SlurmPool] = {}
