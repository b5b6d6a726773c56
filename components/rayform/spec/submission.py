"""The jobs that `rayform submit` runs. They are not part of any stack file."""

from typing import Annotated

from pydantic import Field

from rayform.spec import values as v
from rayform.spec.code import Code
from rayform.spec.group import ResourceName
from rayform.spec.job import Checkpoints, HangTimeout
from rayform.spec.model import Model


class Submission(Code):
    """One job for `rayform submit`, with the resources that it needs."""

    entrypoint: v.Text
    """The command to run, for bash."""
    nodes: Annotated[v.Count, Field(ge=1)] = 1
    """How many nodes the job needs, each with the resources below."""
    cpus: v.NonNegative = 1
    """The CPUs that the job needs on each node."""
    gpus: v.NonNegative = 0
    """The GPUs that the job needs on each node."""
    memory: v.Bytes | None = None
    """The memory that the job needs on each node."""
    resources: dict[ResourceName, v.Amount] = {}
    """Custom Ray resources that the job needs on each node, as amounts by name."""
    reserve: bool = False
    """Whether the command itself runs on such a node and holds those resources. Otherwise it runs on the
    head, and its tasks use them."""
    retries: Annotated[v.Count, Field(le=1000)] = 0
    """How many more times the job is tried after an error of its own."""
    checkpoints: Checkpoints | None = None
    """Where the run keeps its checkpoints, as for a job of a stack."""
    hang_timeout: HangTimeout | None = None
    """How long the job may show no sign of life, as for a job of a stack."""
    deadline: Annotated[v.Duration, Field(ge=1)] | None = None
    """How long the job may run, for all attempts together."""
    data: dict[v.Name, v.Bytes] = {}
    """The datasets that the job reads, with the size of each, by name."""

    @property
    def bundle(self) -> dict[str, float]:
        amounts = {"CPU": self.cpus, "GPU": self.gpus, "memory": self.memory, **self.resources}
        return {name: amount for name, amount in amounts.items() if amount}


class Batch(Model):
    """A file of jobs for `rayform submit --batch`."""

    jobs: Annotated[dict[v.Name, Submission], Field(min_length=1)]
    """The jobs, by name, in the order in which they are placed."""
