"""IAM policy documents."""

from collections.abc import Iterable
from typing import Any

from rayform.spec import aws

Policy = dict[str, Any]

# AWS's own policies, by the role that needs them.
MANAGED = "arn:aws:iam::aws:policy/"
CLUSTER_POLICIES = (f"{MANAGED}AmazonEKSClusterPolicy",)
NODE_POLICIES = (
    f"{MANAGED}AmazonEKSWorkerNodePolicy",
    f"{MANAGED}AmazonEC2ContainerRegistryPullOnly",
    f"{MANAGED}AmazonEKS_CNI_Policy",
)
EBS_POLICY = f"{MANAGED}service-role/AmazonEBSCSIDriverPolicy"


def document(*statements: dict[str, Any]) -> Policy:
    return {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **item} for item in statements]}


def actions_of(service: str, verb: str, nouns: str) -> list[str]:
    return [f"{service}:{verb}{noun}" for noun in nouns.split()]


def trust(service: str) -> Policy:
    actions = ["sts:AssumeRole"] + ["sts:TagSession"] * ("eks" in service)
    return document({"Principal": {"Service": f"{service}.amazonaws.com"}, "Action": actions})


def autoscaler(cluster_name: str) -> Policy:
    """Cluster Autoscaler may describe any Auto Scaling group, and resize only this cluster's."""
    groups = "AutoScalingGroups AutoScalingInstances LaunchConfigurations ScalingActivities"
    looks = actions_of("autoscaling", "Describe", groups)
    looks += actions_of("ec2", "Describe", "Images InstanceTypes LaunchTemplateVersions")
    looks += ["ec2:GetInstanceTypesFromInstanceRequirements"]
    return document(
        {"Action": looks, "Resource": "*"},
        {"Action": ["eks:DescribeNodegroup"], "Resource": f"arn:aws:eks:*:*:nodegroup/{cluster_name}/*"},
        {
            "Action": ["autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup"],
            "Resource": "arn:aws:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/eks-*",
            "Condition": {"StringEquals": {"aws:ResourceTag/eks:cluster-name": cluster_name}},
        },
    )


def load_balancers(cluster_name: str) -> Policy:
    """Grants the AWS Load Balancer Controller its rights. It tags what it creates with the cluster's name."""

    def tagged(side: str) -> dict[str, Any]:
        return {"Condition": {"StringEquals": {f"aws:{side}Tag/elbv2.k8s.aws/cluster": cluster_name}}}

    def while_creating(service: str, *creations: str) -> dict[str, Any]:
        return {"Condition": {"StringEquals": {f"{service}:CreateAction": list(creations)}}}

    elb = "elasticloadbalancing"
    network = (
        "AccountAttributes Addresses AvailabilityZones Instances InternetGateways NetworkInterfaces "
        "RouteTables SecurityGroups Subnets Tags VpcPeeringConnections Vpcs"
    )
    looks = [*actions_of("ec2", "Describe", network), "ec2:GetSecurityGroupsForVpc", f"{elb}:Describe*"]
    looks += ["acm:DescribeCertificate", "acm:ListCertificates"]
    creations = ["CreateLoadBalancer", "CreateTargetGroup"]
    changes = [
        *actions_of(elb, "Delete", "LoadBalancer TargetGroup"),
        *actions_of(elb, "Modify", "LoadBalancerAttributes TargetGroup TargetGroupAttributes"),
        *actions_of(elb, "Set", "IpAddressType SecurityGroups Subnets"),
        *actions_of(elb, "", "AddTags RemoveTags RegisterTargets DeregisterTargets CreateListener"),
        *actions_of("ec2", "", "CreateTags DeleteTags DeleteSecurityGroup"),
    ]
    routing = [
        *actions_of(elb, "Modify", "Listener ListenerAttributes Rule"),
        *actions_of(elb, "", "CreateRule DeleteRule DeleteListener SetRulePriorities AddTags RemoveTags"),
        *actions_of(elb, "", "AddListenerCertificates RemoveListenerCertificates"),
    ]
    listeners = [f"arn:aws:{elb}:*:*:{kind}/app/*" for kind in ("listener", "listener-rule")]
    linked_role = {"Condition": {"StringEquals": {"iam:AWSServiceName": f"{elb}.amazonaws.com"}}}
    ingress = "AuthorizeSecurityGroupIngress RevokeSecurityGroupIngress"
    statements = (
        {"Action": looks},
        {"Action": ["iam:CreateServiceLinkedRole"], **linked_role},
        # It opens the nodes' security group to its load balancers, and that group has no tag of its own.
        {"Action": actions_of("ec2", "", f"CreateSecurityGroup {ingress}")},
        {"Action": ["ec2:CreateTags"], **while_creating("ec2", "CreateSecurityGroup")},
        {"Action": [f"{elb}:{creation}" for creation in creations], **tagged("Request")},
        {"Action": [f"{elb}:AddTags"], **while_creating(elb, *creations)},
        {"Action": changes, **tagged("Resource")},
        {"Action": routing, "Resource": listeners},
    )
    return document(*({"Resource": "*", **statement} for statement in statements))


def volume_key(key: str) -> Policy:
    """Lets the EBS driver make and attach volumes with a KMS key of the customer's."""
    uses = actions_of("kms", "", "Decrypt DescribeKey Encrypt GenerateDataKey* ReEncrypt*")
    for_ebs = {"Bool": {"kms:GrantIsForAWSResource": "true"}}
    grants = actions_of("kms", "", "CreateGrant ListGrants RevokeGrant")
    return document(
        {"Action": uses, "Resource": key}, {"Action": grants, "Resource": key, "Condition": for_ebs}
    )


def buckets(target: aws.AwsTarget, cluster: str) -> Policy | None:
    """Returns None if the cluster has no grant."""
    arns = {f"arn:aws:s3:::{name}": bucket for name, bucket in sorted(target.buckets.items())}
    granted = [(arn, folder, grant) for arn, each in arns.items() for folder, grant in each.grants.items()]
    readable = [(arn, folder) for arn, folder, grant in granted if cluster in grant.read + grant.write]
    writable = [(arn, folder) for arn, folder, grant in granted if cluster in grant.write]
    logs = {arn: bucket for arn, bucket in arns.items() if isinstance(bucket, aws.LogBucket)}
    own_logs = [(arn, f"{bucket.prefix}/{target.namespace}/{cluster}") for arn, bucket in logs.items()]

    def objects(places: list[tuple[str, str]]) -> list[str]:
        return [f"{arn}/{folder}/*" if folder else f"{arn}/*" for arn, folder in places]

    def keys(places: list[tuple[str, str]]) -> list[str]:
        return sorted({key for arn, _ in places for key in arns[arn].kms_keys})

    through_s3 = {"StringLike": {"kms:ViaService": "s3.*.amazonaws.com"}}
    grants: list[tuple[list[str], list[str], Policy | None]] = [
        (["s3:GetBucketLocation", "s3:ListBucket"], [arn for arn, folder in readable if not folder], None),
        # pyarrow first asks whether the folder's own name is an object, and gives up if that is denied.
        (
            ["s3:GetObject"],
            objects(readable) + [f"{arn}/{folder}" for arn, folder in readable if folder],
            None,
        ),
        (["s3:AbortMultipartUpload", "s3:DeleteObject", "s3:PutObject"], objects(writable), None),
        (["s3:ListBucket"], list(logs), None),
        (["s3:AbortMultipartUpload", "s3:GetObject", "s3:PutObject"], objects(own_logs), None),
        (["s3:GetBucketLocation"], sorted({arn for arn, folder in readable if folder}), None),
        *(
            (["s3:ListBucket"], [arn], {"StringLike": {"s3:prefix": [folder, f"{folder}/*"]}})
            for arn, folder in readable
            if folder
        ),
        (["kms:Decrypt"], keys(readable + own_logs), through_s3),
        (["kms:GenerateDataKey"], keys(writable + own_logs), through_s3),
    ]
    statements = [
        {"Action": actions, "Resource": resources} | ({"Condition": condition} if condition else {})
        for actions, resources, condition in grants
        if resources
    ]
    return document(*statements) if statements else None


def emptying(cluster_name: str, node_groups: Iterable[str]) -> Policy:
    """What a cluster needs in order to give its machines back."""
    groups = [f"arn:aws:eks:*:*:nodegroup/{cluster_name}/{name}/*" for name in node_groups]
    return document({"Action": ["eks:UpdateNodegroupConfig"], "Resource": groups})
