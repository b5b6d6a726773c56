"""A pool's machines: their types, zones, labels and taints. It does not know who provisions them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from rayform.catalog import neuron
from rayform.catalog.gpus import OF_EC2_FAMILY, models_of
from rayform.catalog.instances import DISK_THRESHOLD, Catalog, InstanceType, shipped
from rayform.findings import KeyPath
from rayform.plan.aws.machines import POD_HUGE_PAGES, Machine, ami_type, ephemeral_storage
from rayform.plan.aws.network import NO_CONTROL_PLANE
from rayform.plan.kubernetes.patches import GPU_RESOURCES
from rayform.plan.pools.capacity import NodeCapacity
from rayform.plan.pools.fabric import Fabric, efa
from rayform.plan.pools.slices import Slice, spread
from rayform.plan.teams.share import TEAMS_POOL
from rayform.spec import aws
from rayform.spec.group import Placement, Toleration
from rayform.spec.values import GI, MI
from rayform.support.text import digest

POOL_LABEL = "rayform.io/pool"
SYSTEM = "rayform.system"
SERVERS = "rayform.servers"
# These pools have no taint, and run the controllers, Prometheus, Grafana, Valkey and the teams' heads.
SHARED_POOLS = (SYSTEM, SERVERS, TEAMS_POOL)
ZONE_LABEL = "topology.k8s.aws/zone-id"
GPU_RESOURCE = GPU_RESOURCES["nvidia"]
OWN_AMI = "CUSTOM"
RESERVED = ("reservation", "capacity-block")
PULL_THROUGHPUT = 600
_IN_PLACE = {"nodes", "zone", "price", "labels", "taints", "repair"}


@dataclass(frozen=True)
class Region:
    """The catalog and the stack's own instance types, as they hold in one region."""

    name: str
    catalog: Catalog
    described: Mapping[str, aws.NewInstanceType]

    @classmethod
    def shipped(cls, name: str) -> "Region":
        return cls(name, Catalog((shipped(),)), {})

    @cached_property
    def zones(self) -> list[str]:
        return self.catalog.zones(self.name)

    def facts(self, name: str) -> InstanceType | None:
        if (new := self.described.get(name)) is None:
            return self.catalog.types.get(name)
        vendor, nvme = "nvidia" if new.gpus else "", (new.nvme or 0) // 10**9
        cards = (new.network_cards, new.efas, new.first_efa_card, new.interfaces, new.addresses)
        return InstanceType(new.cpu, new.memory // MI, new.architecture, new.gpus, vendor, *cards, nvme)

    def offering(self, name: str) -> list[str]:
        return self.zones if name in self.described else self.catalog.zones_offering(name, self.name)


@dataclass(frozen=True)
class PoolPlan:
    name: str
    path: KeyPath
    spec: aws.AwsPool
    types: dict[str, InstanceType]
    zones: tuple[str, ...]
    tags: Mapping[str, str] = field(default_factory=dict)
    """The tags of instances and disks, which the provider's default tags do not reach."""
    is_suspended: bool = False
    """Whether it gives its machines back, because only suspended clusters use it."""
    is_emptied_when_idle: bool = False
    """Whether the one cluster that uses it gives its machines back after its `suspendAfter`."""
    serves: bool = False
    """Whether a service runs on it, and so its nodes must not all stop at once."""

    @property
    def facts(self) -> InstanceType:
        """The facts of the first instance type. The rules check that the other types are alike."""
        return next(iter(self.types.values()))

    @property
    def is_derived(self) -> bool:
        """Whether rayform added the pool. Its `path` is then that of the block that it serves."""
        return self.path[-1] != self.name

    @property
    def by_karpenter(self) -> bool:
        return self.spec.provisioner == "karpenter"

    @cached_property
    def machine(self) -> Machine:
        if self.spec.existing:
            machine = Machine.of_others(self.types, bool(self.efas))
        else:
            machine = Machine.of(self.types, bool(self.efas), self.spec.local_storage)
        return machine.as_karpenter_expects(self.types.values()) if self.by_karpenter else machine

    @property
    def efas(self) -> int:
        return self.facts.efas if self.spec.efa else 0

    @property
    def gpus(self) -> int:
        """The GPUs that a node offers to pods. EKS has an AMI with drivers only for NVIDIA's."""
        return self.facts.gpus if self.facts.gpu_vendor == "nvidia" else 0

    @property
    def chips(self) -> neuron.Chips:
        """The Inferentia or Trainium chips that a node offers to pods."""
        chips = neuron.OF_INSTANCE_TYPE.get(self.spec.instance_type[0], neuron.NONE)
        return neuron.NONE if self.spec.neuron is False else chips

    @property
    def has_accelerators(self) -> bool:
        return bool(self.gpus or self.chips.devices)

    @property
    def ami_type(self) -> str:
        return OWN_AMI if self.spec.ami else ami_type(self.facts, bool(self.chips.devices))

    def on_machines(self, machines: aws.Machines) -> "PoolPlan":
        """Adds the settings that the target has for every pool."""
        own, is_plain = self.spec, self.ami_type == "AL2023_x86_64_STANDARD"
        settings = {
            "ami": own.ami or (machines.ami if is_plain else None),
            "user_data": own.user_data or machines.user_data,
            "disk_key": own.disk_key or machines.disk_key,
            "security_groups": tuple(dict.fromkeys(machines.security_groups + own.security_groups)),
        }
        return replace(self, spec=own.model_copy(update=settings))

    def user_data(self, cluster: Mapping[str, str] | None = None) -> str:
        """EKS adds nothing to the user data of an `ami`, which therefore has to name the `cluster`."""
        if cluster is None:
            return self.machine.user_data(self.spec.user_data, pulls_in_parallel=self.pulls_in_parallel)
        # EKS labels and taints such a node only some time after it has joined. The user's labels and taints
        # are left to that, so that changing them rolls no node.
        own = {key: taint for key, taint in self.taints.items() if key in (POOL_LABEL, GPU_RESOURCE)}
        taints = ",".join(f"{key}={taint.value}:{taint.effect}" for key, taint in own.items())
        flags = [f"--node-labels={POOL_LABEL}={self.name}"]
        flags += [f"--register-with-taints={taints}"] if taints else []
        return self.machine.user_data(self.spec.user_data, cluster, flags)

    @property
    def strategy(self) -> str:
        if self.spec.strategy:
            return self.spec.strategy
        return "waterfall" if self.spec.capacity[1:] else "split" if self.zones[1:] else "single"

    @property
    def autoscaled(self) -> bool:
        return self.spec.nodes.min != self.spec.nodes.max or self.strategy == "waterfall"

    @property
    def is_reserved(self) -> bool:
        return any(capacity in RESERVED for capacity in self.spec.capacity)

    @property
    def is_prepaid(self) -> bool:
        """Whether all of its nodes are paid for, used or not."""
        return self.is_reserved and not self.spec.capacity[1:]

    @property
    def placement_group(self) -> aws.PlacementGroup | None:
        if self.spec.existing:
            return None
        # Reserved capacity has been placed already, and would not launch into a new placement group.
        derived = aws.PlacementGroup() if self.spec.efa and not self.is_reserved else None
        group = self.spec.placement_group or derived
        return None if group is None or group.strategy == "none" else group

    @property
    def placement_suffix(self) -> str:
        """A cluster placement group cannot span zones, so a pool that moves needs another."""
        is_together = self.placement_group and self.placement_group.strategy == "cluster"
        return f".{self.zones[0]}" if is_together and self.zones else ""

    @property
    def pulls_in_parallel(self) -> bool:
        """Whether its nodes get nodeadm's FastImagePull, which AWS recommends from a 2xlarge up."""
        is_on_eks_ami = not (self.spec.ami or self.spec.existing or self.by_karpenter)
        return bool(self.has_accelerators and is_on_eks_ami and self.machine.cpu >= 8)

    @property
    def disk_throughput(self) -> int | None:
        """The root volume's MiB/s, where the default of 125 would hold a parallel pull back."""
        return PULL_THROUGHPUT if self.pulls_in_parallel and not self.machine.nvme else None

    @property
    def disk_gib(self) -> int:
        return math.ceil(self.spec.disk / GI) if self.spec.disk else 200 if self.gpus else 100

    @property
    def ephemeral_storage(self) -> int:
        disks = (self.machine.nvme and facts.nvme_gb * 10**9 for facts in self.types.values())
        return ephemeral_storage(min(nvme or self.disk_gib * GI for nvme in disks))

    @cached_property
    def slices(self) -> tuple[Slice, ...]:
        nodes, by_type = self.spec.nodes, self.spec.strategy == "split"
        choices = [(name,) for name in sorted(self.types)] if by_type else [tuple(self.types)]
        # In a waterfall, pending pods and not a minimum bring up nodes, so that they can fall back.
        least = 0 if self.strategy == "waterfall" else nodes.min
        return spread(least, nodes.max, self.zones, self.spec.capacity, choices)

    @property
    def counted_slices(self) -> list[Slice]:
        """The slices whose sizes add up to the pool's. Later capacities only stand in for the first."""
        return [each for each in self.slices if each.capacity == self.spec.capacity[0] and each.max]

    @property
    def labels(self) -> dict[str, str]:
        labels = {**self.spec.labels, POOL_LABEL: self.name}
        if self.gpus:
            # The device plugin selects the first label. The second makes the autoscaler wait for the GPUs to
            # appear.
            labels |= {"nvidia.com/gpu.present": "true", "k8s.amazonaws.com/accelerator": "nvidia"}
        return dict(sorted((labels | ({"rayform.io/efa": "true"} if self.efas else {})).items()))

    @property
    def taints(self) -> dict[str, aws.Taint]:
        """The pool's own taint keeps other pods off, so that a whole-node worker always fits."""
        own = {} if self.name in SHARED_POOLS else {POOL_LABEL: aws.Taint(value=self.name)}
        gpu = {GPU_RESOURCE: aws.Taint()} if self.gpus else {}
        return dict(sorted((self.spec.taints | gpu | own).items()))

    @property
    def fabric(self) -> Fabric | None:
        huge_pages = None if self.by_karpenter or self.spec.existing else POD_HUGE_PAGES
        return efa(self.efas, self.types, self.gpus, huge_pages)

    @cached_property
    def node_capacity(self) -> NodeCapacity:
        cpu, memory = self.machine.free_cpu, self.machine.free_mib * MI
        # A derived pool's type was chosen to hold one pod, so its fraction of a CPU counts too.
        if self.is_derived:
            cpu = self.machine.free_millicores / 1000
        tolerations = tuple(Toleration(key=key, operator="Exists") for key in self.taints)
        # Cluster Autoscaler must not evict these pods, because only Ray's autoscaler knows which are idle.
        keep = {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}
        return NodeCapacity(
            *(self.spec.nodes, cpu, memory, cpu, memory, self.gpus, "nvidia"),
            placement=Placement(node_selector={POOL_LABEL: self.name}, tolerations=tolerations),
            gpu_model=OF_EC2_FAMILY.get(self.spec.instance_type[0].partition(".")[0]),
            machine=min(self.types, key=lambda name: self.types[name].memory_mib),
            build=digest(self.spec.model_dump(exclude=_IN_PLACE, exclude_defaults=True)),
            fabric=self.fabric,
            zones=self.zones,
            zone_label=ZONE_LABEL,
            pod_template={"metadata": keep},
            instance_types=tuple(self.types),
            is_from_catalog=True,
            gpu_models=models_of(self.types),
            disk_threshold=DISK_THRESHOLD,
            architecture=self.facts.architecture,
            ephemeral_storage=self.ephemeral_storage,
            neuron_devices=self.chips.devices,
            neuron_cores=self.chips.cores,
            nodes_come_late="capacity-block" in self.spec.capacity,
        )


def plan_pool(
    name: str,
    path: KeyPath,
    pool: aws.AwsPool,
    region: Region,
    usual: Sequence[str],
    tags: Mapping[str, str] | None = None,
) -> PoolPlan | None:
    """Returns None if a type is unknown. A pool without a zone gets those of `usual` that offer its types."""
    types = {name: facts for name in pool.instance_type if (facts := region.facts(name))}
    if len(types) < len(pool.instance_type):
        return None
    if pool.existing:  # Whoever provides these nodes chooses their zones.
        return PoolPlan(name, path, pool, types, tuple(sorted(pool.zone)))
    offering = sorted(set(region.zones).intersection(*map(region.offering, types)))
    zones = [zone for zone in sorted(usual) if zone in offering]
    zones = zones or [zone for zone in offering if zone not in NO_CONTROL_PLANE][:1] or list(usual[:1])
    together = pool.placement_group is not None and pool.placement_group.strategy == "cluster"
    if pool.efa or together or pool.strategy == "single" or pool.reservation:
        zones = zones[:1]
    return PoolPlan(name, path, pool, types, tuple(sorted(pool.zone or zones)), tags or {})
