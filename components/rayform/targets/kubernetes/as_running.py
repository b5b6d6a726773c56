"""Leaves later defaults out of pods that run without them, until something else restarts those pods."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import pulumi
from pulumi import Output

from rayform.findings import RayformError
from rayform.inputs.deferred import DeferredPlan, known
from rayform.nested import Json
from rayform.plan import ClusterPlan, JobPlan, ServicePlan
from rayform.plan.kubernetes import later_defaults, manifests, workloads
from rayform.targets.common.changes import is_mocked
from rayform.targets.kubernetes.base import cluster_of
from rayform.targets.kubernetes.live import LiveCluster

P = TypeVar("P", ClusterPlan, ServicePlan, JobPlan)


def _plain(plan: P) -> P:
    if isinstance(plan, ClusterPlan):
        return replace(plan, has_plain_pods=True)
    return replace(plan, cluster=replace(plan.cluster, has_plain_pods=True))


def _stamps(ray: Json) -> set[str | None]:
    """The hashes whose change restarts pods."""
    if ray["kind"] == "RayService":
        return {workloads.release_of(ray["spec"]["rayClusterConfig"])}
    cluster = {"spec": ray["spec"].get("rayClusterSpec", ray["spec"])}
    groups = manifests.groups_of(cluster).values() if "headGroupSpec" in cluster["spec"] else ()
    return {manifests.revision_of(group["template"]) for group in groups}


def as_running(
    block: Any,
    planned: Callable[[Any], P],
    deferred: DeferredPlan[P],
    render: Callable[[P, str], Json],
    access: Output[Json],
) -> DeferredPlan[P]:
    if (
        not later_defaults.apply_to(cluster_of(deferred.draft))
        or is_mocked()
        or not (stored := known(access))
    ):
        return deferred
    draft = render(deferred.draft, "")
    try:
        live = LiveCluster(**stored).api.get(f"{draft['kind'].lower()}s", draft["metadata"]["name"])
    except RayformError as error:
        if pulumi.runtime.is_dry_run():
            return deferred
        raise pulumi.RunError(
            f"rayform cannot tell whether this update would restart pods. {error}"
        ) from None
    if not live:
        return deferred
    spared = known(
        deferred.whole(lambda real: [*_stamps(render(_plain(real), "")) - _stamps(render(real, ""))])
    )
    return (
        DeferredPlan(block, lambda each: _plain(planned(each)))
        if _stamps(live) & set(spared or ())
        else deferred
    )
