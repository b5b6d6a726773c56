"""Declares what a Ray cluster needs on AWS, in an `Environment` or on its own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pulumi
from pulumi import Input, Output, Resource, ResourceOptions

from rayform import spec
from rayform.findings import Finding, RayformError
from rayform.inputs.outputs import without_placeholders
from rayform.inputs.validation import raise_on_errors, without_traceback
from rayform.plan import ClusterPlan, Plan
from rayform.plan.aws import csi, policies, volumes
from rayform.plan.aws.charts import LOAD_BALANCERS, called_for, is_rayforms
from rayform.plan.aws.load_balancers import has_alb
from rayform.plan.aws.pools import POOL_LABEL, SERVERS
from rayform.plan.aws.rehearsal import rehearsal
from rayform.plan.aws.resolve import AwsPlan, resolve_aws
from rayform.plan.aws.storage import has_role
from rayform.plan.kubernetes.footprint import Part, cluster_of, parts_of
from rayform.plan.kubernetes.manifests import claims_of
from rayform.plan.kubernetes.runner import account_of
from rayform.plan.rules.pool import overfull
from rayform.spec.aws_iam import Identity
from rayform.steps.provider import encode
from rayform.support.nested import Json
from rayform.targets.aws import controllers
from rayform.targets.aws.aws_cli import Login
from rayform.targets.aws.iam import Role, new_role
from rayform.targets.aws.node_change import NodeChange
from rayform.targets.aws.node_pool import NodePool
from rayform.targets.aws.parts import EksParts
from rayform.targets.aws.pod_identity import associate, pod_identity
from rayform.targets.aws.secrets_manager import with_secrets
from rayform.targets.kubernetes.base import access_to
from rayform.targets.kubernetes.host import Support, on_provider
from rayform.targets.kubernetes.rehearsal import Rehearsal, RehearsalProvider
from rayform.targets.kubernetes.resources import declare
from rayform.targets.kubernetes.suspension import Suspension

# An `Environment` takes the resources whose names start with its own for its stack's. These are not.
_ADDED = "+"


def pools_of(plan: AwsPlan, cluster: ClusterPlan) -> list[str]:
    """The pools that rayform makes for the cluster's groups, by the plan's names for them."""
    return sorted({str(group.spec.pool) for group in cluster.groups} - plan.existing_pools.keys())


def prepare(
    name: str, parts: EksParts, plan: AwsPlan, part: Part, first: Sequence[Resource]
) -> list[Resource]:
    """Declares what comes before a cluster's pools change: its identity, and its rehearsal or suspension.

    `first` has the namespace, and whatever else of the user's the pods need.
    """
    target, cluster = plan.target, cluster_of(part)
    namespace, mounted = without_placeholders(target.namespace), claims_of(cluster)
    file_systems = [parts.file_systems[target.namespace, key] for key in target.filesystems if key in mounted]
    drivers = controllers.require(parts, called_for(target, (), [wanted.kind for wanted, _ in file_systems]))
    needs = [*parts.ready, *drivers, *(made for _, made in file_systems)]
    needs += [
        parts.buckets[key][1]
        for key, bucket in target.buckets.items()
        if bucket.admits(cluster.name) and key in parts.buckets
    ]
    role = None
    if has_role(target, cluster.name):
        role = _role_of_pods(name, target, cluster.name, parts.scope)
        parts.pod_roles[cluster.name] = role.arn
        account = declare(
            name, csi.service_account(cluster.name, namespace), parts.on_kubernetes(*parts.api, *first)
        )
        needs += [account, pod_identity(name, parts, (namespace, cluster.name), role, [account])]

    access = access_to(cluster, namespace, {"kubeconfig": parts.kubeconfig}, True).apply(encode)
    if cluster.spec.suspend and cluster.owner == "cluster":
        needs.append(Suspension(name, access, ResourceOptions(parent=parts.scope, depends_on=parts.api)))
    wanted = rehearsal(plan, part)
    if wanted.acts or wanted.untried:
        props = {
            "access": access,
            "acts": without_placeholders(
                encode({group: act.model_dump() for group, act in wanted.acts.items()})
            ),
            "untried": wanted.untried,
            "identity": role and role.arn,
            "tolerated": not {"rehearsal", f"{cluster.name}/rehearsal"}.isdisjoint(plan.verify.tolerate),
            "timeout": plan.verify.timeout,
        }
        after = ResourceOptions(parent=parts.scope, depends_on=[*needs, *first])
        needs.append(Rehearsal(RehearsalProvider(), f"{name}.rehearsal", props, after))
    return needs


def support_of(
    name: str,
    parts: EksParts,
    plan: AwsPlan,
    cluster: ClusterPlan,
    prepared: Sequence[Resource],
    of_karpenter: Input[Json] | None = None,
) -> Support:
    """The cluster's pools must be declared already. `of_karpenter` says which of Karpenter's nodes stay."""
    target, namespace = plan.target, without_placeholders(plan.target.namespace)
    pools = [parts.pools[plan.node_pools[key].name] for key in pools_of(plan, cluster)]
    charts = called_for(target, [pool.plan for pool in pools], ())
    if cluster.service and has_alb(cluster.service.expose, target) and is_rayforms(LOAD_BALANCERS, target):
        charts.append(LOAD_BALANCERS)
    needs = [*prepared, *controllers.require(parts, charts), *(pool.resource for pool in pools)]
    needs += controllers.require_ebs(parts) if volumes.needs_ebs(cluster, target) else []
    parts.clusters.append(cluster)

    # A job's own cluster is not moved, but the next one must not start on Karpenter's outdated nodes.
    if cluster.owner == "job" and of_karpenter is None:
        return Support(needs)
    emptied = {group: least for pool in pools for group, least in pool.emptied.items()}
    change = NodeChange(
        f"{name}.nodes",
        access_to(cluster, namespace, {"kubeconfig": parts.kubeconfig}, True),
        {group: revision for pool in pools for group, revision in pool.machines.items()},
        [group for pool in pools for group in pool.leaving],
        plan.verify.timeout,
        [*parts.api, *(pool.resource for pool in pools)],
        parts.scope,
        of_karpenter,
        moves_pods=cluster.owner != "job",
        sizes={group: size for pool in pools for group, size in pool.sizes.items()},
        emptied={"login": Login.of(target).stored, "cluster": parts.handle.name, "groups": emptied}
        if emptied
        else None,
    )
    if not (
        own := sorted(name for pool in pools if pool.plan.is_emptied_when_idle for name in pool.machines)
    ):
        return Support([*needs, change], change.run)
    eks = Output.from_input(parts.handle.name)
    policy = eks.apply(lambda known: policies.emptying(known, own))
    role = new_role(f"{name}.idle", "pods.eks", target.iam, parts.scope, inline=policy)
    link = associate(f"{name}.idle", parts, (namespace, account_of(cluster.name)), role)
    return Support([*needs, change, link], change.run, eks.apply(lambda known: encode({known: own})))


def _role_of_pods(name: str, target: spec.AwsTarget, cluster: str, scope: Resource) -> Role:
    given = target.iam.clusters.get(cluster, Identity.default())
    if given.role:
        return Role.existing(given.role)
    return new_role(name, "pods.eks", target.iam, scope, given.policies, policies.buckets(target, cluster))


def _overbooked(parts: EksParts, plan: AwsPlan, cluster: ClusterPlan) -> Iterator[Finding]:
    """The plan has only this cluster, and so its rules have not counted the others on the same pools."""
    standing = (group for other in parts.clusters if other.owner != "job" for group in other.groups)
    groups = [*standing, *cluster.groups]
    for pool in (plan.node_pools[key] for key in pools_of(plan, cluster)):
        on_it = [group for group in groups if group.placement.node_selector.get(POOL_LABEL) == pool.name]
        yield from overfull(pool.name, pool.node_capacity, on_it)


@dataclass(eq=False)
class EksHost:
    """Plans a component on its own as if it stood in a stack file with the parts declared so far."""

    parts: EksParts

    def resolve(self, stack: spec.Stack, namespace: str, pools: Mapping[str, str]) -> Plan:
        parts = self.parts
        own = {
            "namespace": namespace,
            "pools": {},
            "buckets": {name: wanted for name, (wanted, _) in parts.buckets.items()},
            "filesystems": {
                key[1]: wanted for key, (wanted, _) in parts.file_systems.items() if key[0] == namespace
            },
        }
        declared = {alias: parts.pools[name].plan for alias, name in pools.items()}
        target, control = parts.target.model_copy(update=own), parts.plan.network.control_zones
        with without_traceback():
            return with_secrets(resolve_aws(stack, target, parts.plan.region.catalog, control, declared))

    def support(self, plan: Plan, cluster: ClusterPlan, namespace_needs: list[Resource]) -> Support:
        assert isinstance(plan, AwsPlan)
        parts = self.parts
        if any(other.name == cluster.name for other in parts.clusters):
            raise RayformError(f"The EKS cluster has a Ray cluster {cluster.name} already. Use another name.")
        if not (parts.target.eks.existing or on_provider(parts.on_kubernetes()).operators):
            pulumi.log.warn(
                f"No KubeRayOperator was declared with the EKS cluster's provider before {cluster.name}."
            )
        raise_on_errors(plan.unaccepted(_overbooked(parts, plan, cluster)))
        servers = [SERVERS] if SERVERS in plan.node_pools else []
        for pool in (plan.node_pools[key] for key in (*pools_of(plan, cluster), *servers)):
            if pool.name not in parts.pools:
                opts = ResourceOptions(parent=parts.scope)
                NodePool._blank()._declare(f"{_ADDED}{pool.name}", pool, parts.handle, parts.subnets, opts)
        name, part = (
            f"{_ADDED}{cluster.name}",
            next(each for each in parts_of(plan) if each.name == cluster.name),
        )
        return support_of(name, parts, plan, cluster, prepare(name, parts, plan, part, namespace_needs))
