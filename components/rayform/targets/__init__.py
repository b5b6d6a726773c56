"""Where clusters run. Each target is one module with the functions of `Target`; only this file picks one.

Importing a target loads neither Pulumi nor a provider's SDK, which take seconds: `declare` does that.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from rayform import spec
from rayform.findings import Finding
from rayform.plan import ClusterPlan, Plan, joining
from rayform.plan.cost import Cost
from rayform.plan.rules import cluster as rules
from rayform.plan.rules import profile as profile_rules
from rayform.plan.rules import ray as ray_rules
from rayform.plan.rules import workload as workload_rules
from rayform.plan.rules.pool import pool_findings

if TYPE_CHECKING:
    import pulumi

    from rayform.plan.expectation import Expectation
    from rayform.plan.sizing import Fit, Need
    from rayform.targets.common.deployed import Deployment
    from rayform.verify.access import Access


class Target(Protocol):
    def resolve(self, stack: spec.Stack, root: Path) -> Plan:
        """The plan. Relative paths start from `root`."""

    def cost(self, plan: Plan) -> Cost: ...

    def findings(self, plan: Plan) -> Iterator[Finding]:
        """What cannot work on this target."""

    def render(self, plan: Plan) -> list[dict[str, Any]] | dict[str, str]:
        """The Kubernetes objects, less the Secrets; or else scripts, by cluster."""

    def expectation(self, cluster: ClusterPlan) -> Expectation:
        """What the gate must find."""

    def revisions(self, cluster: ClusterPlan, root: Path) -> dict[str, str]:
        """By group: a change restarts its nodes."""

    def fit(self, need: Need) -> Fit:
        """This target's way to meet a need."""

    def declare(self, name: str, plan: Plan, root: Path, parent: pulumi.Resource) -> Deployment:
        """Registers the resources."""

    def access(self, stored: Mapping[str, Any]) -> Access:
        """The way in that a cluster's `access` output describes."""


KINDS = spec.stack.KINDS


def of(kind: str) -> Target:
    return cast(Target, importlib.import_module(f"{__name__}.{kind}"))


def findings(stack: spec.Stack, plan: Plan) -> list[Finding]:
    found = [
        *(finding for cluster in plan.all_clusters for finding in rules.cluster_findings(cluster)),
        *ray_rules.findings(plan),
        *pool_findings(plan),
        *joining.findings(plan),
        *profile_rules.findings(plan),
        *rules.pipeline_findings(plan),
        *workload_rules.homeless_jobs(stack),
        *workload_rules.findings(plan),
        *of(plan.target.kind).findings(plan),
    ]
    return plan.unaccepted(found)


def access(stored: Mapping[str, Any]) -> Access:
    own = of(stored["kind"]).access(stored)
    if "host" not in stored:
        return own
    from rayform.verify.access import JoinedAccess

    return JoinedAccess(own, access(stored["host"]))
