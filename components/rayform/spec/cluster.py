"""One Ray cluster."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from rayform.catalog import versions
from rayform.spec import values as v
from rayform.spec.accept import Accepted
from rayform.spec.fleet import Join
from rayform.spec.group import Disk, Env, Head, Workers
from rayform.spec.model import Model, Raw
from rayform.spec.network import Caller, Exposure
from rayform.spec.profiles import Curator, Mars

HEAD = "head"


def _not_the_head(name: str) -> str:
    if name in (HEAD, "headgroup"):
        raise v.refuse(f"The name {name} belongs to the head.", "Rename the worker group.")
    return name


class Nfs(Model):
    server: v.Text
    path: v.AbsolutePath


class NewClaim(Disk):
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


class Autoscaling(Model):
    """For the groups whose `replicas` is a range."""

    idle_timeout: v.Duration | None = None
    """How long a node is idle before it goes; 60s in Ray."""
    upscaling: Literal["fast", "conservative"] | None = None
    """`conservative` at most doubles the cluster in one step. `fast`, the default, has no limit."""


class FaultTolerance(Model):
    """Keeps the head's state in Valkey, which rayform deploys, or in the Redis or Valkey at `address`."""

    address: (
        Annotated[
            v.Text,
            v.shaped(
                r"(rediss?://)?[-.\w]+:\d{1,5}", "an address", "Write host:port, or rediss://host:port."
            ),
        ]
        | None
    ) = None
    username: v.Text | None = None
    password: v.Secret | None = None
    image: v.Image = versions.VALKEY_IMAGE
    memory: v.Bytes = v.GI
    storage: Disk | None = None
    """A disk for rayform's Valkey, so that the state outlives that pod too."""

    @property
    def has_password(self) -> bool:
        """rayform's own Valkey always has one."""
        return self.password is not None or not self.address

    @model_validator(mode="after")
    def _ours_or_theirs(self) -> Self:
        given = self.model_fields_set
        if given & ({"image", "memory", "storage"} if self.address else {"username", "password"}):
            fix = "Give `address`, `username` and `password` for yours, or `image`, `memory` and `storage`."
            raise v.refuse("This mixes the keys of your server with those of rayform's.", fix)
        if self.username and not self.password:
            raise v.refuse("A username needs a password.", "Add `password`, as a secret.")
        return self


class Cluster(Model):
    image: v.Image | None = None
    """By default Ray's own image of `rayVersion`, in the build that fits each group's machines."""
    ray_version: v.Version | None = None
    """The version of Ray in the image; by default read from the tag of a rayproject image."""
    python: v.Text | None = None
    """The interpreter whose Ray runs, on `local` and `slurm`: a path, or a name on the PATH."""
    auth: bool | None = None
    """Token authentication; on by default from Ray 2.52."""
    token_version: v.Count = 1
    """Raise it to get a new token, which restarts the cluster."""
    tls: bool = False
    """Mutual TLS between the nodes. The image needs `openssl`."""
    restricted: bool | None = None
    """Whether the pods meet the `restricted` security standard. By default they do on Ray's own images."""
    network_policy: bool = True
    callers: tuple[Caller, ...] = ()
    """Who else may reach every port of the cluster's pods."""
    env: Env = {}
    """Variables of every group."""
    head: Head = Head()
    workers: dict[Annotated[v.Name, AfterValidator(_not_the_head)], Workers] = {}
    mounts: dict[v.AbsolutePath, Mount] = {}
    expose: dict[Literal["dashboard", "serve", "client", "metrics", "gcs"], Exposure] = {}
    pull_secrets: tuple[v.ObjectName, ...] = ()
    """Names of existing Secrets with registry credentials."""
    graceful_stop: v.Duration = 40.0
    """How long a stopping pod has before it is killed."""
    autoscaling: Autoscaling = Autoscaling()
    fault_tolerance: v.Switch[FaultTolerance] = None
    join: Join | None = None
    mars: v.Switch[Mars] = None
    curator: v.Switch[Curator] = None
    suspend: bool = False
    """Stops every node, and keeps the rest."""
    when_busy: Literal["restart", "wait", "refuse"] = "restart"
    """What an update that would stop nodes does while jobs run."""
    adopt: bool = False
    """Takes over a RayCluster of this name that runs already, with its pods. Removing it restarts them."""
    overrides: Raw = {}
    """Merged into the RayCluster: `metadata`, `spec`, or fields of `spec` directly."""
    accept: Accepted = {}
