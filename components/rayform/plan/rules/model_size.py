"""Whether a group can hold the model of an `llm` block."""

from collections.abc import Iterator

from packaging.version import Version

from rayform import spec
from rayform.catalog import gpus, images
from rayform.findings import Finding, suggest
from rayform.plan import llm
from rayform.plan.model import ClusterPlan, GroupPlan, ServicePlan
from rayform.spec.values import GI, show_bytes

# Ray's image with vLLM takes about this much of a node's disk.
_IMAGE_BYTES = 30 * GI


def findings(service: ServicePlan) -> Iterator[Finding]:
    groups = {group.name: group for group in service.cluster.groups}
    for name, application in service.spec.applications.items():
        path = (*service.path, "applications", name, "llm")
        if not (model := application.llm):
            continue
        if not (group := groups.get(model.group)):
            message = f"The service's cluster has no group {model.group}."
            yield Finding("unknown-group", (*path, "group"), message, suggest(model.group, groups))
            continue
        yield from _image(service.cluster, group)
        fit = _on_gpus(model, group) if group.resources["GPU"] else _on_cpus(model, group)
        for message, fix in (
            *fit,
            *_cpus(model, service.cluster, group),
            *_disk(model, service.cluster, group),
        ):
            yield Finding("model-does-not-fit", path, message, fix)


def _size(model: spec.Llm) -> str:
    return f"The weights of {model.model} take about {model.weight_bytes / 1e9:.3g} GB"


def _on_gpus(model: spec.Llm, group: GroupPlan) -> Iterator[tuple[str, str]]:
    on_node, spread = int(group.resources["GPU"]), llm.layout(model, group)
    if not (each := llm.gpu_bytes(group)) and not model.gpus:
        yield (
            f"rayform does not know the memory of group {group.name}'s GPUs.",
            "Set its `gpuModel`, or `llm.gpus`.",
        )
        return
    if each and spread.gpus < (fewest := llm.Layout.of(llm.fewest_gpus(model, each), on_node).gpus):
        yield (
            f"{_size(model)}, which is too much for {spread.gpus} GPU(s).",
            f"Set `gpus: {fewest}`, or leave it out.",
        )
        return
    replicas = max(1, model.replicas.min)
    nodes = -(-replicas * spread.pipeline // (on_node // spread.tensor))
    if nodes > group.replicas.max:
        message = (
            f"{_size(model)}, so {replicas} replica(s) need {replicas * spread.gpus} GPU(s). "
            f"Group {group.name} can have {group.replicas.max} node(s) with {on_node} each."
        )
        ways = [f"Give the group {nodes} nodes"]
        have = on_node * group.replicas.max // replicas
        larger = sorted(gpus.MODELS.items(), key=lambda item: item[1].memory_gb)
        enough = (
            name
            for name, gpu in larger
            if llm.Layout.of(llm.fewest_gpus(model, gpu.memory_gb * 1e9), on_node).gpus <= have
        )
        ways += [f"give it {name} GPUs" for name in enough if not model.gpus][:1]
        yield message, f"{', '.join(ways)}, or serve a smaller or quantized model."


def _on_cpus(model: spec.Llm, group: GroupPlan) -> Iterator[tuple[str, str]]:
    if (needed := model.weight_bytes / llm.WEIGHT_SHARE) > group.memory:
        message = f"{_size(model)}. Group {group.name} has no GPU, and {show_bytes(group.memory)} of memory."
        yield message, f"Give the group GPUs, or `memory: {needed // GI + 1:.0f}Gi`."


def _cpus(model: spec.Llm, cluster: ClusterPlan, group: GroupPlan) -> Iterator[tuple[str, str]]:
    """Ray gives a CPU to each replica's server, to its engine if that has no GPU, and to the ingress."""
    others = any(each.resources["CPU"] and each.replicas.max for each in cluster.groups if each is not group)
    needed = max(1, model.replicas.min) * (1 if group.resources["GPU"] else 2) + (not others)
    if group.replicas.max and needed > (has := group.resources["CPU"] * group.replicas.max):
        message = f"Serve needs {needed} CPUs for this model, and group {group.name} can have {has:g}."
        yield message, f"Give the group `cpu: {-(-needed // group.replicas.max)}` or more."


def _disk(model: spec.Llm, cluster: ClusterPlan, group: GroupPlan) -> Iterator[tuple[str, str]]:
    disk = group.capacity.ephemeral_storage if group.capacity else None
    is_on_node = not (model.model.startswith("/") or llm.shared_cache(model, cluster, group))
    if disk and is_on_node and (needed := model.weight_bytes + _IMAGE_BYTES) > disk:
        message = f"{_size(model)}, and do not fit beside the image on the node's disk of {show_bytes(disk)}."
        yield message, f"Give the cluster a mount, or the pool a disk with {needed // GI + 1:.0f}Gi free."


def _image(cluster: ClusterPlan, group: GroupPlan) -> Iterator[Finding]:
    if Version(cluster.ray_version) < images.RAY_WITH_CURRENT_LLM:
        message = f"An `llm` block needs Ray {images.RAY_WITH_CURRENT_LLM} or later."
        yield Finding(
            "llm-image",
            (*cluster.path, "rayVersion"),
            message,
            "Raise the version, or write `importPath` and `args`.",
        )
    stock = {each.name: images.StockImage.parse(each.image) for each in (cluster.head, group)}
    if not cluster.target.runs_pods:
        return
    for each in (cluster.head, group):
        if (image := stock[each.name]) and image.name != "ray-llm":
            yield Finding(
                "llm-image",
                (*each.path, "image"),
                f"{each.image} has no vLLM.",
                "Leave the image out, or use `ray-llm`.",
            )
    if stock[group.name] and not (group.resources["GPU"] and group.gpu_vendor == "nvidia"):
        message = "The vLLM in Ray's image runs only on NVIDIA's GPUs."
        yield Finding(
            "llm-image", group.path, message, "Give the cluster an `image` with a vLLM for these machines."
        )
