"""Says which kinds of AWS resource a plan declares, without running its program."""

from collections.abc import Iterator

from rayform.plan.aws import policies, volumes
from rayform.plan.aws.charts import AUTOSCALER, KARPENTER, LOAD_BALANCERS, charts
from rayform.plan.aws.network import endpoint_ranges
from rayform.plan.aws.resolve import AwsPlan
from rayform.plan.aws.resource_kinds import KINDS, Kind
from rayform.plan.aws.storage import has_role
from rayform.spec.aws import LogBucket
from rayform.spec.aws_iam import Identity

_Answers = Iterator[tuple[str, object]]
"""The names of some kinds, with spaces between them, and a value that is true if the plan has them."""


def kinds_of(plan: AwsPlan) -> list[Kind]:
    """A controller that an existing cluster turns out to have already is counted as rayform's."""
    answers = (*_network(plan), *_cluster(plan), *_pools(plan), *_identities(plan), *_storage(plan))
    names = {name for some, is_there in answers if is_there for name in some.split()}
    return [kind for kind in KINDS if kind.name in names]


def _network(plan: AwsPlan) -> _Answers:
    network = plan.network
    yield "Vpc Subnet RouteTable RouteTableAssociation", not network.spec.existing
    yield "DefaultSecurityGroup SecurityGroup VpcEndpoint", not network.spec.existing
    yield "InternetGateway Eip NatGateway Route", network.nat_zones
    yield "VpcIpv4CidrBlockAssociation", any(zone.pods for zone in network.zones.values())
    is_peered = any(cluster.spec.join and cluster.spec.join.peering for cluster in plan.clusters)
    yield "VpcPeeringConnection VpcPeeringConnectionAccepter Route SecurityGroupIngressRule", is_peered


def _cluster(plan: AwsPlan) -> _Answers:
    eks = plan.target.eks
    if not eks.existing:
        public, private = endpoint_ranges(eks)
        yield "Cluster Addon Role RolePolicyAttachment", True
        yield "Key", not eks.secrets_key
        yield "SecurityGroup", private or not public
        yield "AccessEntry AccessPolicyAssociation", eks.admins or eks.viewers
    yield "Addon", eks.extra_addons
    yield "AccessEntry", any(team.roles for team in plan.teams.values())


def _pools(plan: AwsPlan) -> _Answers:
    pools = plan.node_pools.values()
    yield "NodeGroup LaunchTemplate", plan.node_group_pools
    # A changed tag waits on the Auto Scaling group for the next roll, so any node group may get one.
    yield "Tag", plan.node_group_pools
    yield "SecurityGroup", any(pool.efas for pool in pools)
    yield "PlacementGroup", any(pool.placement_group and not pool.placement_group.existing for pool in pools)
    yield "InstanceProfile", plan.karpenter_pools
    yield "AccessEntry", plan.karpenter_pools and not plan.target.iam.nodes.role
    yield "Queue QueuePolicy EventRule EventTarget", KARPENTER in charts(plan, "", "")


def _identities(plan: AwsPlan) -> _Answers:
    target = plan.target
    yield "Role RolePolicyAttachment", not target.iam.nodes.role
    yield "Role RolePolicyAttachment", any(addon.policies for addon in target.eks.extra_addons.values())
    controllers = charts(plan, "", "").keys() & {AUTOSCALER, KARPENTER, LOAD_BALANCERS}
    yield "Role RolePolicy PodIdentityAssociation", controllers
    has_ebs, of_teams = volumes.has_ebs(plan, target), any(team.policies for team in plan.teams.values())
    yield "Role RolePolicyAttachment PodIdentityAssociation", has_ebs or of_teams
    yield "RolePolicy", has_ebs and target.machines.disk_key
    yield (
        "Role RolePolicy PodIdentityAssociation",
        any(pool.is_emptied_when_idle for pool in plan.node_pools.values()),
    )
    for cluster in (each.name for each in plan.all_clusters if has_role(target, each.name)):
        given = target.iam.clusters.get(cluster, Identity.default())
        yield "PodIdentityAssociation", True
        yield "Role", not given.role
        yield "RolePolicyAttachment", given.policies
        yield "RolePolicy", not given.role and policies.buckets(target, cluster)


def _storage(plan: AwsPlan) -> _Answers:
    for bucket in (each for each in plan.target.buckets.values() if each.create):
        yield "Bucket BucketPublicAccessBlock", True
        yield "BucketLifecycleConfiguration", isinstance(bucket, LogBucket)
        yield "BucketServerSideEncryptionConfiguration", bucket.kms_key
    for each in plan.target.filesystems.values():
        yield "FileSystem AccessPoint MountTarget", each.kind == "efs" and not each.existing
        yield "LustreFileSystem SecurityGroup", each.is_new_lustre
        yield "DataRepositoryAssociation", each.is_new_lustre and each.bucket
