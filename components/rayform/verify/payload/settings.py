"""Checks that each raylet runs with the settings of its group."""

from __future__ import annotations

import os
import re
from typing import Any, Iterator

from .checks import Check, Result, conclude, count
from .cluster import Cluster, Node
from .inventory import NO_PLAN
from .plan import Group


def _in_force(node: Node) -> dict[str, Any]:
    """The values that the raylet runs with, by the name of the `ray start` option that sets each."""
    flags = node.facts["flags"]
    command = flags.get("dashboard_agent_command") or flags.get("agent_command", "")
    agent = dict(re.findall(r"--([-\w]+)=(\S+)", command))
    isolated = "enable_resource_isolation" in (*node.facts["switches"], *flags)
    return {
        "memory": int(node.resources.get("memory", 0)),
        "object-store-memory": flags.get("object_store_memory"),
        "plasma-directory": flags.get("plasma_directory"),
        "object-spilling-directory": flags.get("fallback_directory"),
        "temp-dir": flags.get("temp_dir"),
        "port": flags.get("gcs-address", "").rpartition(":")[2],
        "node-manager-port": node.info["NodeManagerPort"],
        "object-manager-port": node.info["ObjectManagerPort"],
        "metrics-export-port": flags.get("metrics_export_port"),
        "runtime-env-agent-port": flags.get("runtime_env_agent_port"),
        "dashboard-agent-listen-port": agent.get("listen-port"),
        "dashboard-agent-grpc-port": agent.get("grpc-port"),
        "min-worker-port": flags.get("min_worker_port"),
        "max-worker-port": flags.get("max_worker_port"),
        "enable-resource-isolation": str(isolated).lower(),
    }


def _compare(node: Node, group: Group) -> Iterator[str | None]:
    """Yields one item for each setting: its fault, or None if it is as declared."""
    asked = dict(group.start_params)
    if node.facts["platform"] == "linux":  # Ray falls back to disk when /dev/shm is too small.
        asked.setdefault("plasma-directory", "/dev/shm")
    for option, value in _in_force(node).items():
        if option in asked and not (option.endswith("port") and asked[option] == "0"):
            same = os.path.normpath(str(value)) == os.path.normpath(asked[option])
            yield None if same else f"{option} is {value}, not {asked[option]}"

    labels, env = node.info.get("Labels", {}), node.facts["env"]
    for key, value in group.labels.items():
        yield None if labels.get(key) == value else f"the label {key} is {labels.get(key)}, not {value}"
    for name in group.secret_env:
        yield None if name in env else f"{name} is not set"
    for name, value in group.env.items():
        if name not in env:
            yield f"{name} is not set"
        elif name in node.facts["ignored"] and not group.any_variable:
            yield f"Ray {node.facts['ray']} has no setting {name}, and ignores it"
        else:
            # Shells and Ray add to search paths. The value found is not shown, as it may be a secret.
            same = value in env[name] if name.endswith(("PATH", "PRELOAD")) else value == env[name]
            yield None if same else f"{name} has another value"


@Check("settings", 70)
def check_settings(cluster: Cluster) -> Result:
    expected = "the stack's start options, labels and variables are in force"
    if not cluster.groups:
        return Result("skipped", expected, NO_PLAN)
    answering = [(node, group) for node, group in cluster.planned() if node.facts]
    found = [(node, fault) for node, group in answering for fault in _compare(node, group)]
    if not found:
        return Result("skipped", expected, "no node ran a task")
    faults = [f"group {node.group}: {fault}" for node, fault in found if fault]
    fix = (
        "Correct the setting, give /dev/shm room for the object store, or run `pulumi up` to apply a change."
    )
    return conclude(expected, faults, f"{count(len(found), 'setting')} as asked", fix)
