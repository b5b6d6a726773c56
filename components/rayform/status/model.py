"""The result of `rayform status`. Scripts read its JSON, so a field is never removed."""

from pydantic import BaseModel

from rayform.targets.common.runs import Run


class GroupStatus(BaseModel, defer_build=True):
    name: str
    min: int
    max: int
    alive: int | None = None
    """The nodes that Ray lists as alive, or None if Ray could not be asked."""


class Usage(BaseModel, defer_build=True):
    used: float
    total: float


class ApplicationStatus(BaseModel, defer_build=True):
    name: str
    status: str
    replicas: int
    message: str = ""


class ClusterStatus(BaseModel, defer_build=True):
    name: str
    is_service: bool = False
    suspended: bool = False
    suspended_at: float | None = None
    """When it suspended itself, in seconds since 1970, like `idle_since`."""
    idle_since: float | None = None
    idle_cost: float | None = None
    """The dollars that its nodes have cost since then."""
    runs: list[Run] = []
    """The runs that were submitted to it: all that have not ended, and the last that have."""
    groups: list[GroupStatus] = []
    resources: dict[str, Usage] = {}
    pending: list[str] = []
    applications: list[ApplicationStatus] = []
    version: str | None = None
    """The hash of the configuration that a service runs."""
    is_current: bool | None = None
    """Whether that is the configuration in the stack's files."""
    gate: str = ""
    """The summary of the last deploy's gate."""
    troubles: list[str] = []


class JobStatus(BaseModel, defer_build=True):
    name: str
    schedule: str | None = None
    runs: list[Run] = []
    """The last runs, the latest last."""
    troubles: list[str] = []


class QuotaUse(BaseModel, defer_build=True):
    used: float
    """In nodes, like `quota`. What is above the quota is borrowed."""
    quota: int
    hourly: float | None = None


class TeamStatus(BaseModel, defer_build=True):
    name: str
    pools: dict[str, QuotaUse] = {}
    waiting: list[str] = []


class Spend(BaseModel, defer_build=True):
    hourly: float
    """In dollars."""
    idle: float
    """The part of `hourly` that pays for CPUs and GPUs which nothing has asked Ray for."""


class Status(BaseModel, defer_build=True):
    format: int = 1
    stack: str
    clusters: list[ClusterStatus]
    jobs: list[JobStatus]
    teams: list[TeamStatus] = []
    cost: Spend | None = None
    """It is None if the stack has no prices."""
    troubles: list[str] = []
    """All that is wrong, including the troubles of the clusters and the jobs."""
