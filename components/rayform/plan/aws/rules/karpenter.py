"""What cannot work in a pool whose NodePools rayform writes."""

import re
from collections.abc import Iterator

from rayform.findings import Finding
from rayform.plan.aws.resolve import AwsPlan

# Karpenter's CRDs refuse these, but only once the cluster exists.
_OWN_LABEL = re.compile(r"([^/]+\.)?karpenter\.(sh|k8s\.aws)/.*|kubernetes\.io/hostname")
_OWN_TAG = re.compile(
    r"eks:eks-cluster-name|kubernetes\.io/cluster.*|karpenter\.sh/node(pool|claim)|karpenter\.k8s\.aws/ec2nodeclass"
)
_PARTS_OF_A_GPU = ("g6f.", "gr6f.")


def findings(plan: AwsPlan) -> Iterator[Finding]:
    pools = plan.karpenter_pools.values()
    unrepaired = [pool.name for pool in pools if pool.spec.repair is False]
    for pool in pools:
        if pool.spec.strategy:
            message = "`strategy` divides a pool into node groups, and Karpenter has none."
            yield Finding("karpenter-pool", (*pool.path, "strategy"), message, "Remove it.")
        for name in (name for name in pool.types if name.startswith(_PARTS_OF_A_GPU)):
            message = f"EC2 counts no whole GPU in a {name}, so Karpenter launches none for a pod with a GPU."
            fix = "Put the pool on node groups."
            yield Finding("karpenter-pool", (*pool.path, "instanceType"), message, fix)
        if pool.spec.repair and unrepaired:
            message = f"Karpenter repairs all of its nodes or none, and pool {unrepaired[0]} asks for none."
            fix = "Give both pools the same `repair`, or put one on node groups."
            yield Finding("karpenter-pool", (*pool.path, "repair"), message, fix)
        for key in filter(_OWN_LABEL.fullmatch, pool.spec.labels):
            message = "Karpenter sets this label itself."
            yield Finding("karpenter-pool", (*pool.path, "labels", key), message, "Remove it.")
    for key in filter(_OWN_TAG.fullmatch, plan.target.tags if pools else ()):
        yield Finding(
            "karpenter-pool", ("target", "tags", key), "Karpenter sets this tag itself.", "Remove it."
        )
