"""Pulumi components that deploy Ray clusters and prove that they work."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rayform.environment import Environment as Environment
    from rayform.gate_component import Verification as Verification
    from rayform.own_rules import rule as rule
    from rayform.targets.aws.eks import EksCluster as EksCluster
    from rayform.targets.aws.network import Network as Network
    from rayform.targets.aws.node_pool import EksHandle as EksHandle
    from rayform.targets.aws.node_pool import NodePool as NodePool
    from rayform.targets.kubernetes.cluster import RayCluster as RayCluster
    from rayform.targets.kubernetes.job import RayJob as RayJob
    from rayform.targets.kubernetes.operator import KubeRayOperator as KubeRayOperator
    from rayform.targets.kubernetes.service import RayService as RayService

# The components are imported on first use: Pulumi's SDKs take seconds to import, and the CLI needs none.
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
    "rule": "rayform.own_rules",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
