"""One Ray cluster."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from rayform.spec import values as v
from rayform.spec.group import Env, Head, Workers
from rayform.spec.model import Model, Raw

HEAD = "head"


def _not_the_head(name: str) -> str:
    if name in (HEAD, "headgroup"):
        raise v.refuse(f"The name {name} belongs to the head.", "Rename the worker group.")
    return name


class Nfs(Model):
    server: v.Text
    path: v.AbsolutePath


class NewClaim(Model):
    size: v.Bytes
    storage_class: v.ObjectName | None = None
    access_mode: Literal["ReadWriteMany", "ReadWriteOnce", "ReadOnlyMany"] = "ReadWriteMany"
    retain: bool = True
    """Whether the claim and its data outlive the stack."""


class Mount(Model):
    """Storage that every node of the cluster sees at one path."""

    claim: v.ObjectName | None = None
    create: NewClaim | None = None
    """Creates the claim, which must otherwise exist."""
    nfs: Nfs | None = None
    host_path: v.AbsolutePath | None = None
    """A directory that every machine has mounted already."""
    sub_path: v.Text | None = None
    read_only: bool = False

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.claim, self.nfs, self.host_path)) != 1:
            raise v.refuse("A mount needs exactly one source.", "Give one of claim, nfs and hostPath.")
        if self.create and not self.claim:
            raise v.refuse("Only a claim can be created.", "Remove `create`, or use `claim`.")
        return self


class Exposure(Model):
    """A Service in front of one port of the head."""

    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] | None = None
    """NodePort if `nodePort` is set, or else ClusterIP."""
    node_port: v.Port | None = None
    port: v.Port | None = None
    """The Service's own port; by default the head's."""
    public: bool = False
    """On AWS, whether a load balancer faces the internet."""
    annotations: dict[v.LabelKey, v.Text] = {}

    @property
    def service_type(self) -> str:
        return self.type or ("NodePort" if self.node_port else "ClusterIP")

    @model_validator(mode="after")
    def _node_port_needs_a_node(self) -> Self:
        if self.node_port and self.type == "ClusterIP":
            raise v.refuse("A ClusterIP Service has no node port.", "Remove `type` or `nodePort`.")
        return self


class Cluster(Model):
    image: v.Image | None = None
    """By default Ray's own image of `rayVersion`, in its GPU build for groups with NVIDIA GPUs."""
    ray_version: v.Version | None = None
    """The version of Ray in the image; by default read from the tag of a rayproject image."""
    auth: bool | None = None
    """Token authentication; on by default from Ray 2.52."""
    env: Env = {}
    """Variables of every group."""
    head: Head = Head()
    workers: dict[Annotated[v.Name, AfterValidator(_not_the_head)], Workers] = {}
    mounts: dict[v.AbsolutePath, Mount] = {}
    expose: dict[Literal["dashboard", "serve", "client", "metrics"], Exposure] = {}
    pull_secrets: tuple[v.ObjectName, ...] = ()
    """Names of existing Secrets with registry credentials."""
    graceful_stop: v.Duration = 40.0
    """How long a stopping pod has before it is killed."""
    overrides: Raw = {}
    """Merged into the RayCluster: `metadata`, `spec`, or fields of `spec` directly."""
