"""The `aws` target: a VPC, EKS and pools of EC2 instances."""

from ipaddress import IPv4Network
from typing import Annotated, ClassVar, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, model_validator

from rayform.catalog import versions
from rayform.spec import values as v
from rayform.spec.group import Replicas
from rayform.spec.model import Model, Raw
from rayform.spec.target import Operator

T = TypeVar("T")
SMALLEST_LUSTRE = 1200 * v.GI


def _distinct(items: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))


OneOrMore = Annotated[v.OneOrMore[T], AfterValidator(_distinct)]


def _cidr(text: str) -> str:
    try:
        return str(IPv4Network(text))
    except ValueError as error:
        raise v.refuse(f"This is not an IPv4 range: {error}.", "Write it like 10.0.0.0/16.") from None


def _id(prefix: str) -> AfterValidator:
    return v.shaped(f"{prefix}-[0-9a-f]+", f"the ID of a {prefix}", f"Write it like {prefix}-0a1b2c3d.")


Cidr = Annotated[v.Text, AfterValidator(_cidr)]
Zone = Annotated[
    v.Text,
    v.shaped(
        "[a-z]+[0-9]-az[1-7]", "a zone ID", "Write it like use1-az6: zone names differ between accounts."
    ),
]
TypeName = Annotated[
    v.Text, v.shaped(r"[a-z][-a-z0-9]*\.[-a-z0-9]+", "an instance type", "Write it like m7i.large.")
]
PoolName = Annotated[
    v.Text,
    v.shaped(
        "[a-z]([-a-z0-9]{0,18}[a-z0-9])?",
        "a valid name",
        "Use at most 20 lower-case letters, digits and '-'.",
    ),
]
BucketName = Annotated[
    v.Text,
    v.shaped("[a-z0-9][-.a-z0-9]{1,61}[a-z0-9]", "a bucket's name", "Give the name alone, without s3://."),
]
Capacity = Literal["on-demand", "spot", "reservation", "capacity-block"]
AddonName = Literal["aws-ebs-csi-driver", "coredns", "eks-pod-identity-agent", "kube-proxy", "vpc-cni"]
ChartName = Literal[
    "aws-efa-k8s-device-plugin",
    "aws-efs-csi-driver",
    "aws-fsx-csi-driver",
    "aws-load-balancer-controller",
    "cluster-autoscaler",
    "neuron-helm-chart",
    "nvidia-device-plugin",
]
Registry = Annotated[
    v.Text,
    v.shaped(
        "[-.a-z0-9]+(:[0-9]+)?(/[-._a-z0-9]+)*",
        "a registry",
        "Write it like 111122223333.dkr.ecr.us-east-1.amazonaws.com/mirror, with no https:// and no tag.",
    ),
]


class Budget(Model):
    """In dollars. A ceiling above it is an error."""

    hourly: v.Amount | None = None
    monthly: v.Amount | None = None


class ExistingSubnet(Model):
    id: Annotated[v.Text, _id("subnet")]
    cidr: Cidr | None = None
    """Lets the preview see whether the pools fit."""


class ExistingVpc(Model):
    vpc: Annotated[v.Text, _id("vpc")]
    subnets: dict[Zone, ExistingSubnet]
    """One private subnet for each zone."""


class Network(Model):
    cidr: Cidr = "10.0.0.0/16"
    zones: OneOrMore[Zone] = ()
    """Where pools without a `zone` go."""
    nat: Literal["none", "single", "per-zone"] = "single"
    existing: ExistingVpc | None = None


class Eks(Model):
    version: Annotated[v.Text, v.shaped(r"1\.\d\d", "a Kubernetes version", 'Write it like "1.36".')] = (
        versions.EKS
    )
    allow: OneOrMore[Cidr] | None = None
    """The address ranges that may reach the API. Without a public range, only the private endpoint exists."""
    admins: OneOrMore[
        Annotated[v.Text, v.shaped("arn:aws:iam::[0-9]{12}:.+", "an IAM ARN", "Give a role's ARN.")]
    ] = ()
    """Administrators beside whoever creates the cluster."""
    addons: dict[AddonName, v.Text] = {}
    """The version of each add-on, instead of the one that rayform pins."""
    existing: v.Text | None = None
    """The name of a cluster to add the pools to."""


class PlacementGroup(Model):
    strategy: Literal["cluster", "spread", "partition", "none"] = "cluster"
    partitions: Annotated[v.Count, Field(ge=1, le=7)] = 2
    existing: v.Text | None = None
    """The name of the group that a reservation was made in."""


class Taint(Model):
    value: v.LabelValue = "true"
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"


class AwsPool(Model):
    instance_type: Annotated[OneOrMore[TypeName], Field(min_length=1)]
    nodes: Replicas = Replicas.model_construct(min=1, max=1)
    zone: OneOrMore[Zone] = ()
    efa: bool = False
    capacity: Annotated[OneOrMore[Capacity], Field(min_length=1)] = ("on-demand",)
    """Several are tried in order."""
    reservation: Annotated[v.Text, _id("cr")] | None = None
    """The capacity reservation or Capacity Block."""
    strategy: Literal["single", "split", "waterfall"] | None = None
    placement_group: PlacementGroup | None = None
    disk: v.Bytes | None = None
    """The root volume: by default 100Gi, or 200Gi with GPUs."""
    local_storage: bool = True
    """Whether the type's NVMe disks hold the images and the pods' scratch space, instead of `disk`."""
    neuron: bool | None = None
    """Whether pods get the Inferentia or Trainium chips. They do, unless the pool already runs without."""
    labels: dict[v.LabelKey, v.LabelValue] = {}
    taints: dict[v.LabelKey, Taint] = {}
    price: v.Amount | None = None
    """Dollars an hour for a node, instead of the catalog's."""


class NewInstanceType(Model):
    """A type that the catalog lacks. It is taken to be offered wherever a pool puts it."""

    cpu: Annotated[v.Count, Field(ge=1)]
    memory: v.Bytes
    architecture: Literal["x86_64", "arm64"] = "x86_64"
    gpus: v.Count = 0
    network_cards: Annotated[v.Count, Field(ge=1, le=256)] = 1
    efas: v.Count = 0
    first_efa_card: v.Count = 0
    interfaces: Annotated[v.Count, Field(ge=1)] = 4
    """How many network interfaces the first card takes."""
    addresses: Annotated[v.Count, Field(ge=2)] = 15
    """IPv4 addresses on each interface."""
    nvme: v.Bytes | None = None

    @model_validator(mode="after")
    def _one_efa_a_card(self) -> Self:
        if self.first_efa_card + self.efas > self.network_cards:
            raise v.refuse("There are more EFAs than cards for them.", "Raise `networkCards`.")
        return self


class Bucket(Model):
    create: bool = True
    retain: bool = True
    read: OneOrMore[v.ClusterName] = ()
    """The clusters that may read it."""
    write: OneOrMore[v.ClusterName] = ()
    """The clusters that may read and write it."""

    def admits(self, cluster: str) -> bool:
        return cluster in self.read + self.write


class Filesystem(Model):
    """Shared storage, which clusters mount as the claim of the same name."""

    kind: Literal["efs", "lustre"]
    size: v.Bytes = SMALLEST_LUSTRE
    """Of Lustre: 1200Gi, or a multiple of 2400Gi."""
    zone: Zone | None = None
    """Of Lustre."""
    retain: bool = True

    @model_validator(mode="after")
    def _lustre_sizes(self) -> Self:
        if self.kind == "lustre" and self.size != SMALLEST_LUSTRE and self.size % (2400 * v.GI):
            raise v.refuse("FSx has no file system of this size.", "Use 1200Gi, or a multiple of 2400Gi.")
        if self.kind == "lustre" and not self.zone:
            raise v.refuse("Lustre lives in one zone.", "Give the `zone` of the pool that uses it.")
        return self


class Chart(Model):
    """Changes to one of the Helm charts that rayform installs."""

    repository: v.Text | None = None
    """The URL of a Helm repository or an oci:// registry that has a chart of this name."""
    version: v.Text | None = None
    """The chart's version, instead of the one that rayform pins."""
    values: Raw = {}
    """Helm values, which are merged into rayform's own."""


class AwsTarget(Model):
    """A VPC, an EKS cluster and its nodes."""

    runs_pods: ClassVar[bool] = True

    kind: Literal["aws"]
    region: v.Text
    profile: v.Text | None = None
    tags: dict[v.Text, v.Text] = {}
    budget: Budget = Budget()
    network: Network = Network()
    eks: Eks = Eks()
    pools: dict[PoolName, AwsPool] = {}
    buckets: dict[BucketName, Bucket] = {}
    filesystems: dict[PoolName, Filesystem] = {}
    charts: dict[ChartName, Chart] = {}
    mirror: Registry | None = None
    """A registry that holds the images of the charts and the operator, each under its full original name."""
    instance_types: dict[TypeName, NewInstanceType] = {}
    catalog: v.Text | None = None
    """A file from `rayform catalog refresh`, relative to the project."""
    namespace: v.Namespace = "ray"
    operator: Operator = Operator()
