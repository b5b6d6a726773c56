"""Everything that one stack puts on AWS, from the VPC to the Ray clusters."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import pulumi
import pulumi_aws as aws
from pulumi import Output, Resource, ResourceOptions
from pulumi_kubernetes.helm import v3 as helm

from rayform import spec
from rayform.findings import InvalidStack, errors
from rayform.plan import ClusterPlan
from rayform.plan.aws import objects, policies
from rayform.plan.aws.charts import AUTOSCALER, called_for, charts
from rayform.plan.aws.pools import SYSTEM
from rayform.plan.aws.quotas import Quota, account_findings
from rayform.plan.aws.resolve import AwsPlan, has_buckets
from rayform.plan.manifests import claims_of
from rayform.targets.aws import on_kubernetes, storage
from rayform.targets.aws.eks import EksCluster
from rayform.targets.aws.iam import pod_identity
from rayform.targets.aws.network import Network
from rayform.targets.aws.node_pool import NodePool
from rayform.targets.aws.peering import peer, side_of
from rayform.targets.deployed import Deployment
from rayform.targets.kubernetes.objects import declare
from rayform.targets.kubernetes.site import Site


def declare_site(name: str, plan: AwsPlan, root: Path, parent: Resource) -> Deployment:
    target = plan.target
    provider = aws.Provider(
        name,
        region=target.region,
        profile=target.profile,
        default_tags={"tags": {"rayform:stack": pulumi.get_stack(), **target.tags}},
        opts=ResourceOptions(parent=parent),
    )
    _check_quotas(plan, provider)
    scope = pulumi.ComponentResource(
        "rayform:index:Aws", name, None, ResourceOptions(parent=parent, providers=[provider])
    )

    child = ResourceOptions(parent=scope)
    retained = [
        item.zone
        for item in target.filesystems.values()
        if item.kind == "lustre" and item.retain and item.zone
    ]
    network = Network(name, plan.network, retained_zones=retained, opts=child)
    eks = EksCluster(
        name,
        target.eks,
        region=target.region,
        subnets={zone: network.subnets[zone] for zone in network.control_zones},
        profile=target.profile,
        system=plan.node_pools.get(SYSTEM),
        scale=plan.scale,
        nodes_need=[network],
        opts=child,
    )
    pools = {
        key: NodePool(f"{name}-{key}", pool, cluster=eks.cluster, subnets=network.subnets, opts=child)
        for key, pool in plan.node_pools.items()
        if key != SYSTEM
    }
    site = Site(
        name, cast(spec.KubernetesTarget, on_kubernetes(plan).target), eks.kubeconfig, root, scope, eks.api
    )
    releases = _charts(name, plan, eks, site, scope)
    claims = _filesystems(name, plan, network, eks, site, scope)
    buckets = {
        key: storage.bucket(f"{name}-{key}", key, item, scope)
        for key, item in target.buckets.items()
        if item.create
    }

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

    def needs_of(cluster: ClusterPlan) -> list[Resource]:
        used, mounted = sorted({str(group.spec.pool) for group in cluster.groups}), claims_of(cluster)
        needs: list[Resource] = [*(pools[key] for key in used), *(claims[k] for k in claims if k in mounted)]
        needs += [releases[chart] for chart in called_for(plan, used, mounted)]
        needs += [made for key, made in buckets.items() if target.buckets[key].admits(cluster.name)]
        needs += links.get(cluster.spec.join.stack, []) if cluster.spec.join else []
        if has_buckets(target, cluster.name):
            own, policy = f"{name}-{cluster.name}", policies.buckets(target, cluster.name)
            needs.append(
                declare(
                    own,
                    objects.service_account(cluster.name, target.namespace),
                    site.options(*eks.api, *site.namespace),
                )
            )
            needs.append(pod_identity(own, eks.cluster.name, target.namespace, cluster.name, policy, scope))
        return needs

    scope.register_outputs({})
    deployment = site.deployment(plan, needs_of, pods_need=[eks], nodes_boot=True)
    return replace(deployment, kubeconfig=eks.kubeconfig, network=side)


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


def _charts(name: str, plan: AwsPlan, eks: EksCluster, site: Site, scope: Resource) -> dict[str, Resource]:
    releases: dict[str, Resource] = {}
    for chart, wanted in charts(plan, eks.cluster.name, eks.cluster.vpc_id).items():
        needs = list(eks.api)
        if chart == AUTOSCALER:  # The others are DaemonSets, which wait for no node.
            needs.append(eks)
            policy = Output.from_input(eks.cluster.name).apply(policies.autoscaler)
            needs.append(
                pod_identity(f"{name}.{chart}", eks.cluster.name, "kube-system", chart, policy, scope)
            )
        is_oci = wanted.repository.startswith("oci://")
        releases[chart] = helm.Release(
            f"{name}.{chart}",
            name=chart,
            namespace="kube-system",
            chart=f"{wanted.repository.rstrip('/')}/{chart}" if is_oci else chart,
            version=wanted.version,
            repository_opts=None if is_oci else helm.RepositoryOptsArgs(repo=wanted.repository),
            values=wanted.values,
            opts=site.options(*needs),
        )
    return releases


def _filesystems(
    name: str, plan: AwsPlan, network: Network, eks: EksCluster, site: Site, scope: Resource
) -> dict[str, Resource]:
    claims: dict[str, Resource] = {}
    for key, wanted in plan.target.filesystems.items():
        own = f"{name}-{key}"
        if wanted.kind == "efs":
            source, needs = storage.efs(own, wanted, eks.cluster, network.subnets, scope)
        else:
            subnet = network.subnets[str(wanted.zone)]
            source, needs = (
                storage.lustre(own, wanted, network.vpc_id, subnet, plan.network.node_ranges, scope),
                [],
            )
        volume, claim = objects.filesystem_objects(key, wanted, plan.target.namespace, source)
        made = declare(own, volume, site.options(*eks.api, *needs))
        claims[key] = declare(own, claim, site.options(made, *site.namespace))
    return claims
