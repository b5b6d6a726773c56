"""The plan's types. Components deploy them and the gate verifies them."""

from dataclasses import dataclass
from typing import Any

from pydantic import SecretStr

from rayform import spec
from rayform.findings import Path
from rayform.plan import ports
from rayform.plan.shape import Shape
from rayform.spec.group import GpuVendor, Placement, Replicas


@dataclass(frozen=True)
class GroupPlan:
    name: str
    path: Path
    """Where the group stands in the stack file."""
    spec: spec.Group
    replicas: Replicas
    cpu: float
    memory: int
    gpus: int
    gpu_vendor: GpuVendor
    image: str
    placement: Placement
    env: dict[str, str]
    secret_env: dict[str, SecretStr]
    start_params: dict[str, str]
    """Options of `ray start`, unquoted, with the user's own applied."""
    shape: Shape | None
    """Of the pool that the group is bound to."""
    pod_additions: dict[str, Any]
    """What the target lays over the pod template, under the user's `podTemplate`."""

    @property
    def is_head(self) -> bool:
        return self.name == spec.HEAD

    def number(self, option: str) -> int | None:
        """A numeric start option. The rules refuse one that is not a number."""
        value = self.start_params.get(option, "")
        return int(value) if value.isascii() and value.isdigit() and len(value) < 20 else None

    @property
    def object_store(self) -> int:
        return self.number("object-store-memory") or 0

    @property
    def fixed_ports(self) -> dict[str, int]:
        """The ports that the stack chose, by their key under `ports`."""
        chosen = {key: self.number(option) for key, option in ports.OPTIONS.items()}
        chosen["serve"] = self.spec.ports.serve if isinstance(self.spec, spec.Head) else None
        return {key: port for key, port in chosen.items() if port}

    @property
    def ports(self) -> dict[str, int]:
        """The ports of a node that has an address to itself."""
        return (ports.HEAD_DEFAULTS if self.is_head else ports.NODE_DEFAULTS) | self.fixed_ports


@dataclass(frozen=True)
class ClusterPlan:
    name: str
    spec: spec.Cluster
    ray_version: str
    version_is_known: bool
    """False when `ray_version` is a guess about the user's own image."""
    auth: bool
    head: GroupPlan
    workers: tuple[GroupPlan, ...]

    @property
    def path(self) -> Path:
        return ("clusters", self.name)

    @property
    def groups(self) -> tuple[GroupPlan, ...]:
        return (self.head, *self.workers)

    @property
    def dashboard(self) -> bool:
        return self.head.start_params.get("include-dashboard", "true").lower() not in ("false", "0")

    @property
    def autoscaled(self) -> bool:
        return any(group.replicas.min != group.replicas.max for group in self.workers)


@dataclass(frozen=True)
class Plan:
    target: spec.LocalTarget | spec.KubernetesTarget | spec.AwsTarget
    clusters: tuple[ClusterPlan, ...]
    verify: spec.Verify
    pools: dict[str, Shape]
