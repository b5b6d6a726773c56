"""The functions of the `Target` protocol for `kind: aws`."""

from __future__ import annotations

import importlib.util
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pydantic import ValidationError

from rayform import spec
from rayform.catalog.instances import Catalog, CatalogFile, shipped
from rayform.findings import Finding, InvalidStack, RayformError
from rayform.plan import Plan
from rayform.plan.aws import csi, volumes
from rayform.plan.aws.cost import cost as aws_cost
from rayform.plan.aws.cost import tariff
from rayform.plan.aws.karpenter import manifests as karpenter
from rayform.plan.aws.kubernetes_half import on_kubernetes
from rayform.plan.aws.pools import POOL_LABEL
from rayform.plan.aws.resolve import AwsPlan, resolve_aws
from rayform.plan.aws.rules import stack as rules
from rayform.plan.aws.sizing import fit
from rayform.plan.aws.storage import has_role
from rayform.plan.pools.cost import Cost
from rayform.plan.rules.unsupported import INTERPRETER, PRIORITY, Unsupported
from rayform.targets.aws.today import today
from rayform.targets.kubernetes import target as kubernetes
from rayform.targets.kubernetes.target import (
    access,
    condition,
    expectation,
    runs,
    shell,
    submitted,
    write_node_log,
)

if TYPE_CHECKING:
    from rayform.plan.changes.model import Footprint, Observation
    from rayform.targets.common.deployed import Declared, Setup
    from rayform.targets.common.guard import Guard
    from rayform.targets.common.stored import Stored
    from rayform.verify.access import Progress
    from rayform.verify.report import NodeResult

# These functions of the protocol are defined elsewhere.
__all__ = ["access", "condition", "expectation", "fit", "runs", "shell", "submitted", "write_node_log"]

_LATER = "known-after-deploy"


def resolve(stack: spec.Stack, root: Path) -> Plan:
    target, files = cast(spec.AwsTarget, stack.target), [shipped()]
    try:
        if target.catalog:
            files.append(CatalogFile.model_validate(json.loads((root / target.catalog).read_bytes())))
    except (OSError, ValueError, RecursionError) as error:
        message, fix = f"{target.catalog}: {_why_unread(error)}.", "Write one with `rayform catalog refresh`."
        raise InvalidStack([Finding("unreadable", ("target", "catalog"), message, fix)]) from None
    return replace(resolve_aws(stack, target, Catalog(tuple(files))), today=today())


def _why_unread(error: Exception) -> str:
    if isinstance(error, OSError):
        return str(error.strerror)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"It is not a catalog: {'.'.join(map(str, first['loc'])) or 'the file'}: {first['msg']}"
    return f"It is not a catalog, as it is not JSON: {error}"


def unsupported(plan: Plan) -> list[Unsupported]:
    return [INTERPRETER, PRIORITY]


def findings(plan: Plan) -> Iterator[Finding]:
    on_pods = list(kubernetes.findings(on_kubernetes(plan)))
    # Some of AWS's rules read the pods with `podTemplate` and `overrides` applied, so those must be well
    # formed.
    overrides_are_valid = all(finding.rule != "escape-hatch" for finding in on_pods)
    yield from rules.findings(cast(AwsPlan, plan), overrides_are_valid)
    yield from on_pods


def cost(plan: Plan) -> Cost:
    return aws_cost(cast(AwsPlan, plan))


def render(plan: Plan) -> list[dict[str, Any]]:
    target = cast(AwsPlan, plan).target
    namespace, *clusters = kubernetes.render(on_kubernetes(plan))
    accounts = [
        csi.service_account(c.name, target.namespace) for c in plan.all_clusters if has_role(target, c.name)
    ]
    storage = [
        item
        for name in sorted(target.filesystems)
        for item in csi.filesystem_objects(
            name, target, csi.given_source(name, target) or {"volumeHandle": _LATER}
        )
    ]
    ebs = [volumes.storage_class(target.machines.disk_key)] if volumes.has_ebs(plan, target) else []
    return [namespace, *_karpenters(cast(AwsPlan, plan)), *ebs, *accounts, *storage, *clusters]


def _karpenters(plan: AwsPlan) -> Iterator[dict[str, Any]]:
    for pool in plan.karpenter_pools.values():
        made, group = (
            karpenter.Objects(pool, _LATER, plan.target.eks.version),
            pool.placement_group,
        )
        groups = [f"sg-{_LATER}", *pool.spec.security_groups]
        placement = (group and group.existing) or _LATER
        ami = pool.spec.ami or f"ami-{_LATER}"
        yield made.node_class(karpenter.Resources(ami, _LATER, [f"subnet-{_LATER}"], groups, placement))
        yield from made.node_pools()


def _need_sdk() -> None:
    if not importlib.util.find_spec("pulumi_aws"):
        raise RayformError("The aws target needs Pulumi's AWS SDK. Install rayform[aws].")


def render_cloud(plan: Plan, root: Path, stack: str) -> list[dict[str, Any]]:
    _need_sdk()
    from rayform.targets.aws.review import resources

    return resources(cast(AwsPlan, plan), root, stack)


def render_permissions(plan: Plan) -> dict[str, dict[str, Any]]:
    from rayform.plan.aws.permissions import permissions

    return permissions(cast(AwsPlan, plan))


def footprint(plan: Plan, root: Path) -> Footprint:
    from rayform.plan.aws.footprint import footprint

    return footprint(cast(AwsPlan, plan))


def left_behind(stored: Stored) -> Observation:
    from rayform.targets.aws.data import seen_data

    seen = kubernetes.left_behind(stored)
    return replace(seen, data=(*seen.data, *seen_data(stored, {})))


def completed(plan: Plan) -> Plan:
    from rayform.targets.aws.secrets_manager import with_secrets

    return with_secrets(cast(AwsPlan, plan))


def transformations(plan: Plan) -> list[Any]:
    from rayform.targets.aws import bill

    return [bill.transformation(cast(AwsPlan, plan))]


def declare(name: str, plan: Plan, root: Path, guard: Guard, setup: Setup) -> Declared:
    _need_sdk()
    from rayform.targets.aws.stack import declare_stack

    return declare_stack(name, cast(AwsPlan, plan), root, guard, setup)


def machine_prices(plan: Plan, stored: Mapping[str, Any]) -> dict[str, float] | None:
    from rayform.targets.kubernetes.access import KubernetesAccess

    api, on_aws = KubernetesAccess.model_validate(stored).api, cast(AwsPlan, plan)
    nodes = api.items("/api/v1/nodes", labelSelector=POOL_LABEL)
    if on_aws.existing_pools:  # Others use such nodes too, so only those that run this stack's pods count.
        pods = api.items(api.path("pods"), labelSelector="ray.io/is-ray-node=yes")
        used = {pod["spec"].get("nodeName") for pod in pods}
        others = api.items("/api/v1/nodes", labelSelector=f"!{POOL_LABEL}")
        nodes += [node for node in others if node["metadata"]["name"] in used]
    return tariff(on_aws).hourly(node["metadata"]["labels"] for node in nodes)


def quarantine(
    plan: Plan, stored: Mapping[str, Any], nodes: Sequence[NodeResult], progress: Progress
) -> None:
    from rayform.targets.aws.quarantine import replace_instances
    from rayform.targets.kubernetes.access import KubernetesAccess

    kubernetes.quarantine(plan, stored, nodes, progress)
    api = KubernetesAccess.model_validate(stored).api
    replace_instances(api, cast(AwsPlan, plan).target, nodes, plan.verify.timeout, progress)
