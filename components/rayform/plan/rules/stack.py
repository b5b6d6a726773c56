"""Applies every rule to a stack."""

from collections.abc import Iterable

from rayform import spec
from rayform.findings import Finding
from rayform.plan import Plan, joining
from rayform.plan.rules import cluster, gate, pool, profile, ray, unsupported, workload


def findings(
    stack: spec.Stack, plan: Plan, keys: Iterable[unsupported.Unsupported], of_target: Iterable[Finding]
) -> list[Finding]:
    """Returns what the stack has not accepted. The target gives its unsupported `keys` and own findings."""
    found = [
        *(finding for each in plan.all_clusters for finding in cluster.cluster_findings(each)),
        *ray.findings(plan),
        *pool.pool_findings(plan),
        *joining.findings(plan),
        *profile.findings(plan),
        *gate.gate_findings(plan),
        *workload.jobs_without_cluster(stack),
        *workload.findings(plan),
        *unsupported.findings(stack, keys),
        *of_target,
    ]
    return plan.unaccepted(found)
