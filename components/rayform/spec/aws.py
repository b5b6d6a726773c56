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
AddonName = Literal[
    "aws-ebs-csi-driver",
    "coredns",
    "eks-node-monitoring-agent",
    "eks-pod-identity-agent",
    "kube-proxy",
    "vpc-cni",
]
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
    """Limits on what the stack may cost, in US dollars.

    The preview fails if the stack at its largest would cost more.
    """

    hourly: v.Amount | None = None
    """The most that the stack may cost in an hour."""
    monthly: v.Amount | None = None
    """The most that the stack may cost in a month of 730 hours."""


class ExistingSubnet(Model):
    """A private subnet of an existing VPC."""

    id: Annotated[v.Text, _id("subnet")]
    """The subnet's ID."""
    cidr: Cidr | None = None
    """The subnet's address range. With it, the preview can check that the subnet has enough addresses for the
    pools."""


class ExistingVpc(Model):
    """A VPC that you manage yourself."""

    vpc: Annotated[v.Text, _id("vpc")]
    """The VPC's ID."""
    subnets: dict[Zone, ExistingSubnet]
    """One private subnet for each zone that the stack uses, by zone ID."""


class Network(Model):
    """The VPC of an `aws` stack."""

    cidr: Cidr = "10.0.0.0/16"
    """The address range of the new VPC, from a /16 to a /22. It cannot change after the first deploy."""
    zones: OneOrMore[Zone] = ()
    """The IDs of the zones for pools that have no `zone` of their own. By default they are the two zones of
    the EKS control plane."""
    nat: Literal["none", "single", "per-zone"] = "single"
    """How nodes reach the internet: through one NAT gateway (`single`), through one in each zone
    (`per-zone`), or not at all (`none`). With `none`, rayform adds VPC endpoints for the AWS services that
    the nodes need."""
    existing: ExistingVpc | None = None
    """A VPC to use instead of creating one."""


class Eks(Model):
    """The EKS cluster of an `aws` stack."""

    version: Annotated[v.Text, v.shaped(r"1\.\d\d", "a Kubernetes version", 'Write it like "1.36".')] = (
        versions.EKS
    )
    """The Kubernetes version. For any version but the default, give the add-ons' versions in `addons` too."""
    allow: OneOrMore[Cidr] | None = None
    """The address ranges that may reach the Kubernetes API. If none of them is public, the API has only its
    private endpoint. By default any address may, and `rayform check` warns of that."""
    admins: OneOrMore[
        Annotated[v.Text, v.shaped("arn:aws:iam::[0-9]{12}:.+", "an IAM ARN", "Give a role's ARN.")]
    ] = ()
    """The ARNs of IAM roles that get full access to the cluster. The role that creates the cluster always has
    it."""
    addons: dict[AddonName, v.Text] = {}
    """The version of each EKS add-on, by name, instead of the version that rayform pins."""
    existing: v.Text | None = None
    """The name of an EKS cluster to add the pools to, instead of creating one. It needs `network.existing`
    too."""


class PlacementGroup(Model):
    """The EC2 placement group of a pool's instances."""

    strategy: Literal["cluster", "spread", "partition", "none"] = "cluster"
    """EC2's placement strategy, or `none` for no placement group."""
    partitions: Annotated[v.Count, Field(ge=1, le=7)] = 2
    """The number of partitions, for the `partition` strategy."""
    existing: v.Text | None = None
    """The name of a placement group to use instead of creating one, such as the group that a reservation was
    made in."""


class Taint(Model):
    """A Kubernetes taint on a pool's nodes."""

    value: v.LabelValue = "true"
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"
    """What the taint does to pods that do not tolerate it."""


class AwsPool(Model):
    """A set of EC2 instances of one size, which rayform creates as EKS managed node groups."""

    instance_type: Annotated[OneOrMore[TypeName], Field(min_length=1)]
    """One EC2 instance type, or a list of types with the same architecture, CPUs and accelerators and about
    the same memory."""
    nodes: Replicas = Replicas.model_construct(min=1, max=1)
    """How many instances run: a number, or `{min, max}` for Cluster Autoscaler. The default is 1."""
    zone: OneOrMore[Zone] = ()
    """One zone ID, such as `use1-az6`, or a list of them. By default the pool uses those of `network.zones`
    that offer its types, or the first of them if it must stay in one zone."""
    efa: bool = False
    """Whether the nodes get Elastic Fabric Adapters. rayform then derives the placement group, the network
    interfaces and the pods' devices, and the gate runs an all-reduce over EFA."""
    capacity: Annotated[OneOrMore[Capacity], Field(min_length=1)] = ("on-demand",)
    """How the instances are bought. If you give a list, the autoscaler tries its entries in order."""
    reservation: Annotated[v.Text, _id("cr")] | None = None
    """The ID of the capacity reservation or Capacity Block, for a `capacity` of `reservation` or
    `capacity-block`."""
    strategy: Literal["single", "split", "waterfall"] | None = None
    """How the pool is divided into node groups: one in all (`single`), one for each zone and type (`split`),
    or one for each zone and capacity (`waterfall`). By default a pool with several capacities is a
    `waterfall`, and any other gets one node group for each zone."""
    placement_group: PlacementGroup | None = None
    """The pool's EC2 placement group. By default a pool with `efa` gets a `cluster` group, unless its
    capacity is reserved, and other pools get none."""
    disk: v.Bytes | None = None
    """The size of each node's encrypted root volume. The default is 100Gi, or 200Gi on a node with GPUs."""
    local_storage: bool = True
    """Whether the instance type's NVMe disks, if it has any, hold the container images and the pods' scratch
    space in place of the root volume."""
    neuron: bool | None = None
    """Whether the nodes get the Neuron AMI and device plugin, so that pods can use Inferentia or Trainium
    chips. By default they do on those types, unless the pool is already deployed without them."""
    repair: bool | None = None
    """Whether EKS reboots or replaces a node that stays unhealthy, even under a running job. By default it
    does in a pool with GPUs or Neuron chips, if rayform has created the EKS cluster."""
    labels: dict[v.LabelKey, v.LabelValue] = {}
    """Further Kubernetes labels for the nodes."""
    taints: dict[v.LabelKey, Taint] = {}
    """Further Kubernetes taints for the nodes, by key. Groups that name the pool tolerate them."""
    price: v.Amount | None = None
    """What one node costs, in US dollars an hour. It replaces the catalog's price in `rayform cost` and in
    the budget."""


class NewInstanceType(Model):
    """An EC2 instance type that rayform's catalog lacks. rayform assumes that every zone offers it."""

    cpu: Annotated[v.Count, Field(ge=1)]
    """The number of vCPUs."""
    memory: v.Bytes
    """The instance's memory, as AWS lists it."""
    architecture: Literal["x86_64", "arm64"] = "x86_64"
    """The architecture of the CPUs."""
    gpus: v.Count = 0
    """The number of NVIDIA GPUs."""
    network_cards: Annotated[v.Count, Field(ge=1, le=256)] = 1
    """The number of network cards."""
    efas: v.Count = 0
    """The number of EFAs. Each is on a network card of its own."""
    first_efa_card: v.Count = 0
    """The index of the first network card that takes an EFA."""
    interfaces: Annotated[v.Count, Field(ge=1)] = 4
    """How many network interfaces the first card takes."""
    addresses: Annotated[v.Count, Field(ge=2)] = 15
    """How many IPv4 addresses each network interface takes."""
    nvme: v.Bytes | None = None
    """The total size of the instance's NVMe disks. By default it has none."""

    @model_validator(mode="after")
    def _one_efa_a_card(self) -> Self:
        if self.first_efa_card + self.efas > self.network_cards:
            raise v.refuse("There are more EFAs than cards for them.", "Raise `networkCards`.")
        return self


class Bucket(Model):
    """An S3 bucket, and the clusters whose pods may use it."""

    create: bool = True
    """Whether rayform creates the bucket. Set it to false for a bucket that exists."""
    retain: bool = True
    """Whether a bucket that rayform created outlives the stack. If false, the bucket is deleted with all its
    objects."""
    read: OneOrMore[v.ClusterName] = ()
    """The names of the clusters that may read the bucket."""
    write: OneOrMore[v.ClusterName] = ()
    """The names of the clusters that may read and write the bucket."""

    def admits(self, cluster: str) -> bool:
        return cluster in self.read + self.write


class LogBucket(Bucket):
    """The bucket of `rayform:logs`, which the plan adds to the target's. Every cluster has a folder in it."""

    prefix: str
    retention_days: int

    def admits(self, cluster: str) -> bool:
        return True


class Filesystem(Model):
    """A shared file system. Clusters mount it through the claim that has its name."""

    kind: Literal["efs", "lustre"]
    """Amazon EFS, or Amazon FSx for Lustre."""
    size: v.Bytes = SMALLEST_LUSTRE
    """The size of a Lustre file system: 1200Gi, or a multiple of 2400Gi. EFS ignores it."""
    zone: Zone | None = None
    """The ID of the zone that a Lustre file system is in. Lustre requires it; use the zone of the pool that
    reads it."""
    retain: bool = True
    """Whether the file system and its data outlive the stack. A retained file system goes on costing
    money."""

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
    """The URL of a Helm repository or an `oci://` registry that has a chart of this name, instead of the
    upstream one."""
    version: v.Text | None = None
    """The chart's version, instead of the one that rayform pins."""
    values: Raw = {}
    """Helm values, which are merged into rayform's own."""


class AwsTarget(Model):
    """The `aws` target, which creates a VPC, an EKS cluster and its nodes, and runs Ray on them under
    KubeRay."""

    runs_pods: ClassVar[bool] = True

    kind: Literal["aws"]
    """Selects this target."""
    region: v.Text
    """The AWS region, such as `us-east-1`. It cannot change after the first deploy."""
    profile: v.Text | None = None
    """The profile of your AWS configuration to deploy with. By default the AWS SDK finds the credentials."""
    tags: dict[v.Text, v.Text] = {}
    """Tags for the stack's AWS resources, including its instances and disks."""
    budget: Budget = Budget.default()
    """Limits on what the stack may cost. By default there are none."""
    network: Network = Network.default()
    """The VPC, which rayform creates unless you name an existing one."""
    eks: Eks = Eks.default()
    """The EKS cluster, which rayform creates unless you name an existing one."""
    pools: dict[PoolName, AwsPool] = {}
    """Pools of EC2 instances, by name. For a group without accelerators that names no pool, rayform adds a
    pool by itself."""
    buckets: dict[BucketName, Bucket] = {}
    """S3 buckets, by bucket name, with the clusters that may use them."""
    filesystems: dict[PoolName, Filesystem] = {}
    """Shared EFS or Lustre file systems, by name. Each becomes a claim of that name for `mounts`."""
    charts: dict[ChartName, Chart] = {}
    """Changes to the Helm charts that rayform installs, by chart name."""
    mirror: Registry | None = None
    """A registry to pull the images of the charts and the operator from. It must hold each image under its
    full original name, such as `<mirror>/nvcr.io/nvidia/k8s-device-plugin`."""
    instance_types: dict[TypeName, NewInstanceType] = {}
    """Descriptions of instance types that the catalog lacks, by type name."""
    catalog: v.Text | None = None
    """The path of a file from `rayform catalog refresh`, relative to the project. Its instance types and
    prices take precedence over those that rayform ships."""
    namespace: v.Namespace = "ray"
    """The Kubernetes namespace of the stack's Ray clusters, services and jobs."""
    operator: Operator = Operator.default()
    """The KubeRay operator, which rayform installs by default."""
