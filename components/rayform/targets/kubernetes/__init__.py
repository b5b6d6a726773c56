"""KubeRay on a Kubernetes cluster that exists."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from rayform import plan as planning
from rayform import spec
from rayform.findings import Finding
from rayform.plan import ClusterPlan, Plan, manifests
from rayform.plan.cost import Cost
from rayform.targets.kubernetes import rules

if TYPE_CHECKING:
    import pulumi

    from rayform.plan.expectation import Expectation
    from rayform.targets.deployed import DeployedCluster
    from rayform.verify.access import Access


def _target(plan: Plan) -> spec.KubernetesTarget:
    return cast(spec.KubernetesTarget, plan.target)


def findings(plan: Plan) -> Iterator[Finding]:
    return rules.findings(plan, _target(plan))


def resolve(stack: spec.Stack, root: Path) -> Plan:
    return planning.resolve(stack, cast(spec.KubernetesTarget, stack.target).pools)


def cost(plan: Plan) -> Cost:
    return Cost()


def render(plan: Plan) -> list[dict[str, Any]]:
    target = _target(plan)
    objects = [
        item for cluster in plan.clusters for item in manifests.cluster_objects(cluster, target.namespace)
    ]
    return [manifests.namespace_object(target.namespace), *objects] if target.create_namespace else objects


def expectation(cluster: ClusterPlan) -> Expectation:
    from rayform.plan.expectation import expect

    exposed = {key: exposure.node_port for key, exposure in sorted(cluster.spec.expose.items())}
    return expect(cluster).model_copy(update={"exposed": exposed})


def declare(name: str, plan: Plan, root: Path, parent: pulumi.Resource) -> dict[str, DeployedCluster]:
    from rayform.targets.kubernetes.site import declare_site

    return declare_site(name, plan, _target(plan), root, parent)


def access(stored: Mapping[str, Any]) -> Access:
    from rayform.targets.kubernetes.door import KubernetesAccess

    return KubernetesAccess.model_validate(stored)
