"""The head and the worker groups of a cluster."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, GetJsonSchemaHandler, TypeAdapter, ValidationError, model_validator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from rayform.spec import values as v
from rayform.spec.accept import Accepted
from rayform.spec.model import Model, Raw

GpuVendor = Literal["nvidia", "amd"]
GpuModel = Literal[
    "T4",
    "V100",
    "A10",
    "A10G",
    "L4",
    "L40S",
    "A100-40G",
    "A100-80G",
    "H100",
    "H200",
    "B200",
    "B300",
    "RTX-PRO-6000",
]
Env = dict[v.EnvName, v.SecretOrText]


def _custom_resource(name: str) -> str:
    builtin = {"cpu": "cpu", "gpu": "gpus", "memory": "memory", "object_store_memory": "objectStore.size"}
    if key := builtin.get(name.lower()):
        raise v.refuse(f"{name} is not a custom resource.", f"Set the group's `{key}` instead.")
    return name


ResourceName = Annotated[
    v.Text,
    v.shaped(r"\w[-\w.:/]*", "a resource name", "Use letters, digits, '_', '-', '.', ':' and '/'."),
    AfterValidator(_custom_resource),
]
StartParameter = Annotated[
    v.Text,
    v.shaped("[a-z][-a-z0-9]*", "a `ray start` option", "Write it like num-cpus, with no dashes in front."),
]


class Replicas(Model):
    """A fixed number, or the range that Ray's autoscaler moves in."""

    min: v.Count = 0
    max: v.Count

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        if isinstance(value, dict | cls):
            return value
        try:
            count = _COUNT.validate_python(value)
        except ValidationError:
            fix = "Write a whole number from 0, or a range such as {min: 0, max: 4}."
            raise v.refuse(f"{v.describe(value)} is not a number of replicas.", fix) from None
        return {"min": count, "max": count}

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise v.refuse(f"min {self.min} is above max {self.max}.", "Lower min or raise max.")
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return {"anyOf": [{"type": "integer", "minimum": 0}, handler(core)]}


_COUNT: TypeAdapter[int] = TypeAdapter(v.Count)


class Toleration(Model):
    key: v.LabelKey | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: v.LabelValue | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    toleration_seconds: v.Count | None = None


class Placement(Model):
    """Which Kubernetes nodes a pod may run on."""

    node_selector: dict[v.LabelKey, v.LabelValue] = {}
    tolerations: tuple[Toleration, ...] = ()
    runtime_class: v.ObjectName | None = None
    """The pod's `runtimeClassName`."""


class Disk(Model):
    size: v.Bytes
    storage_class: v.ObjectName | None = None


class ObjectStore(Model):
    size: v.Bytes | None = None
    """By default 30% of the group's memory, and at most 200G."""
    plasma_directory: v.AbsolutePath | None = None
    """Where the store's memory-mapped file lies, instead of /dev/shm."""
    spill_directory: v.AbsolutePath | None = None
    spill_threshold: v.Fraction | None = None
    """The share of the store in use at which Ray starts to spill."""


class MemoryMonitor(Model):
    threshold: v.Fraction | None = None
    """The share of memory in use at which Ray kills workers."""
    refresh: v.Duration | None = None
    """How often Ray looks; 0s switches the monitor off."""


class ResourceIsolation(Model):
    """Reserves CPU and memory for Ray's own processes. It needs a writable cgroup v2."""

    enabled: bool = True
    reserved_cpu: v.Cpu | None = None
    reserved_memory: v.Bytes | None = None
    cgroup_path: v.AbsolutePath | None = None


class PortRange(Model):
    min: v.Port
    max: v.Port

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not 1024 <= self.min < self.max:
            raise v.refuse(f"Ray cannot use ports {self.min} to {self.max}.", "Keep 1024 <= min < max.")
        return self


class NodePorts(Model):
    node_manager: v.Port | None = None
    object_manager: v.Port | None = None
    runtime_env_agent: v.Port | None = None
    dashboard_agent: v.Port | None = None
    dashboard_agent_grpc: v.Port | None = None
    metrics: v.Port | None = None
    workers: PortRange | None = None


class HeadPorts(NodePorts):
    gcs: v.Port | None = None
    dashboard: v.Port | None = None
    client: v.Port | None = None
    serve: v.Port | None = None
    """Where your Serve applications listen, for `expose.serve`."""


class Group(Placement):
    pool: v.Name | None = None
    """A pool of the target. What the group leaves out comes from one node of it."""
    cpu: v.Cpu | None = None
    memory: v.Bytes | None = None
    gpus: v.Count | None = None
    gpu_vendor: GpuVendor | None = None
    gpu_model: GpuModel | None = None
    """By default the pool's. It sets Ray's `accelerator_type` and the default image's CUDA."""
    neuron_devices: v.Count | None = None
    """Inferentia or Trainium chips. A worker that takes over half of its node gets them all by default."""
    resources: dict[ResourceName, v.Amount] = {}
    """Custom Ray resources of each replica."""
    labels: dict[v.LabelKey, v.LabelValue] = {}
    """Ray node labels, which are pod labels too."""
    image: v.Image | None = None
    env: Env = {}
    ray_start_params: dict[StartParameter, v.Text] = {}
    """Options of `ray start`. They win over those that rayform derives."""
    object_store: ObjectStore = ObjectStore()
    shared_memory: v.Bytes | None = None
    """The size of a pod's /dev/shm, with the object store, which then takes at most half by default."""
    ephemeral_storage: v.Bytes | None = None
    """How much of its node's disk each pod requests, for Ray's logs and spilled objects."""
    disks: dict[v.AbsolutePath, Disk] = {}
    """By mount path: a volume that each pod gets for itself, and that is deleted with the pod."""
    temp_directory: v.AbsolutePath | None = None
    memory_monitor: MemoryMonitor = MemoryMonitor()
    resource_isolation: ResourceIsolation | None = None
    ports: NodePorts = NodePorts()
    pod_template: Raw = {}
    """Merged into the pod template. Ray's container is named ray-head or ray-worker."""
    accept: Accepted = {}


class Head(Group):
    run_tasks: bool | None = None
    """Whether the head offers its CPUs and GPUs to tasks. By default only a head with GPUs does."""
    dashboard: bool = True
    event_cache_size: v.Count | None = None
    """How many events the dashboard keeps in memory."""
    resource_report_period: v.Duration | None = None
    """How often every node reports its resources to the head."""
    ports: HeadPorts = HeadPorts()


class Workers(Group):
    replicas: Replicas | None = None
    """By default one for each node of the pool, or else 1."""
    all_reduce: bool | None = None
    """Whether the gate runs an all-reduce across the group. By default it does on EFA."""
    idle_timeout: v.Duration | None = None
    """Over the cluster's `autoscaling.idleTimeout`."""
    prove_scale_up: bool = False
    """Whether the gate has the autoscaler start a node, if the group has none."""
