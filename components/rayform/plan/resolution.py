"""Derives the plan from the spec. This always succeeds, and the rules then find what cannot work."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from packaging.version import Version
from pydantic import SecretStr

from rayform import spec
from rayform.catalog import versions
from rayform.catalog.images import version_in_tag
from rayform.findings import Path
from rayform.plan import devices, images, llm, ports
from rayform.plan.capacity import ON_KARPENTER, NodeCapacity
from rayform.plan.kubernetes import host_network, patches, pod_size, scratch
from rayform.plan.kubernetes.pod_size import Size
from rayform.plan.model import ClusterPlan, GroupPlan, JobPlan, Plan, group_resource
from rayform.plan.serve import probe_secrets
from rayform.spec.group import Placement
from rayform.spec.target import Machines
from rayform.spec.values import GI, MI

# The head's CPUs and GiB, by the least number of nodes. There are few steps, because crossing one restarts
# the head.
HEAD_SIZES = {4000: (32, 128), 2000: (16, 64), 1000: (8, 32), 100: (4, 16), 10: (2, 8), 0: (1, 4)}
# Job drivers run on the head, and one that imports PyTorch with its CUDA libraries takes gigabytes.
ACCELERATOR_HEAD_SIZE = Size(4, 16 * GI)
MEMORY_PER_CPU = 2 * GI
# Each node has this much of the resource that names its group, and each replica of a Serve deployment takes
# 1.
GROUP_AMOUNT = 10_000.0
# Ray's own defaults.
OBJECT_STORE_SHARE = 0.3
OBJECT_STORE_CAP = 200 * 10**9
# The head keeps a record of each finished task for the dashboard, by default of 100,000.
HEAD_ENV = {"RAY_task_events_max_num_task_in_gcs": "10000"}
# Curator's shuffles get a larger store that spills sooner and through more workers, and longer timeouts for a
# full network.
CURATOR_STORE_SHARE = 0.4
CURATOR_ENV = {
    "RAY_object_spilling_threshold": "0.7",
    "RAY_max_io_workers": "8",
    "RAY_object_manager_pull_timeout_ms": "60000",
    "RAY_health_check_failure_threshold": "10",
    # Curator's executor lists all actors through the state API, which stops at 10,000 otherwise.
    "RAY_MAX_LIMIT_FROM_API_SERVER": "40000",
    "RAY_MAX_LIMIT_FROM_DATA_SOURCE": "40000",
}


def resolve(stack: spec.Stack, pools: Mapping[str, Machines | NodeCapacity]) -> Plan:
    """The plan on a target whose pools are described by hand."""
    capacities = {name: NodeCapacity.of(pool) for name, pool in pools.items()}
    return assemble(
        stack, [resolve_cluster(stack, *item, capacities) for item in cluster_specs(stack)], capacities
    )


def cluster_specs(stack: spec.Stack) -> Iterator[tuple[Path, spec.Cluster]]:
    """Every cluster block, wherever it stands."""
    yield from ((("clusters", name), cluster) for name, cluster in sorted(stack.clusters.items()))
    for key, workloads in (("services", stack.services), ("jobs", stack.jobs)):
        for name in sorted(workloads):
            if isinstance(own := workloads[name].cluster, spec.Cluster):
                yield (key, name, "cluster"), own


def assemble(stack: spec.Stack, clusters: Iterable[ClusterPlan], pools: dict[str, NodeCapacity]) -> Plan:
    at = {cluster.path: cluster for cluster in clusters}
    named = tuple(cluster for cluster in at.values() if cluster.owner == "cluster")
    services = (
        llm.service_plan(n, s, at["services", n, "cluster"]) for n, s in sorted(stack.services.items())
    )
    jobs = []
    for name, job in sorted(stack.jobs.items()):
        if isinstance(job.cluster, spec.Cluster):
            jobs.append(JobPlan(name, job, at["jobs", name, "cluster"]))
        elif len(found := [cluster for cluster in named if job.cluster in (None, cluster.name)]) == 1:
            jobs.append(JobPlan(name, job, found[0]))
    settings = (stack.monitoring, stack.verify, pools, stack.accept, stack.site)
    # A service's cluster also gets the applications that were derived, since the gate runs their probes.
    served = (replace(each, cluster=replace(each.cluster, service=each.spec)) for each in services)
    return Plan(
        stack.target, named, tuple(served), tuple(jobs), *settings, teams=stack.teams, removed=stack.removed
    )


def head_size(nodes: int) -> tuple[int, int]:
    return next((cpu, gib * GI) for start, (cpu, gib) in HEAD_SIZES.items() if nodes >= start)


def resolve_cluster(
    stack: spec.Stack,
    at: Path,
    cluster: spec.Cluster,
    pools: Mapping[str, NodeCapacity],
    adds_pools: bool = False,
) -> ClusterPlan:
    """With `adds_pools`, the caller gives each group that names no pool a machine of its size."""
    service = stack.services[str(at[1])] if at[0] == "services" else None
    owner = stack.jobs[str(at[1])] if at[0] == "jobs" else service
    accepted = {*stack.accept, *(owner.accept if owner else ()), *cluster.accept}
    applications = service.applications.values() if service else ()
    asked_for = {deployment.group for app in applications for deployment in app.deployments.values()}
    models = [app.llm for app in applications if app.llm]
    asked_for |= {model.group for model in models}
    asked_for |= {name for name, workers in cluster.workers.items() if workers.prove_scale_up}
    image = cluster.head.image or cluster.image
    stated = cluster.ray_version or version_in_tag(image)
    version = stated or versions.RAY
    has_auth = Version(version) >= versions.RAY_WITH_TOKEN_AUTH
    auth = has_auth if cluster.auth is None else cluster.auth
    shared_env = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token" if auth else "disabled"}
    period = _milliseconds(cluster.head.resource_report_period)
    shared_env |= _present(RAY_raylet_report_resources_period_milliseconds=period)
    shared_env |= CURATOR_ENV if cluster.curator else {}
    share = CURATOR_STORE_SHARE if cluster.curator else OBJECT_STORE_SHARE

    version_is_known = bool(stated or not image)
    in_pods = stack.target.runs_pods
    overrides = patches.cluster_overrides(cluster, owner)
    named = (pools.get(each.pool or "") for each in (cluster.head, *cluster.workers.values()))
    # Where Karpenter runs, a group without a pool may land on one of its nodes too.
    without_pool = ON_KARPENTER if any(pool and pool.by_karpenter for pool in named) else {}

    def group(name: str, path: Path, group: spec.Group, default: Size, own_sidecars: Size) -> GroupPlan:
        pool = pools.get(group.pool or "")
        patch = patches.PodPatch.of(name, group, overrides) if in_pods else patches.PodPatch()
        sidecars = pod_size.sidecars(patch, own_sidecars)
        gpus = devices.whole_gpus(group, pool, patch)
        size = pod_size.of_ray(group, pool, gpus, default, sidecars)
        placement = _placement(group, pool.placement if pool else None)
        held = devices.Devices(gpus=gpus)
        if in_pods:
            held = devices.of_pod(group, pool, patch, gpus, size)
            held = held.labelled() if version_is_known and devices.takes_labels(version) else held
        vendor = group.gpu_vendor or patch.gpu_vendor or (pool.gpu_vendor if pool else "nvidia")
        machine = images.Machine.of(pool, placement, patch, held, vendor)
        is_head = name == spec.HEAD
        stock = images.for_models(version) if models else images.default(cluster, version, machine, is_head)
        image = group.image or cluster.image or stock

        custom = held.ray_resources(group) | group.resources
        custom |= {group_resource(name): GROUP_AMOUNT} if name in asked_for else {}
        store = _object_store(group, size.memory, share, in_pods)
        params = _start_params(group, size, held, custom, store)
        if cluster.curator and params["num-cpus"] == "0":
            # Curator's executor takes one CPU on every node to watch it. No stage fits beside that.
            params["num-cpus"] = "1"
        if name == spec.HEAD and Version(version) < versions.RAY_WITH_ANY_AGENT_PORT:
            # An older Ray looks for a job's log at the usual port, whichever port the agent was given.
            params.setdefault(ports.OPTIONS["dashboardAgent"], str(ports.NODE_DEFAULTS["dashboardAgent"]))
        params = dict(sorted((params | group.ray_start_params).items()))

        disk = scratch.disk_request(cluster, group, pool, patch, size.memory, params) if in_pods else None
        derived = shared_env | (HEAD_ENV if is_head else {}) | (pool.env if pool else {})
        derived |= scratch.disk_guard(pool) if disk else {}
        derived |= host_network.env(patch, derived)
        env = {**derived, **_tuning(group), **cluster.env, **group.env}
        env |= probe_secrets(service) if service and is_head else {}
        overhead = pod_size.beyond_ray(patch, size, pod_size.NOTHING)
        pod = size.plus(pod_size.beyond_ray(patch, size, own_sidecars))
        return GroupPlan(
            name=name,
            path=path,
            spec=group,
            replicas=_replicas(group, pool),
            cpu=size.cpu,
            memory=size.memory,
            gpus=gpus,
            gpu_vendor=vendor,
            image=image,
            # Ray's own images are known to run as a user other than root.
            restricted=bool(version_in_tag(image)) if cluster.restricted is None else cluster.restricted,
            placement=placement,
            capacity=pool,
            accepted=frozenset({*accepted, *group.accept}),
            pod_additions=pool.pod_additions if pool else without_pool,
            env={key: value for key, value in sorted(env.items()) if isinstance(value, str)},
            secret_env={key: value for key, value in sorted(env.items()) if isinstance(value, SecretStr)},
            referenced_env={
                key: value for key, value in sorted(env.items()) if isinstance(value, spec.SecretKey)
            },
            start_params=params,
            devices=held,
            patch=patch,
            overhead_cpu=overhead.cpu,
            overhead_memory=overhead.memory,
            pod_cpu=pod.cpu,
            pod_memory=pod.memory,
            ephemeral_storage=disk,
        )

    shipper = pod_size.SHIPPER_SIZE if stack.logs and in_pods else pod_size.NOTHING
    workers = tuple(
        group(key, (*at, "workers", key), value, _default_worker_size(value), shipper)
        for key, value in sorted(cluster.workers.items())
    )
    autoscaled = any(worker.replicas.min != worker.replicas.max for worker in workers)
    beside_head = pod_size.head_sidecars(cluster, autoscaled, overrides) if in_pods else pod_size.NOTHING
    beside_head = beside_head.plus(shipper)
    size = Size(*head_size(1 + sum(worker.replicas.max for worker in workers)))
    if in_pods and _needs_larger_head(stack, cluster, workers, adds_pools):
        size = max(size, ACCELERATOR_HEAD_SIZE)
    head = group(spec.HEAD, (*at, "head"), cluster.head, size, beside_head)
    return ClusterPlan(
        name=str(at[1]),
        spec=cluster,
        ray_version=version,
        version_is_known=version_is_known,
        auth=auth,
        head=head,
        workers=tuple(sorted(workers, key=_largest_first)),
        path=at,
        service=service,
        monitoring=stack.monitoring,
        logs=stack.logs if in_pods else None,
        target=stack.target,
        checked_every=None if at[0] == "jobs" or cluster.join or cluster.suspend else stack.verify.every,
    )


def _default_worker_size(group: spec.Workers) -> Size:
    return Size(1, math.ceil(group.cpu or 1) * MEMORY_PER_CPU)


def _needs_larger_head(
    stack: spec.Stack, cluster: spec.Cluster, workers: tuple[GroupPlan, ...], adds_pools: bool
) -> bool:
    """Whether accelerators enlarge the head.

    Where it may find no room, the rule `small-head` warns instead.
    """
    head = cluster.head
    has_accelerators = any(worker.devices.has_accelerators for worker in workers)
    if cluster.join or not (head.gpus or head.neuron_devices or has_accelerators):
        return False
    if head.pool:
        groups = (
            group for _, other in cluster_specs(stack) for group in (other.head, *other.workers.values())
        )
        return sum(group.pool == head.pool for group in groups) == 1
    # Beside a `NodePool` that is used on its own, a head without a pool lands on a small system node.
    is_beside_node_pools = any(worker.capacity and worker.capacity.instance_types for worker in workers)
    return adds_pools or not is_beside_node_pools


def _object_store(group: spec.Group, memory: int, share: float, in_pods: bool) -> int:
    default = min(memory * share, OBJECT_STORE_CAP)
    if in_pods and group.shared_memory and not group.object_store.plasma_directory:
        default = min(default, group.shared_memory / 2)
    return group.object_store.size or int(default) // MI * MI


def _largest_first(group: GroupPlan) -> tuple[float, float, float, str]:
    """Orders groups by size, or a small pod could take the only machine that holds a large one."""
    return (-group.gpus, -group.cpu, -group.memory, group.name)


def _replicas(group: spec.Group, pool: NodeCapacity | None) -> spec.Replicas:
    if not isinstance(group, spec.Workers):
        return spec.Replicas(min=1, max=1)
    return group.replicas or (pool.nodes if pool else spec.Replicas(min=1, max=1))


def _placement(group: Placement, pool: Placement | None) -> Placement:
    pool = pool or Placement()
    return Placement(
        node_selector=pool.node_selector | group.node_selector,
        tolerations=tuple(dict.fromkeys(pool.tolerations + group.tolerations)),
        runtime_class=group.runtime_class or pool.runtime_class,
    )


def _present(**values: object) -> dict[str, str]:
    return {key: str(value) for key, value in values.items() if value is not None}


def _milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


def _tuning(group: spec.Group) -> dict[str, str]:
    return _present(
        RAY_memory_usage_threshold=group.memory_monitor.threshold,
        RAY_memory_monitor_refresh_ms=_milliseconds(group.memory_monitor.refresh),
        RAY_object_spilling_threshold=group.object_store.spill_threshold,
        RAY_DASHBOARD_MAX_EVENTS_TO_CACHE=group.event_cache_size if isinstance(group, spec.Head) else None,
    )


def _start_params(
    group: spec.Group, size: Size, held: devices.Devices, custom: dict[str, float], store_size: int
) -> dict[str, str]:
    head = group if isinstance(group, spec.Head) else None
    works = head is None or (held.has_accelerators if head.run_tasks is None else head.run_tasks)
    store = group.object_store
    # Ray's autoscaler exits on an amount written as 1.0, so whole amounts become integers.
    whole = {name: int(amount) if amount % 1 == 0 else amount for name, amount in custom.items()}
    params = _present(
        num_cpus=math.ceil(size.cpu) if works else 0,
        num_gpus=held.ray_gpus if works else 0,
        memory=size.memory,
        object_store_memory=store_size,
        resources=json.dumps(whole, sort_keys=True) if custom else None,
        plasma_directory=store.plasma_directory,
        object_spilling_directory=store.spill_directory,
        temp_dir=group.temp_directory,
        include_dashboard="false" if head and not head.dashboard else None,
    )
    if (isolation := group.resource_isolation) and isolation.enabled:
        params |= _present(
            enable_resource_isolation="true",
            system_reserved_cpu=isolation.reserved_cpu,
            system_reserved_memory=isolation.reserved_memory,
            cgroup_path=isolation.cgroup_path,
        )
    params = {key.replace("_", "-"): value for key, value in params.items()}
    chosen = group.ports.model_dump(by_alias=True, exclude_none=True)
    params |= {option: str(chosen[key]) for key, option in ports.OPTIONS.items() if key in chosen}
    if span := group.ports.workers:
        params |= dict(zip(ports.WORKER_OPTIONS, (str(span.min), str(span.max)), strict=True))
    return params
