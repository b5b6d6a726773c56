"""Scratch space that is too small, and volumes that the pods cannot share."""

from collections.abc import Iterator

from rayform.findings import Finding, Path
from rayform.plan import ClusterPlan, GroupPlan
from rayform.plan.kubernetes import scratch
from rayform.plan.kubernetes.objects import amount
from rayform.spec.values import show_bytes

# The usual names of classes whose volumes attach to one node: on EKS, GKE, AKS and k3s.
_BLOCK_CLASSES = ("gp2", "gp3", "ebs-sc", "standard-rwo", "premium-rwo", "managed-csi", "local-path")
_OWN_OR_SHARED = "Give each pod a volume with the group's `disks`, or use a class that can be ReadWriteMany."


def findings(cluster: ClusterPlan) -> Iterator[Finding]:
    yield from _claims(cluster)
    for group in cluster.members:
        yield from _shared_memory(group)
        yield from _spill_space(cluster, group)
        for path in sorted(group.spec.disks.keys() & {*cluster.spec.mounts, "/dev/shm"}):
            message = "Another volume is mounted at this path already."
            yield Finding("invalid-value", (*group.path, "disks", path), message, "Choose another path.")


def _claims(cluster: ClusterPlan) -> Iterator[Finding]:
    groups = [group for group in cluster.groups if group.replicas.max]
    pods = sum(group.replicas.max for group in groups)
    for at, mount in cluster.spec.mounts.items():
        if not (new := mount.create):
            continue
        path: Path = (*cluster.path, "mounts", at, "create")
        if new.access_mode == "ReadWriteOnce" and pods > 1:
            message = f"Up to {pods} pods mount this claim, and a ReadWriteOnce volume attaches to one node."
            path, spread = (*path, "accessMode"), _need_several_nodes(groups)
            yield Finding(
                "single-writer-claim", path, message, _OWN_OR_SHARED, "error" if spread else "warning"
            )
        elif new.access_mode != "ReadWriteOnce" and new.storage_class in _BLOCK_CLASSES:
            message = (
                f"A class named {new.storage_class} usually makes disks that cannot be {new.access_mode}."
            )
            yield Finding("single-writer-claim", (*path, "storageClass"), message, _OWN_OR_SHARED, "warning")


def _need_several_nodes(groups: list[GroupPlan]) -> bool:
    """Whether the pods certainly need several nodes. On one node they can share a ReadWriteOnce volume."""
    running = [(group, group.capacity) for group in groups if group.capacity and group.replicas.min]
    node_groups = {group.spec.pool for group, pool in running if pool.instance_types}
    return len(node_groups) > 1 or any(
        group.replicas.min * group.cpu > pool.cpu or group.replicas.min * group.memory > pool.memory
        for group, pool in running
    )


def _shared_memory(group: GroupPlan) -> Iterator[Finding]:
    size, path = group.spec.shared_memory, (*group.path, "sharedMemory")
    if size is None:
        return
    if size < group.object_store and "plasma-directory" not in group.start_params:
        message = f"/dev/shm must hold the object store of {show_bytes(group.object_store)} too."
        yield Finding("small-shm", path, message, "Raise it, or lower `objectStore.size`.")
    elif size > group.memory:
        message = f"What is in /dev/shm counts against the pod's memory, which is {show_bytes(group.memory)}."
        yield Finding("small-shm", path, message, "Lower it, or raise `memory`.", "warning")


def _spill_space(cluster: ClusterPlan, group: GroupPlan) -> Iterator[Finding]:
    store, pool = group.object_store, group.capacity
    if not group.resources["CPU"]:
        return
    folder = scratch.spill_directory(cluster.spec, group.start_params)
    for at, disk in group.spec.disks.items():
        if folder.is_relative_to(at) and disk.size < store:
            message = f"Ray spills an object store of {show_bytes(store)} to this disk, which is smaller."
            fix = "Raise its `size`, or lower `objectStore.size`."
            yield Finding("small-disk", (*group.path, "disks", at, "size"), message, fix, "warning")
    if not pool or pool.ephemeral_storage is None:
        return
    if not scratch.spills_to_node(cluster.spec, group.spec, group.patch, group.start_params):
        return
    if (room := group.spec.ephemeral_storage or scratch.disk_share(pool, group.memory)) < store:
        message = (
            f"The object store has {show_bytes(store)}, and a pod has {show_bytes(room)} of its node's disk "
            "to spill it to."
        )
        fix = "Raise the pool's `disk`, spill to one of the group's `disks`, or lower `objectStore.size`."
        yield Finding("small-disk", group.path, message, fix, "warning")
    if (amount(group.env.get(scratch.DISK_GUARD)) or 0) >= scratch.EKS_EVICTION:
        message = "The kubelet evicts pods once the disk is 90% full, so this guard of Ray's would never act."
        path = (*(group.path if scratch.DISK_GUARD in group.spec.env else cluster.path), "env")
        yield Finding("small-disk", (*path, scratch.DISK_GUARD), message, "Remove it.", "warning")
