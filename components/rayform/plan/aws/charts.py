"""The Helm charts that the pools and file systems call for, with their values."""

import json
from typing import Any

from rayform.plan.aws.pools import POOL_LABEL, SYSTEM
from rayform.plan.aws.resolve import AwsPlan

AUTOSCALER = "cluster-autoscaler"
_EVERY_TAINT = [{"operator": "Exists"}]


def charts(plan: AwsPlan, cluster_name: object) -> dict[str, dict[str, Any]]:
    pools, kinds = plan.node_pools.values(), {item.kind for item in plan.target.filesystems.values()}
    values: dict[str, dict[str, Any]] = {}
    if any(pool.gpus for pool in pools):
        # With `mofedEnabled` the plugin would hand every EFA to any GPU pod, past the EFA plugin.
        values["nvidia-device-plugin"] = {"mofedEnabled": False, "tolerations": _EVERY_TAINT}
    if any(pool.efas for pool in pools):
        # By our label, since the chart's own list of instance types lacks the newest.
        selector = {"keys": ["rayform.io/efa"], "values": ["true"]}
        values["aws-efa-k8s-device-plugin"] = {
            "supportedInstanceLabels": selector,
            "tolerations": _EVERY_TAINT,
        }
    if any(pool.autoscaled for pool in pools):
        values[AUTOSCALER] = {
            "autoDiscovery": {"clusterName": cluster_name},
            "awsRegion": plan.target.region,
            "image": {"tag": f"v{plan.target.eks.version}.0"},
            "rbac": {"serviceAccount": {"name": AUTOSCALER}},
            "extraArgs": {"expander": "priority,least-waste", "balance-similar-node-groups": True},
            "expanderPriorities": _priorities(plan),
            "nodeSelector": {POOL_LABEL: SYSTEM} if SYSTEM in plan.node_pools else {},
        }
    # The volumes are made ahead of time, so neither driver's controller has work.
    if "efs" in kinds:
        values["aws-efs-csi-driver"] = {"controller": {"create": False}}
    if "lustre" in kinds:
        values["aws-fsx-csi-driver"] = {"controller": {"replicaCount": 0}}
    return values


def _priorities(plan: AwsPlan) -> str:
    """An earlier capacity of a pool ranks higher. As text, because the keys must be numbers."""
    ranks: dict[int, list[str]] = {1: [".*"]}
    for pool in plan.node_pools.values():
        for group in pool.node_groups if pool.strategy == "waterfall" else ():
            rank = 50 - 10 * pool.spec.capacity.index(group.capacity)
            ranks.setdefault(rank, []).append(f"^eks-{group.name}-")
    return "".join(f"{rank}: {json.dumps(patterns)}\n" for rank, patterns in sorted(ranks.items()))
