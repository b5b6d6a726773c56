"""Ray processes on this machine."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from rayform import plan as planning
from rayform import spec
from rayform.plan import ClusterPlan, Plan
from rayform.plan.cost import Cost
from rayform.targets.local.rules import findings

if TYPE_CHECKING:
    import pulumi

    from rayform.plan.expectation import Expectation
    from rayform.targets.deployed import DeployedCluster
    from rayform.verify.access import Access

__all__ = ["access", "cost", "declare", "expectation", "findings", "render", "resolve"]


def resolve(stack: spec.Stack, root: Path) -> Plan:
    return planning.resolve(stack, cast(spec.LocalTarget, stack.target).pools)


def cost(plan: Plan) -> Cost:
    return Cost()


def render(plan: Plan) -> list[dict[str, Any]]:
    return []


def expectation(cluster: ClusterPlan) -> Expectation:
    from rayform.plan.expectation import expect

    # `rayVersion` describes an image. Here the cluster runs whichever Ray is installed.
    return expect(cluster).model_copy(
        update={"ray_version": cluster.spec.ray_version, "version_is_binding": False}
    )


def declare(name: str, plan: Plan, root: Path, parent: pulumi.Resource) -> dict[str, DeployedCluster]:
    import pulumi

    from rayform.targets.local.component import LocalRayCluster

    opts = pulumi.ResourceOptions(parent=parent)
    return {c.name: LocalRayCluster(f"{name}-{c.name}", c, expectation(c), root, opts) for c in plan.clusters}


def access(stored: Mapping[str, Any]) -> Access:
    from rayform.targets.local.door import LocalAccess

    return LocalAccess.model_validate(stored)
