"""Pulumi components that deploy Ray clusters and prove that they work."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rayform.environment import Environment
    from rayform.gate_component import Verification
    from rayform.targets.aws.eks import EksCluster
    from rayform.targets.aws.network import Network
    from rayform.targets.aws.node_pool import EksHandle, NodePool
    from rayform.targets.kubernetes.cluster import RayCluster
    from rayform.targets.kubernetes.job import RayJob
    from rayform.targets.kubernetes.operator import KubeRayOperator
    from rayform.targets.kubernetes.service import RayService

__all__ = [
    "EksCluster",
    "EksHandle",
    "Environment",
    "KubeRayOperator",
    "Network",
    "NodePool",
    "RayCluster",
    "RayJob",
    "RayService",
    "Verification",
]

# Loaded on first use: Pulumi's SDKs take seconds to import, and `rayform check` needs none of them.
_MODULES = {
    "EksHandle": "rayform.targets.aws.node_pool",
    "EksCluster": "rayform.targets.aws.eks",
    "Network": "rayform.targets.aws.network",
    "NodePool": "rayform.targets.aws.node_pool",
    "Environment": "rayform.environment",
    "KubeRayOperator": "rayform.targets.kubernetes.operator",
    "RayCluster": "rayform.targets.kubernetes.cluster",
    "RayJob": "rayform.targets.kubernetes.job",
    "RayService": "rayform.targets.kubernetes.service",
    "Verification": "rayform.gate_component",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
