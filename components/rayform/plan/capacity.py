"""Describes what one node of a pool offers to groups, in the same form on every target."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from rayform.spec.group import GpuVendor, Placement, Replicas
from rayform.spec.target import Machines, Pool

TYPE_LABEL = "node.kubernetes.io/instance-type"
EFA_RESOURCE = "vpc.amazonaws.com/efa"
EFA_ENV = {"FI_PROVIDER": "efa", "NCCL_SOCKET_IFNAME": "eth0"}
# Karpenter launches no node for a pod that requests huge pages, and other people's nodes may have none.
WITHOUT_HUGE_PAGES = {"FI_EFA_USE_HUGE_PAGE": "0"}
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
# Only Ray's autoscaler knows which pods are idle, so Karpenter must leave all of them alone.
UNDISRUPTED = {"metadata": {"annotations": {DO_NOT_DISRUPT: "true"}}}


@dataclass(frozen=True)
class NodeCapacity:
    nodes: Replicas
    cpu: float
    memory: int
    """`cpu` and `memory` are the most that a pod can ever get."""
    free_cpu: float
    free_memory: int
    """What a pod that takes the whole node gets."""
    gpus: int
    gpu_vendor: GpuVendor
    placement: Placement
    gpu_model: str | None = None
    machine: str = "node"
    build: str = ""
    """A hash that changes when the pool's machines are replaced."""
    efas: int = 0
    zones: tuple[str, ...] = ()
    zone_label: str = ""
    """The node label that holds one of the `zones`."""
    devices: dict[str, str] = field(default_factory=dict)
    """Further resources that each pod asks for."""
    env: dict[str, str] = field(default_factory=dict)
    pod_template: dict[str, Any] = field(default_factory=dict)
    instance_types: tuple[str, ...] = ()
    architecture: Literal["x86_64", "arm64"] | None = None
    """The CPU architecture, or None if the target does not know it."""
    ephemeral_storage: int | None = None
    """The bytes of a node's disk that its pods can request together, if the target knows them."""
    neuron_devices: int = 0
    neuron_cores: int = 0
    """The Inferentia or Trainium chips that a node offers to pods, and their cores in all."""
    nodes_come_late: bool = False
    """Whether the pool counts as created before its nodes exist, as a Capacity Block's does."""
    by_karpenter: bool = False
    required_labels: dict[str, list[str]] = field(default_factory=dict)
    """The values that a node's labels may have, if the pool's selector admits other machines too."""

    @classmethod
    def of(cls, pool: "Machines | NodeCapacity") -> "NodeCapacity":
        if isinstance(pool, NodeCapacity):
            return pool
        nodes = Replicas(min=pool.nodes, max=pool.nodes)
        sizes = (pool.cpu, pool.memory, pool.free_cpu, pool.free_memory)
        placement = pool if isinstance(pool, Placement) else Placement()
        node = cls(nodes, *sizes, pool.gpus, pool.gpu_vendor, placement, pool.gpu_model)
        if isinstance(pool, Pool) and pool.efas:
            devices = {EFA_RESOURCE: str(pool.efas)}
            node = replace(node, efas=pool.efas, devices=devices, env=EFA_ENV | WITHOUT_HUGE_PAGES)
        if isinstance(pool, Pool) and pool.provisioner:
            nodes = Replicas(min=0, max=pool.nodes)
            node = replace(node, nodes=nodes, by_karpenter=True, pod_template=UNDISRUPTED)
        return node
