"""A command that runs to its end on a cluster, once or on a schedule."""

import zoneinfo
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Unpack

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from rayform.spec import values as v
from rayform.spec.accept import Accepted
from rayform.spec.cluster import Cluster, WhenBusy
from rayform.spec.code import Code
from rayform.spec.model import Raw

if TYPE_CHECKING:
    from rayform.spec import keywords


def _cron(text: str) -> str:
    from cronsim import CronSim, CronSimError

    fix = "Write minute, hour, day, month and weekday (0 to 6), like '30 2 * * MON-FRI'."
    fields = text.upper().split()
    # cronsim accepts seconds, L, # and 7 for Sunday, but KubeRay's parser does not.
    if len(fields) != 5 or "L" in fields[2] or set(fields[4]) & set("L#7"):
        raise v.refuse(f"{v.describe(text)} is not a schedule.", fix)
    try:
        CronSim(text, datetime.fromtimestamp(0, UTC))
    except CronSimError as error:
        raise v.refuse(f"{v.describe(text)} is not a schedule: {error}.", fix) from None
    return text


def _zone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise v.refuse(f"There is no time zone {v.describe(name)}.", "Write it like Europe/Paris.") from None
    return name


Checkpoints = Annotated[
    v.Text,
    v.shaped(
        r"(/|[a-z0-9]+://)[^$\n]+",
        "a place for checkpoints",
        "Write an absolute path or s3://bucket/prefix, without `$`.",
    ),
]
HangTimeout = Annotated[v.Duration, Field(ge=5)]


def _kind(value: Any) -> str:
    return "[block]" if isinstance(value, dict | Cluster) else "[name]"


class Job(Code):
    """A Ray job: a command that runs to its end on a cluster, once or on a schedule."""

    entrypoint: v.Text
    """The command to run, for bash."""
    cluster: (
        Annotated[
            Annotated[v.ClusterName, Tag("[name]")] | Annotated[Cluster, Tag("[block]")], Discriminator(_kind)
        ]
        | None
    ) = None
    """The name of one of the stack's clusters, or a cluster block for a cluster that exists only while the
    job runs. It may be left out if the stack has exactly one cluster."""
    retries: Annotated[v.Count, Field(le=1000)] = 0
    """How many more times the job is tried after an error of its own. A lost machine uses none."""
    checkpoints: Checkpoints | None = None
    """A folder on a mount, or `s3://bucket/prefix`. Each run gets a folder in it that stays the same for all
    of its attempts, and goes on after it has lost a machine."""
    hang_timeout: HangTimeout | None = None
    """How long the job's log may be silent while none of its GPUs is busy. The stacks of its processes are
    then written to the log, and the attempt ends. By default it never does."""
    deadline: Annotated[v.Duration, Field(ge=1)] | None = None
    """How long the job may run, for all attempts together. By default there is no limit."""
    wait: bool = False
    """Whether `pulumi up` waits for the job to end, and fails if the job fails. Otherwise it waits only for
    the job to start."""
    schedule: Annotated[v.Text, AfterValidator(_cron)] | None = None
    """A cron schedule of five fields, such as `30 2 * * MON-FRI`. Without one the job runs once, and again
    whenever it changes."""
    time_zone: Annotated[v.Text, AfterValidator(_zone)] = "UTC"
    """The time zone of `schedule`, such as `Europe/Paris`."""
    queue: v.LabelValue | None = None
    """The name of a Kueue LocalQueue, which starts all of the job's cluster at once or none of it. The job
    must have a cluster of its own."""
    priority: Literal["low", "normal", "high"] = "normal"
    """In a team's stack, a higher priority leaves the queue sooner, and gives borrowed quota back later. The
    job must have a cluster of its own."""
    when_busy: WhenBusy = "refuse"
    """What an update does if it would end a run of this job, by changing the job or a cluster of its own: it
    fails before it changes anything (`refuse`), waits for the run (`wait`), or goes ahead (`restart`)."""
    overrides: Raw = {}
    """A strategic merge patch for the RayJob object. It may hold `metadata`, `spec`, or fields of `spec`
    directly."""
    accept: Accepted = {}

    if TYPE_CHECKING:

        def __init__(self, **keys: Unpack[keywords.Job]) -> None: ...

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.schedule and self.wait:
            raise v.refuse("A scheduled job has no end to wait for.", "Remove `wait` or `schedule`.")
        if self.schedule and self.queue:
            raise v.refuse("KubeRay does not pass a queue on to scheduled runs.", "Remove one of the two.")
        if (self.queue or self.priority != "normal") and not isinstance(self.cluster, Cluster):
            raise v.refuse("Kueue admits only a job with a cluster of its own.", "Give `cluster` as a block.")
        return self
