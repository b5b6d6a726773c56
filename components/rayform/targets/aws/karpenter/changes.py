"""Compares a stack's pools with what Karpenter has of them, before the update changes anything."""

from collections.abc import Mapping

import pulumi

from rayform.findings import Finding, InvalidStack
from rayform.nested import Json
from rayform.plan.aws.karpenter.objects import NO_NODE, OWNER_LABEL, Objects, Wanted, is_outdated
from rayform.plan.aws.pools import ZONE_LABEL, PoolPlan
from rayform.plan.aws.resolve import AwsPlan
from rayform.targets.aws.karpenter import claims
from rayform.targets.aws.lookup import STACK_TAG
from rayform.targets.aws.node_stops import JobGuard
from rayform.targets.kubernetes.api import Api
from rayform.targets.kubernetes.node_supply import CLAIMS, NODE_POOLS

Deployed = Mapping[str, Mapping[str, list[Json]]]
"""The objects of all of rayform's stacks in the cluster, by the path of their kind and by pool."""


def read(api: Api) -> Deployed:
    classes = claims.by_pool(api, claims.CLASSES, OWNER_LABEL)
    others = (NODE_POOLS, CLAIMS) if classes else ()
    return {claims.CLASSES: classes} | {path: claims.by_pool(api, path, OWNER_LABEL) for path in others}


def guard(
    plan: AwsPlan, objects: Mapping[str, Objects], deployed: Deployed, owner: str | None, jobs: JobGuard
) -> dict[str, Wanted]:
    """Returns what the NodeClaims must be like, for each pool that is on Karpenter or was."""
    wanted = {key: each.wanted for key, each in objects.items()}
    for key, classes in deployed.get(claims.CLASSES, {}).items():
        pool = plan.node_pools.get(key)
        if any(each["metadata"]["labels"][OWNER_LABEL] != owner for each in classes):
            if pool:
                message = "Another stack has a pool of this name in the cluster, and their pods would mix."
                fix = f"Rename the pool. If you renamed this stack, give its old name as the tag {STACK_TAG}."
                raise InvalidStack([Finding("karpenter-pool", pool.path, message, fix)])
            continue
        if key in objects:
            _refuse_deleted_class(objects[key], classes)
        labels = wanted.setdefault(key, NO_NODE)
        running = deployed[CLAIMS].get(key, [])
        if pool and any("placementGroupSelector" in each["spec"] for each in classes):
            _refuse_other_zone(pool, running)
        if outdated := [claim for claim in running if is_outdated(claim, labels)]:
            why = "asks Karpenter for other nodes" if key in objects else "no longer has Karpenter's nodes"
            pulumi.log.warn(f"Pool {key} {why}: {len(outdated)} node(s) stop.", jobs.owner)
            jobs.before_stopping(key, (), claims.nodes_of(outdated))
    return wanted


def _refuse_deleted_class(objects: Objects, classes: list[Json]) -> None:
    name = objects.class_name
    if any(each["metadata"]["name"] == name and "deletionTimestamp" in each["metadata"] for each in classes):
        message = f"An earlier update deleted the EC2NodeClass {name}, which waits for its last nodes to end."
        fix = "Run `pulumi up --refresh` once the jobs on those nodes have ended."
        raise InvalidStack([Finding("karpenter-pool", objects.pool.path, message, fix)])


def _refuse_other_zone(pool: PoolPlan, running: list[Json]) -> None:
    group, zones = pool.placement_group, {claim["metadata"]["labels"].get(ZONE_LABEL) for claim in running}
    if group and group.strategy == "cluster" and not group.existing and zones - {None, *pool.zones}:
        message = "The pool's cluster placement group stays in its old zone while any node runs there."
        fix = "Give the pool another name as well."
        raise InvalidStack([Finding("placement-group", (*pool.path, "zone"), message, fix)])
