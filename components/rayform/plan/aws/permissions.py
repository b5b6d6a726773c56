"""The IAM policies with which a stack can be previewed and deployed."""

from collections.abc import Iterator
from typing import NamedTuple

from rayform.catalog.images import IN_ECR
from rayform.plan.aws.declared_kinds import kinds_of
from rayform.plan.aws.policies import Policy
from rayform.plan.aws.resolve import AwsPlan
from rayform.plan.aws.resource_kinds import ANYWHERE, AUTO_SCALING, CLUSTER, REGION
from rayform.plan.aws.statements import Allow, Names, Permission, Scope, filled, policy_of
from rayform.plan.rules.image import image_of


class Creation(NamedTuple):
    """A question for IAM's policy simulator, which also needs the keys of `request_context`."""

    token: str
    action: str
    resource: str


def permissions(plan: AwsPlan) -> dict[str, Policy]:
    """`preview` also covers a preview with `--refresh`. `deploy` covers `up`, `refresh` and `destroy`."""
    return {use: policy_of(own) for use, own in rights(plan).items()}


def rights(plan: AwsPlan) -> dict[str, set[Permission]]:
    kinds, names = kinds_of(plan), _names(plan, plan.target.account or "*")
    reads = [*_lookups(plan), *(allow for kind in kinds for allow in kind.reads)]
    writes = [*_steps(plan), *(allow for kind in kinds for allow in (kind.creates, *kind.writes))]
    return {
        use: {right for allow in allowed for right in allow.rights(names)}
        for use, allowed in {"preview": reads, "deploy": reads + writes}.items()
    }


def creations(plan: AwsPlan, account: str) -> list[Creation]:
    """The action that creates each kind of resource that the plan has, on a resource like the real one."""
    names = _names(plan, account)
    return [
        Creation(kind.token, kind.creates.actions, filled(kind.sample, names)[0]) for kind in kinds_of(plan)
    ]


def request_context(plan: AwsPlan) -> dict[str, str]:
    """The keys of a real request on which the policies' conditions rest."""
    boundary = plan.target.iam.permissions_boundary
    bounded = {"iam:PermissionsBoundary": boundary} if boundary else {}
    return {"aws:RequestedRegion": plan.target.region, **bounded}


def _names(plan: AwsPlan, account: str) -> Names:
    target, iam = plan.target, plan.target.iam
    own_roles = f"arn:aws:iam::{account}:role{iam.path}rayform-*"
    buckets = {name: bucket for name, bucket in sorted(target.buckets.items()) if bucket.create}
    return {
        "region": [target.region],
        "account": [account],
        # Pulumi makes up the name of a new cluster, from one that only the program knows.
        "cluster": [target.eks.existing or "*"],
        "sample_cluster": [target.eks.existing or "ray-0a1b2c3"],
        "secrets_key": [target.eks.secrets_key or f"arn:aws:kms:{target.region}:{account}:key/*"],
        "path": [iam.path],
        "boundary": [iam.permissions_boundary] if iam.permissions_boundary else [],
        "unbounded_role": [] if iam.permissions_boundary else [own_roles],
        "node_role": [iam.nodes.role or own_roles],
        "pod_role": [each.role for each in iam.clusters.values() if each.role],
        "bucket": list(buckets),
        "passing_bucket": [name for name, bucket in buckets.items() if not bucket.retain],
        "linked_bucket": [
            each.bucket for each in target.filesystems.values() if each.is_new_lustre and each.bucket
        ],
    }


def _lookups(plan: AwsPlan) -> Iterator[Allow]:
    """What the program asks AWS before it declares anything."""
    target, pools = plan.target, plan.node_pools.values()
    yield Allow("sts:GetCallerIdentity", ANYWHERE)
    yield Allow("servicequotas:GetAWSDefaultServiceQuota GetServiceQuota", REGION)
    yield Allow("ec2:DescribeAvailabilityZones", REGION)
    yield Allow("ssm:GetParameter", Scope("arn:aws:ssm:{region}::parameter/aws/service/eks/optimized-ami/*"))
    # A node group or a Lustre file system is looked at even after it has left the stack's file.
    yield Allow("eks:DescribeCluster ListNodegroups", CLUSTER)
    yield Allow("eks:DescribeNodegroup", Scope("arn:aws:eks:{region}:{account}:nodegroup/{cluster}/*"))
    yield Allow("ec2:DescribeLaunchTemplates DescribeLaunchTemplateVersions", REGION)
    yield Allow("autoscaling:DescribeAutoScalingGroups fsx:DescribeFileSystems", REGION)
    if target.network.existing:
        yield Allow("ec2:DescribeRouteTables DescribeSubnets DescribeVpcAttribute DescribeVpcs", REGION)
    if target.eks.existing:
        yield Allow("eks:ListAddons", CLUSTER)
    if any(pool.spec.ami for pool in pools):
        yield Allow("ec2:DescribeImages", REGION)
    if any(pool.spec.reservation for pool in pools):
        yield Allow("ec2:DescribeCapacityReservations", REGION)
    if any(pool.spec.security_groups for pool in plan.karpenter_pools.values()):
        yield Allow("ec2:DescribeSecurityGroups", REGION)
    images = (image_of(group) for cluster in plan.all_clusters for group in cluster.groups)
    for found in filter(None, map(IN_ECR.match, images)):
        account, region, name = found.groups()
        repository = Scope(f"arn:aws:ecr:{region}:{account}:repository/{name}")
        yield Allow("ecr:GetAuthorizationToken", ANYWHERE)
        yield Allow("ecr:BatchGetImage GetDownloadUrlForLayer", repository)
        yield Allow("ecr:DescribePullThroughCacheRules", ANYWHERE)
    groups = (group for cluster in plan.all_clusters for group in cluster.groups)
    for name in (each.secrets_manager for group in groups for each in group.managed_env.values()):
        # Secrets Manager ends an ARN with six characters of its own.
        arn = (
            name
            if name.startswith("arn:")
            else f"arn:aws:secretsmanager:{{region}}:{{account}}:secret:{name}"
        )
        yield Allow("secretsmanager:GetSecretValue", Scope(f"{arn} {arn}-??????"))


def _steps(plan: AwsPlan) -> Iterator[Allow]:
    """What a deploy does beside its resources."""
    roles, users = (f"arn:aws:iam::{{account}}:{kind}/*" for kind in ("role", "user"))
    yield Allow("iam:SimulatePrincipalPolicy", Scope(f"{roles} {users}"))
    # EKS needs this too, for its own roles and for each role that it is given.
    yield Allow("iam:GetRole", Scope(roles))
    if not plan.target.eks.existing:
        groups = Scope("arn:aws:logs:{region}:{account}:log-group:/aws/eks/*")
        yield Allow("logs:CreateLogGroup PutRetentionPolicy", groups)
        yield Allow("logs:DescribeLogGroups", REGION)
    if plan.node_group_pools:  # This is for `rayform verify --quarantine`.
        yield Allow("autoscaling:TerminateInstanceInAutoScalingGroup", AUTO_SCALING)
