"""Joins the end of an attempt with what has happened to its nodes."""

from __future__ import annotations

import re
from typing import NamedTuple

from .errands import Errands
from .host import Host
from .ray_api import Json, Ray, group_of
from .record import Attempt, Order

OWN_ERROR = "the job's own error"
# These checks only look. The others take free GPUs for a moment.
_LOOKING = ["tasks", "gpu-health", "efa", "rdma"]
_TRYING = ["gpus", "gpu-speed", "all-reduce"]
# A collective waits for a lost rank for up to half an hour. A job that has run on for longer got over it.
_WINDOW_SECONDS = 2100
# A job can also fail for a node that it was about to use. Ray's errors then have these words.
_OF_A_NODE = re.compile(
    "ActorDied|ActorUnavailable|NodeDied|ObjectLost|OwnerDied|Timeout|[Pp]lacement.?[Gg]roup"
)


class Verdict(NamedTuple):
    blame: str
    text: str


class Fault(NamedTuple):
    check: str
    seen: str
    node: Json | None = None
    """The node's result, if the check names one."""


def faults_of(errands: Errands, order: Order, is_thorough: bool) -> list[Fault]:
    if not (plan := order.checks):
        return []
    names = _LOOKING + _TRYING * is_thorough if order.is_gated else _LOOKING[:1]
    faults = []
    for result in errands.run({"plan": plan, "only": names}, 5 * plan["all_reduce_timeout"] + 60):
        if result.get("outcome") == "fail" and result["name"] not in plan["tolerate"]:
            nodes = [node for node in result["nodes"] if node["outcome"] == "fail"]
            faults += [Fault(result["name"], node["seen"], node) for node in nodes]
            faults += [] if nodes else [Fault(result["name"], result["seen"])]
    return faults


def _name(host: Host, group: str, node_id: str, address: str) -> str:
    return f"node {node_id[:6]} of group {group or 'workers'} {host.describe(address)}"


def told(host: Host, faults: list[Fault]) -> str:
    def one(fault: Fault) -> str:
        node = fault.node
        where = _name(host, node["group"], node["id"], node["address"]) if node else "the cluster"
        return f"{where} fails the check {fault.check}: {fault.seen.partition(chr(10))[0][:500]}"

    return "; ".join(map(one, faults[:3])) + (f"; and {len(faults) - 3} more" if faults[3:] else "")


def _fate(node: Json) -> str:
    said = str(node.get("state_message")).lower()
    if "preempt" in said:
        return "was preempted"
    return "was drained" if "sigterm" in said or "drain" in said else "was lost"


class Inquiry:
    def __init__(self, ray: Ray, host: Host, order: Order, attempt: Attempt, job: Json, tail: str) -> None:
        self._ray, self._host, self._order, self._attempt, self._job = ray, host, order, attempt, job
        self._speaks_of_nodes = bool(_OF_A_NODE.search(tail))

    @property
    def may_be_a_machine(self) -> bool:
        """A command that starts no Ray driver and holds no GPU has used only the node that it ran on."""
        return bool(self._job.get("job_id") or self._job.get("entrypoint_num_gpus")) or (
            self._job.get("driver_exit_code") is None and "runtime_env" not in str(self._job.get("message"))
        )

    def _has_used(self, node_id: str) -> bool:
        if node_id == self._job.get("driver_node_id"):
            return True
        if not (driver := self._job.get("job_id")):
            return False
        if self._order.owns or self._speaks_of_nodes:
            return True
        return any(self._ray.listed(kind, job_id=driver, node_id=node_id) for kind in ("actors", "tasks"))

    def of_lost_nodes(self, last_output: float) -> Verdict | None:
        since = max(self._attempt.started, last_output - _WINDOW_SECONDS)
        dead = [
            node
            for node in self._ray.listed("nodes", state="DEAD")
            if (node.get("end_time_ms") or 0) / 1000 > since and "idle" not in str(node.get("state_message"))
        ]
        # Nodes often die together, and the first of them tells the cause.
        for node in sorted(dead, key=lambda node: node["end_time_ms"]):
            if self._has_used(node["node_id"]):
                name = _name(self._host, group_of(node), node["node_id"], node["node_ip"])
                if self._host.ran_out_of_memory(node["node_ip"]):
                    return Verdict("job", f"{OWN_ERROR}: {name} ran out of memory")
                return Verdict("machine", f"{name} {_fate(node)}")
        return None

    def of_faults(self, faults: list[Fault]) -> Verdict | None:
        own = [fault for fault in faults if fault.node and self._has_used(fault.node["id"])]
        return Verdict("machine", told(self._host, own)) if own else None
