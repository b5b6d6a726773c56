"""Everything that one stack puts on AWS, from the VPC to the Ray clusters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import pulumi
import pulumi_aws as aws
from pulumi import Input, InvokeOutputOptions, Output, Resource, ResourceOptions

from rayform import spec
from rayform.dynamic import encode
from rayform.findings import InvalidStack, errors
from rayform.plan import ClusterPlan
from rayform.plan.aws import objects, policies, volumes
from rayform.plan.aws.charts import LOAD_BALANCERS, called_for
from rayform.plan.aws.karpenter.conflicts import conflicts
from rayform.plan.aws.load_balancers import has_alb
from rayform.plan.aws.machines_seen import STACK_TAG, SeenMachines
from rayform.plan.aws.pools import SERVERS, SYSTEM
from rayform.plan.aws.quotas import Quota, account_findings
from rayform.plan.aws.resolve import AwsPlan
from rayform.plan.aws.storage import has_role
from rayform.plan.changes.model import Observation
from rayform.plan.kubernetes.manifests import claims_of
from rayform.plan.teams.platform import quota_pools
from rayform.plan.teams.share import TEAMS_POOL
from rayform.spec.aws_iam import Identity
from rayform.targets.aws import controllers, observe, storage, teams
from rayform.targets.aws.anchor import AccountAnchor, AccountAnchorProvider
from rayform.targets.aws.claims import claims
from rayform.targets.aws.data import lustres_left
from rayform.targets.aws.eks import EksCluster
from rayform.targets.aws.foundation import foundation, require_same_foundation
from rayform.targets.aws.iam import Role, new_role, pod_identity
from rayform.targets.aws.live import seen_in
from rayform.targets.aws.network import Network
from rayform.targets.aws.node_change import NodeChange
from rayform.targets.aws.peering import peer, side_of
from rayform.targets.aws.pools import Pools
from rayform.targets.aws.target import on_kubernetes
from rayform.targets.common.anchor import Anchors
from rayform.targets.common.deployed import Deployment
from rayform.targets.common.guard import Guard
from rayform.targets.kubernetes.base import access_to
from rayform.targets.kubernetes.node_pools import check_node_pools
from rayform.targets.kubernetes.objects import declare
from rayform.targets.kubernetes.stack import KubernetesStack
from rayform.targets.kubernetes.storage_classes import check_state_disks
from rayform.targets.kubernetes.teams.component import check_teams, has_another_kueue


def declare_stack(name: str, plan: AwsPlan, root: Path, guard: Guard) -> Deployment:
    target, parent, stored = plan.target, guard.owner, guard.stored
    require_same_foundation(plan, stored)
    account = observe.account(plan, stored)
    provider = aws.Provider(
        name,
        region=target.region,
        profile=target.profile,
        # The state keeps this, so it also holds for a refresh and a destroy.
        allowed_account_ids=[account] if account else None,
        default_tags={"tags": {STACK_TAG: pulumi.get_stack(), **target.tags}},
        opts=ResourceOptions(parent=parent),
    )
    _check_quotas(plan, provider)
    scope = pulumi.ComponentResource(
        "rayform:index:Aws", name, None, ResourceOptions(parent=parent, providers=[provider])
    )

    if has_ebs := volumes.has_ebs(plan, target):
        controllers.refuse_other_key(target.machines.disk_key, stored)
    observer = observe.AwsObserver(plan, stored, scope)
    seen = guard.clear(partial(_look, observer))

    connection = encode({"region": target.region, "profile": target.profile})
    props = {"connection": connection, "identity": account}
    anchors = Anchors(name, AccountAnchor, AccountAnchorProvider(), props, parent)
    child = ResourceOptions(parent=scope, depends_on=[foundation(name, plan, scope)])
    lustres = {key: item for key, item in target.filesystems.items() if item.is_new_lustre}
    retained = [str(item.zone) for item in lustres.values() if item.retain]
    for key, left in lustres_left(stored, target).items():
        storage.record_left(name, key, left, connection, scope)
        retained.append(left["zone"])
    network = Network(name, plan.network, retained_zones=retained, opts=child)
    # Whatever does not need the control plane is declared first, because the program later waits for that.
    subnets, clients = network.subnets, (_node_ranges(plan, scope) if lustres else [])
    buckets = {
        key: storage.bucket(f"{name}-{key}", key, item, scope)
        for key, item in target.buckets.items()
        if item.create
    }
    for key, item in target.buckets.items():
        storage.record_bucket(f"{name}-{key}", key, item, buckets.get(key), scope)
    sources = {
        key: storage.lustre(
            f"{name}-{key}", key, item, network.vpc_id, subnets[str(item.zone)], clients, buckets, scope
        )
        for key, item in lustres.items()
    }
    eks = EksCluster(
        name,
        target.eks,
        region=target.region,
        subnets={zone: subnets[zone] for zone in network.control_zones},
        profile=target.profile,
        system=plan.node_pools.get(SYSTEM),
        scale=plan.scale,
        nodes_need=[network],
        defer_system=True,
        iam=target.iam,
        opts=child,
    )
    of_team = teams.identities(name, plan, eks, scope)
    if observer.is_blind and not pulumi.runtime.is_dry_run():
        # This update may be the one that lets the caller in. No node or pod has been touched yet.
        seen_in(eks, lambda api: api.find("/version"))
        seen = guard.clear(partial(_look, observer))
    if not observer.kubeconfig:
        check_node_pools(plan, eks.kubeconfig, None, plan.karpenter_pools)
    on_ebs = {cluster.name for cluster in plan.all_clusters if volumes.needs_ebs(cluster, target)}
    nodes = Pools(name, plan, seen.machines or SeenMachines(), network, eks, scope)
    addons = eks.add_extra_addons()
    kubernetes = KubernetesStack(
        name, cast(spec.KubernetesTarget, on_kubernetes(plan).target), eks.kubeconfig, root, scope, eks.api
    )
    nodes.add_karpenters(kubernetes)
    pools = nodes.made
    releases = controllers.releases(name, plan, eks, kubernetes, scope)
    ebs = controllers.ebs(name, plan, eks, kubernetes, scope) if has_ebs else []
    filesystems = claims(name, target, sources, network, eks, kubernetes, scope)

    side = side_of(plan, network, eks.cluster.security_group_id)
    hosts = {
        join.stack: ((*cluster.path, "join", "peering"), cluster.host.network)
        for cluster in plan.clusters
        if (join := cluster.spec.join) and join.peering and cluster.host and cluster.host.network
    }
    links = {
        stack: peer(f"{name}.{stack}", path, side, other, target.profile, scope)
        for stack, (path, other) in hosts.items()
    }

    changes: dict[str, NodeChange] = {}

    def needs_of(cluster: ClusterPlan) -> list[Resource]:
        used = sorted({str(group.spec.pool) for group in cluster.groups} - plan.existing_pools.keys())
        mounted = claims_of(cluster)
        needs: list[Resource] = [*(pools[key] for key in used), *addons]
        needs += [made for key, made in filesystems.items() if key in mounted]
        needs += [releases[chart] for chart in called_for(plan, used, mounted)]
        # A job's own cluster is not moved, but the next one must not start on Karpenter's outdated nodes.
        of_karpenter, stands = nodes.wanted_claims(used), cluster.owner != "job"
        if stands or of_karpenter is not None:
            changes[cluster.name] = NodeChange(
                f"{name}-{cluster.name}.nodes",
                access_to(cluster, target.namespace, {"kubeconfig": eks.kubeconfig}, True),
                {group: revision for key in used for group, revision in pools[key].machines.items()},
                [group for key in used for group in pools[key].leaving],
                plan.verify.timeout,
                [*eks.api, *(pools[key] for key in used)],
                scope,
                of_karpenter,
                moves_pods=stands,
            )
            needs.append(changes[cluster.name])
        needs += ebs if cluster.name in on_ebs else []
        if cluster.service and has_alb(cluster.service.expose, target) and LOAD_BALANCERS in releases:
            needs.append(releases[LOAD_BALANCERS])
        needs += [made for key, made in buckets.items() if target.buckets[key].admits(cluster.name)]
        needs += links.get(cluster.spec.join.stack, []) if cluster.spec.join else []
        if has_role(target, cluster.name):
            own = f"{name}-{cluster.name}"
            role = _role_of_pods(own, target, cluster.name, scope)
            account = objects.service_account(cluster.name, target.namespace)
            needs.append(declare(own, account, kubernetes.options(*eks.api, *kubernetes.namespace)))
            needs.append(pod_identity(own, eks.cluster.name, (target.namespace, cluster.name), role, scope))
        return needs

    scope.register_outputs({})
    pods_need = [eks, *([pools[SERVERS]] if SERVERS in pools else [])]
    deployment = kubernetes.deployment(plan, stored, seen, needs_of, pods_need=pods_need, nodes_boot=True)
    for key, made in (deployment.clusters | deployment.services).items():
        made.revision = Output.concat(made.revision, " ", changes[key].run)
    if plan.teams:
        used = [key for key in (TEAMS_POOL, *quota_pools(plan)) if key in pools]
        shared = [*(pools[key] for key in used), *addons, *releases.values(), *ebs]
        if (wanted := nodes.wanted_claims(used)) is not None:
            shared.append(teams.node_change(name, plan, eks, wanted, [*shared], scope))
        has_kueue = controllers.is_there(eks, "a Kueue", has_another_kueue)
        made_teams = kubernetes.teams(plan, has_kueue, [eks], lambda team: [*shared, *of_team[team]])
        deployment = replace(deployment, others=(*deployment.others, made_teams))
    for_teams = eks.kubeconfig_without_profile
    return replace(
        deployment, kubeconfig=eks.kubeconfig, teams_kubeconfig=for_teams, network=side, close=anchors.close
    )


def _role_of_pods(name: str, target: spec.AwsTarget, cluster: str, scope: Resource) -> Role:
    given = target.iam.clusters.get(cluster, Identity.default())
    if given.role:
        return Role.existing(given.role)
    return new_role(name, "pods.eks", target.iam, scope, given.policies, policies.buckets(target, cluster))


def _look(observer: observe.AwsObserver) -> Observation:
    """Observes the stack, and raises if the cluster has objects that rule the plan out."""
    plan, seen = observer.plan, observer.observe()
    if found := list(conflicts(plan, seen.machines or SeenMachines())):
        raise InvalidStack(found)
    if observer.kubeconfig:
        check_node_pools(plan, observer.kubeconfig, None, plan.karpenter_pools)
        check_teams(plan, observer.kubeconfig, None)
        if plan.target.eks.existing:
            check_state_disks(plan, observer.kubeconfig, None, plan.target.namespace)
    return seen


def _node_ranges(plan: AwsPlan, scope: Resource) -> Input[Sequence[str]]:
    """Returns the address ranges of the nodes."""
    if not (existing := plan.target.network.existing):
        return [plan.target.network.cidr]
    opts = InvokeOutputOptions(parent=scope)
    ranges = (
        subnet.cidr or aws.ec2.get_subnet_output(id=subnet.id, opts=opts).cidr_block
        for subnet in existing.subnets.values()
    )
    return Output.all(*ranges).apply(lambda found: sorted(set(filter(None, found))))


def _check_quotas(plan: AwsPlan, provider: aws.Provider) -> None:
    def read(quota: Quota) -> float | None:
        try:
            opts = pulumi.InvokeOptions(provider=provider)
            get = aws.servicequotas.get_service_quota
            return get(quota_code=quota.code, service_code=quota.service, opts=opts).value
        except Exception:  # The SDK raises nothing narrower.
            return None

    found = plan.unaccepted(account_findings(plan, read))
    if errors(found):
        raise InvalidStack(found)
    for warning in found:
        pulumi.log.warn(str(warning))
