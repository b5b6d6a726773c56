"""IAM policy documents."""

from typing import Any

from rayform.spec import aws

Policy = dict[str, Any]

# AWS's own policies, by the role that needs them.
CLUSTER_POLICIES = ("AmazonEKSClusterPolicy",)
NODE_POLICIES = ("AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly", "AmazonEKS_CNI_Policy")


def _document(*statements: dict[str, Any]) -> Policy:
    return {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **item} for item in statements]}


def trust(service: str) -> Policy:
    actions = ["sts:AssumeRole"] + ["sts:TagSession"] * ("eks" in service)
    return _document({"Principal": {"Service": f"{service}.amazonaws.com"}, "Action": actions})


def autoscaler(cluster_name: str) -> Policy:
    """It may look at any group, and resize only this cluster's."""
    looks = [
        "autoscaling:DescribeAutoScalingGroups",
        "autoscaling:DescribeAutoScalingInstances",
        "autoscaling:DescribeLaunchConfigurations",
        "autoscaling:DescribeScalingActivities",
        "ec2:DescribeImages",
        "ec2:DescribeInstanceTypes",
        "ec2:DescribeLaunchTemplateVersions",
        "ec2:GetInstanceTypesFromInstanceRequirements",
    ]
    return _document(
        {"Action": looks, "Resource": "*"},
        {"Action": ["eks:DescribeNodegroup"], "Resource": f"arn:aws:eks:*:*:nodegroup/{cluster_name}/*"},
        {
            "Action": ["autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup"],
            "Resource": "arn:aws:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/eks-*",
            "Condition": {"StringEquals": {"aws:ResourceTag/eks:cluster-name": cluster_name}},
        },
    )


def buckets(target: aws.AwsTarget, cluster: str) -> Policy:
    arns = {f"arn:aws:s3:::{name}": bucket for name, bucket in sorted(target.buckets.items())}
    readable = [arn for arn, bucket in arns.items() if cluster in bucket.read + bucket.write]
    writable = [arn for arn, bucket in arns.items() if cluster in bucket.write]
    grants = (
        (["s3:GetBucketLocation", "s3:ListBucket"], readable),
        (["s3:GetObject"], [f"{arn}/*" for arn in readable]),
        (["s3:AbortMultipartUpload", "s3:DeleteObject", "s3:PutObject"], [f"{arn}/*" for arn in writable]),
    )
    return _document(
        *({"Action": actions, "Resource": resources} for actions, resources in grants if resources)
    )
