"""Checks the network within a group: by an all-reduce, or through libfabric where EFA has no GPUs."""

from __future__ import annotations

import json
from typing import NamedTuple

import ray
from ray.experimental.internal_kv import _internal_kv_get, _internal_kv_put

from .checks import CONNECTED, Check, Result, count, listed
from .cluster import FEW, Cluster, Node, on
from .free import GpusTaken, holding_gpus, idle_gpus
from .nccl import EFA
from .pingpong import ping_pong
from .plan import Group, Plan
from .rank import Rank, free_port

EXPECTED = "an all-reduce gives the right sum, over EFA where that is declared"
_IMAGE = "`rayform image STACK` prints a Dockerfile that has it"
_OPT_OUT = "To deploy without this proof, set `allReduce: false` on the group."
_NETWORK = "check that the nodes can reach each other; EFA's security group must admit itself both ways"
_KV_NAMESPACE = b"rayform"


class Trial(NamedTuple):
    """One run on some of a group's nodes. The last one is kept in Ray's key-value store."""

    nodes: list[str]
    fault: str = ""
    what: str = ""
    """For example "on 16 ranks"."""
    bandwidth: float = 0
    networks: tuple[str, ...] = ()
    complaints: tuple[str, ...] = ()


def _gpus(group: Group) -> int:
    return int(group.resources.get("GPU", 0))


def _run_ranks(cluster: Cluster, group: Group, nodes: list[Node]) -> Trial:
    gpus, ids, timeout = _gpus(group), [node.id for node in nodes], cluster.check_timeout
    # Each GPU gets a rank, because a single rank would use only the EFAs next to its own GPU.
    places = [node for node in nodes for _ in range(gpus or 1)]
    with holding_gpus(cluster, Rank, [(node, min(gpus, 1)) for node in places]) as actors:
        ranks = list(zip(places, actors))
        vendor, host = group.gpu_vendor if gpus else None, nodes[0].info["NodeManagerAddress"]
        loads = [(node, actor.load.remote(vendor, host, 2 * timeout)) for node, actor in ranks]
        _, faults = cluster.gather_together(loads, 2 * timeout)
        if not faults:
            rendezvous = actors[0].rendezvous.remote()
            calls = [
                (node, actor.all_reduce.remote(rank, len(ranks), rendezvous))
                for rank, (node, actor) in enumerate(ranks)
            ]
            answers, faults = cluster.gather_together(calls, 3 * timeout)
    if faults:
        return Trial(ids, listed(faults))
    return Trial(
        ids,
        what=f"on {count(len(ranks), 'rank')}",
        bandwidth=min(answer["bandwidth"] for answer in answers),
        networks=tuple(sorted({answer["network"] for answer in answers})),
        complaints=tuple(dict.fromkeys(line for answer in answers for line in answer["complaints"])),
    )


def _run_ping_pong(cluster: Cluster, nodes: list[Node]) -> Trial:
    """Gloo knows only TCP, and NCCL needs GPUs. So each node exchanges messages with one other."""
    ids, rates, timeout = [node.id for node in nodes], [], cluster.check_timeout
    for server, client in zip(nodes[::2], [*nodes[1::2], nodes[0]]):
        # Checking the data slows it down, so the rate is taken from a second run.
        for check_data in (True, False):
            port = ray.get(on(server.id, free_port).remote(), timeout=timeout)
            calls = [
                (node, on(node.id, ping_pong).remote("efa", address, port, check_data, timeout))
                for node, address in ((server, None), (client, server.info["NodeManagerAddress"]))
            ]
            answers, faults = cluster.gather(calls, 2 * timeout)
            if faults:
                return Trial(ids, listed(faults))
        rates += [rate for _, rate in answers]
    what = f"by fi_pingpong on one EFA of each of {count(len(nodes), 'node')}"
    return Trial(ids, what=what, bandwidth=min(rates), networks=(EFA,))


def _needs(group: Group) -> str:
    if not _gpus(group):
        return "libfabric from the EFA installer" if group.efas else "PyTorch"
    return "NCCL, libfabric and aws-ofi-nccl" if group.efas else "NCCL"


def verdict(name: str, group: Group, trial: Trial, floor: float | None) -> Result:
    def failed(seen: str, fix: str) -> Result:
        return Result("fail", EXPECTED, seen, f"{fix} {_OPT_OUT}")

    image = f"The group needs {_needs(group)}: {_IMAGE}."
    if trial.fault:
        return failed(trial.fault, f"{image} If it has that, {_NETWORK}.")
    seen = f"group {name}: {trial.bandwidth / 1e9:.2f} GB/s over {' and '.join(trial.networks)} {trial.what}"
    if group.efas and list(trial.networks) != [EFA]:
        seen = "\n".join([f"{seen}, where EFA was declared", *trial.complaints[:4]])
        return failed(seen, f"{image} If it has that, look for a variable of NCCL or libfabric in `env`.")
    if len(trial.nodes) < 2:
        # A group that can never have a second node has nothing more to prove.
        outcome = "skipped" if group.max > 1 else "pass"
        return Result(outcome, EXPECTED, f"{seen}; it has one node, so no link between nodes was tried")
    if floor and trial.bandwidth < floor:
        asked = f"`verify.thresholds.minBusBandwidth` asks for {floor / 1e9:g} GB/s."
        return failed(f"{seen}, which is too slow", f"{asked} Find the slow node or link.")
    return Result("pass", EXPECTED, seen)


def _while_busy(cluster: Cluster, name: str, nodes: list[Node], stored: bytes | None) -> Result:
    """Goes by the last trial while a job holds the GPUs, so that starting a job cannot hide a failure."""
    busy, alive = f"group {name}'s GPUs are in use", {node.id for node in nodes}
    group = cluster.groups[name]
    if stored:
        trial = Trial(**json.loads(stored))
        last = verdict(name, group, trial, cluster.plan.thresholds.min_bus_bandwidth)
        # A failure may have been the fault of a node that has since been replaced.
        if last.outcome == "fail" and alive.issuperset(trial.nodes):
            return last._replace(seen=f"{busy}, and its last all-reduce failed: {last.seen}")
        if last.outcome == "pass" and alive.intersection(trial.nodes):
            return Result("skipped", EXPECTED, f"{busy}, and its last all-reduce passed: {last.seen}")
    # The GPUs of a service or an autoscaled group are taken before any gate can run, so those only warn.
    outcome = "warn" if cluster.plan.applications or group.min != group.max else "fail"
    fix = f"Run `pulumi up` or `rayform verify STACK` when the GPUs are free. {_OPT_OUT}"
    return Result(outcome, EXPECTED, f"{busy}, and no all-reduce has proven these nodes", fix)


def _check_group(cluster: Cluster, name: str, group: Group) -> Result:
    nodes, gpus = [node for node in cluster.nodes if node.group == name], _gpus(group)
    if not nodes:
        return Result("skipped", EXPECTED, f"group {name} has no node running")
    key = f"all-reduce/{cluster.plan.site or ''}/{name}"
    idle = [node for node in nodes if not gpus or idle_gpus(cluster)[node.id] >= gpus]
    try:
        if len(idle) < min(2, len(nodes)):
            raise GpusTaken
        if group.efas and not gpus:
            trial = _run_ping_pong(cluster, idle[:FEW])
        else:
            trial = _run_ranks(cluster, group, idle[:FEW])
    except GpusTaken:
        return _while_busy(cluster, name, nodes, _internal_kv_get(key, namespace=_KV_NAMESPACE))
    _internal_kv_put(key, json.dumps(trial._asdict()), namespace=_KV_NAMESPACE)
    result = verdict(name, group, trial, cluster.plan.thresholds.min_bus_bandwidth)
    if result.outcome == "pass" and len(trial.nodes) < len(nodes):
        return result._replace(seen=f"{result.seen} ({len(trial.nodes)} of {len(nodes)} nodes)")
    return result


def _groups_to_check(plan: Plan) -> dict[str, Group]:
    return {name: group for name, group in plan.groups.items() if group.all_reduce}


@Check("all-reduce", 170, applies=_groups_to_check, needs=CONNECTED, weight="medium")
def check_all_reduce(cluster: Cluster) -> Result:
    results = [_check_group(cluster, name, group) for name, group in _groups_to_check(cluster.plan).items()]
    results.sort(key=lambda result: ("fail", "warn", "skipped", "pass").index(result.outcome))
    return results[0]._replace(seen=listed([result.seen for result in results]))
