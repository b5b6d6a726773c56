"""Turns Kubernetes' Nodes into pools."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median_high

from rayform.catalog import gpus
from rayform.importer.block import Block
from rayform.plan.kubernetes.patches import GPU_NAME, GPU_RESOURCES, NEURON_RESOURCE
from rayform.plan.pools.capacity import TYPE_LABEL
from rayform.plan.pools.fabric import EFA_RESOURCE
from rayform.plan.pools.nodes import GKE_CLAIMS, Node
from rayform.spec.values import GI, MI, quantity
from rayform.support.nested import Json, compact

# The labels that name a cloud's own set of nodes.
_POOL_NAMES = (
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "eks.amazonaws.com/nodegroup",
    "karpenter.sh/nodepool",
    "compute.coreweave.com/node-pool",
)
_POOL_LABELS = (*_POOL_NAMES, "nebius.com/node-group-id")
_PRODUCT_LABELS = ("nvidia.com/gpu.product", "amd.com/gpu.product-name", "cloud.google.com/gke-accelerator")
_ARCHITECTURE = "kubernetes.io/arch"
# Google says that a pod must select this in order to use the RDMA network.
_GKE_PROFILE = "gke.networks.io/accelerator-network-profile"
_TELLING = (*_POOL_LABELS, TYPE_LABEL, *_PRODUCT_LABELS, _ARCHITECTURE)
# Kubernetes and the autoscalers set these taints for a while, and a pod must not tolerate them.
_PASSING = re.compile(
    r"node(\.cloudprovider)?\.kubernetes\.io/|\w+ClusterAutoscaler$|karpenter\.sh/|.*(not-ready|impending-node)"
)
_SYSTEM = re.compile(r"node-role\.kubernetes\.io/(control-plane|master)|CriticalAddonsOnly")
# No machine has more cards than this. A plugin that shares its cards offers a slot for each of many pods.
_MOST_CARDS = 16


def pools_of(blocks: Sequence[Block]) -> dict[str, Json]:
    read = {(node := _read(block)).name: (node, block) for block in blocks}
    every, kinds = [node for node, _ in read.values()], defaultdict(list)
    for node, block in read.values():
        if any(_SYSTEM.fullmatch(str(taint.get("key"))) for taint in node.taints):
            block.note("Left out, as the node is kept for Kubernetes itself.")
        elif not {"cpu", "memory"} <= node.allocatable.keys():
            block.note("Left out, as the node does not say what it offers.")
        else:
            kinds[_kind(node)].append(node)
    pools: dict[str, Json] = {}
    for _, nodes in sorted(kinds.items()):
        pool, selector = _pool(nodes), _selector(nodes, every)
        for note in _doubts(
            nodes[0], is_ambiguous=sum(node.matches(selector) for node in every) > len(nodes)
        ):
            read[nodes[0].name][1].note(note)
        usual = _usual(nodes)
        for node in nodes:
            if lacks := [name for name, count in usual.items() if node.allocatable.get(name, 0) < count]:
                read[node.name][1].note(f"The node has less of {lacks[0]} than the others of its pool.")
        pools[_name(nodes[0], pool, pools)] = pool | compact(
            nodeSelector=selector, tolerations=_tolerations(nodes[0])
        )
    return dict(sorted(pools.items()))


def _read(block: Block) -> Node:
    block.child("metadata").child("labels")
    block.child("status").child("allocatable")
    block.child("spec").children("taints")
    return Node.of(block.data)


def _kind(node: Node) -> str:
    """Nodes of one pool agree in this. A cloud's label says more than a device that has failed."""
    labels = [node.labels.get(key) for key in _TELLING]
    is_named = any(key in node.labels for key in (*_POOL_LABELS, TYPE_LABEL))
    size = (
        round(node.allocatable["cpu"]),
        round(math.log(node.allocatable["memory"], 1.2)),
        _has_devices(node),
    )
    return str((labels, None if is_named else size, _tolerations(node)))


def _is_accelerator(resource: str) -> bool:
    return bool(GPU_NAME.search(resource) or gpus.ray_resource(resource) or resource == NEURON_RESOURCE)


def _has_devices(node: Node) -> bool:
    return any(map(_is_accelerator, node.allocatable))


def _usual(nodes: Sequence[Node]) -> dict[str, int]:
    """The devices that most of the nodes have."""
    names = sorted({name for node in nodes for name in node.allocatable if "/" in name})
    counts = {name: int(median_high(node.allocatable.get(name, 0) for node in nodes)) for name in names}
    return {name: count for name, count in counts.items() if count}


def _pool(nodes: Sequence[Node]) -> Json:
    cpu, memory = (min(node.allocatable[name] for node in nodes) for name in ("cpu", "memory"))
    devices, unit = _usual(nodes), GI if memory >= 16 * GI else MI
    vendor = next((vendor for vendor, name in GPU_RESOURCES.items() if name in devices), None)
    further = {
        name: n for name, n in devices.items() if _is_accelerator(name) and name not in GPU_RESOURCES.values()
    }
    model = _model(nodes[0]) if vendor or further else None
    return compact(
        nodes=len(nodes),
        cpu=math.floor(cpu) if cpu >= 8 else math.floor(cpu * 100) / 100,
        memory=quantity(int(memory // unit) * unit),
        gpus=vendor and devices[GPU_RESOURCES[vendor]],
        gpuVendor="amd" if vendor == "amd" and not gpus.is_amd(model) else None,
        gpuModel=model,
        devices=further,
        **_fabric(nodes[0], devices),
    )


def _model(node: Node) -> str | None:
    product = next(filter(None, map(node.labels.get, _PRODUCT_LABELS)), "")
    if re.search(r"-MIG-|-\d+[QC]$", product):  # A slice has less memory than the model.
        return None
    # GKE's first A100 has no size in its name.
    return "A100-40G" if product == "nvidia-tesla-a100" else gpus.model_in(product)


def _fabric(node: Node, devices: dict[str, int]) -> Json:
    if node.has_gke_rdma and node.offers_claims:
        return {"fabric": {"kind": "gke"}}
    if not (offered := Node("", {}, dict(devices), []).rdma):
        return compact(efas=devices.get(EFA_RESOURCE))
    # Rails have the same amount, and names that differ only in their ends. Other resources are alternatives.
    first = min(offered, key=lambda name: offered[name] > _MOST_CARDS)
    rails = [name for name in offered if _stem(name) == _stem(first) and offered[name] == offered[first]]
    kind = "roce" if "roce" in first.lower() else "infiniband"
    count = offered[first] if 1 < offered[first] <= _MOST_CARDS and not rails[1:] else None
    return {"fabric": compact(kind=kind, resource=rails if rails[1:] else first, devices=count)}


def _stem(resource: str) -> str:
    return re.sub(r"\d+$|(?<=[-_])[a-z]$", "", resource)


def _tolerations(node: Node) -> list[Json]:
    """Pods tolerate the taint of a GPU by themselves."""
    return [
        compact(key=taint["key"], value=taint.get("value") or None, effect=taint.get("effect"))
        for taint in sorted(node.taints, key=lambda taint: str(taint.get("key")))
        if taint.get("key") and taint.get("effect") != "PreferNoSchedule"
        if not _PASSING.match(str(taint["key"])) and taint["key"] not in GPU_RESOURCES.values()
    ]


def _selector(nodes: Sequence[Node], every: Sequence[Node]) -> dict[str, str]:
    """Labels that all these nodes have, and that as few others as can be have too."""
    shared = dict(set.intersection(*(set(node.labels.items()) for node in nodes)))
    lasting = [key for key in _TELLING if key in shared]
    # The image depends on the architecture.
    selector = {_ARCHITECTURE: "arm64"} if shared.get(_ARCHITECTURE) == "arm64" else {}
    selector |= {key: shared[key] for key in shared.keys() & {_GKE_PROFILE}}
    selector |= {key: shared[key] for key in lasting[:1] if key != _ARCHITECTURE}
    names = {node.name for node in nodes}
    others = [node for node in every if node.name not in names and node.matches(selector)]
    for key in (*lasting, *sorted(shared, key=lambda key: (key.endswith("/hostname"), key))):
        if len(left := [node for node in others if node.labels.get(key) == shared[key]]) < len(others):
            selector[key], others = shared[key], left
    return selector


def _doubts(node: Node, is_ambiguous: bool) -> Iterator[str]:
    if is_ambiguous:
        yield "No label tells this node's pool from other nodes. Give it one, in `nodeSelector` too."
    if _has_devices(node) and not _model(node):
        yield "No label names a known model for the accelerators of this node's pool. Add its `gpuModel`."
    if node.has_gke_rdma and not node.offers_claims:
        yield f"rayform can use the RDMA of this node's pool only once that has the label {GKE_CLAIMS}=true."
    if node.rdma:
        yield "A node does not state its fabric's `kind`, nor the `networks` that it may need. Check both."


def _name(node: Node, pool: Json, taken: dict[str, Json]) -> str:
    of_cloud = next(filter(None, map(node.labels.get, _POOL_NAMES)), None)
    given = (
        of_cloud
        or pool.get("gpuModel")
        or node.labels.get(TYPE_LABEL)
        or ("gpu" if "gpus" in pool else "cpu")
    )
    name = "-".join(re.findall("[a-z0-9]+", given.lower()))[:40].strip("-")
    name = name if name[:1].isalpha() and name not in ("head", "headgroup") else f"pool-{name}".strip("-")
    return next(
        each for each in (name, *(f"{name}-{n}" for n in range(2, len(taken) + 3))) if each not in taken
    )


def first_cluster(pools: dict[str, Json]) -> Json:
    """A cluster with a group for each pool of accelerators, or else for the largest pool."""
    names = [name for name, pool in pools.items() if pool.keys() & {"gpus", "devices"}]
    names = names or [max(pools, key=lambda name: pools[name]["nodes"] * pools[name]["cpu"])]
    return {"workers": {name: {"pool": name} for name in names}}
