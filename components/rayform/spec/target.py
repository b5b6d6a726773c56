"""Where the clusters run."""

import math
from ipaddress import IPv4Address
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from rayform.catalog import versions
from rayform.spec import values as v
from rayform.spec.group import GpuModel, GpuVendor, Placement
from rayform.spec.model import Model, Raw

LOOPBACK = "127.0.0.1"


class Reserve(Model):
    cpu: v.Cpu | None = None
    memory: v.Bytes | None = None


class Machines(Model):
    nodes: Annotated[v.Count, Field(ge=1)] = 1
    cpu: v.Cpu
    memory: v.Bytes
    gpus: v.Count = 0
    gpu_vendor: GpuVendor = "nvidia"
    gpu_model: GpuModel | None = None
    reserve: Reserve = Reserve()
    """What a group that takes the whole node leaves to the system."""

    @property
    def free_cpu(self) -> float:
        default = 2 if self.cpu >= 64 else 1 if self.cpu > 4 else self.cpu / 4
        return round(self.cpu - (self.reserve.cpu or default), 3)

    @property
    def free_memory(self) -> int:
        default = max(self.memory * 0.04, min(self.memory / 4, 2 * v.GI))
        return math.floor((self.memory - (self.reserve.memory or default)) / v.MI) * v.MI


class Pool(Placement, Machines):
    """Machines of one shape."""


def _own_address(text: str) -> str:
    try:
        if not IPv4Address(text).is_unspecified:
            return text
    except ValueError:
        pass
    raise v.refuse(f"{v.describe(text)} is not one address of a machine.", "Write it like 10.0.0.5.")


class LocalTarget(Model):
    """Processes on this machine."""

    runs_pods: ClassVar[bool] = False

    kind: Literal["local"]
    address: Annotated[v.Text, AfterValidator(_own_address)] = LOOPBACK
    """Where the nodes listen. Give one that other sites reach, for a cluster that spans them."""
    pools: dict[v.Name, Pool] = {}
    """Small stand-ins for the pools that the clusters name on other targets."""


class Operator(Model):
    """The KubeRay operator."""

    install: bool = True
    """False uses an operator that is already there."""
    version: v.Version = versions.KUBERAY
    chart: v.Text = versions.KUBERAY_CHART
    """A name in `repository`, an oci:// reference, or a path that starts with `.` or `/`."""
    repository: v.Text = versions.KUBERAY_CHART_REPOSITORY
    image: (
        Annotated[v.Image, v.shaped(r"[^@]+:[^/:@]+", "an image with a tag", "Write it as name:tag.")] | None
    ) = None
    namespace: v.Namespace = "kuberay-system"
    values: Raw = {}
    """Helm values."""


class KubernetesTarget(Model):
    """A Kubernetes cluster that exists."""

    runs_pods: ClassVar[bool] = True

    kind: Literal["kubernetes"]
    kubeconfig: v.SecretOrText | None = None
    """A path, or the file's content as a secret. By default KUBECONFIG, then ~/.kube/config."""
    context: v.Text | None = None
    namespace: v.Namespace = "ray"
    create_namespace: bool = True
    """Creates it if it is missing. It is never deleted, as it may hold claims and others' work."""
    operator: Operator = Operator()
    pools: dict[v.Name, Pool] = {}
