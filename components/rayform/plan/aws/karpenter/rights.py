"""What Karpenter's controller may do, and the events that warn it before an instance is lost."""

from collections.abc import Collection

from rayform.plan.aws.policies import Policy, actions_of, document
from rayform.plan.aws.pools import PoolPlan

INTERRUPTIONS = {
    "source": ["aws.ec2", "aws.health"],
    "detail-type": [
        "AWS Health Event",
        "EC2 Capacity Reservation Instance Interruption Warning",
        "EC2 Instance State-change Notification",
        "EC2 Spot Instance Interruption Warning",
    ],
}


def queue_policy(queue: str, rule: str) -> Policy:
    """Only the stack's rule may write to the queue, since a message there makes Karpenter end an instance."""
    sender = {
        "Principal": {"Service": "events.amazonaws.com"},
        "Condition": {"ArnEquals": {"aws:SourceArn": rule}},
    }
    return document({"Action": ["sqs:SendMessage"], "Resource": queue, **sender})


def controller_policy(
    pools: Collection[PoolPlan], region: str, cluster: str, node_role: str, queue: str
) -> Policy:
    """Karpenter may launch, tag and end only what carries the tags of this cluster and of a NodePool."""

    def of_ec2(kinds: str) -> list[str]:
        return [f"arn:aws:ec2:{region}:*:{kind}/*" for kind in kinds.split()]

    def tagged(side: str, **equal: object) -> Policy:
        return {
            "StringEquals": {f"aws:{side}Tag/kubernetes.io/cluster/{cluster}": "owned", **equal},
            "StringLike": {f"aws:{side}Tag/karpenter.sh/nodepool": "*"},
        }

    launches = ["ec2:CreateFleet", "ec2:RunInstances"]
    creations = ["CreateFleet", "CreateLaunchTemplate", "RunInstances"]
    created = of_ec2("fleet instance launch-template network-interface spot-instances-request volume")
    described = (
        "CapacityReservations Images Instances InstanceStatus InstanceTypeOfferings InstanceTypes "
        "LaunchTemplates PlacementGroups SecurityGroups SpotPriceHistory Subnets"
    )
    later_tags = {"aws:TagKeys": ["eks:eks-cluster-name", "karpenter.sh/nodeclaim", "Name"]}
    grants: list[tuple[list[str], str | list[str], Policy | None]] = [
        (actions_of("ec2", "Describe", described), "*", {"StringEquals": {"aws:RequestedRegion": region}}),
        (launches, of_ec2("capacity-reservation image placement-group security-group snapshot subnet"), None),
        (launches, of_ec2("launch-template"), tagged("Resource")),
        ([f"ec2:{creation}" for creation in creations], created, tagged("Request")),
        (["ec2:CreateTags"], created, tagged("Request", **{"ec2:CreateAction": creations})),
        (
            ["ec2:CreateTags"],
            of_ec2("instance"),
            tagged("Resource") | {"ForAllValues:StringEquals": later_tags},
        ),
        (
            ["ec2:DeleteLaunchTemplate", "ec2:TerminateInstances"],
            of_ec2("instance launch-template"),
            tagged("Resource"),
        ),
        (["iam:PassRole"], node_role, {"StringEquals": {"iam:PassedToService": "ec2.amazonaws.com"}}),
        (["eks:DescribeCluster"], f"arn:aws:eks:{region}:*:cluster/{cluster}", None),
        (actions_of("sqs", "", "DeleteMessage GetQueueUrl ReceiveMessage"), queue, None),
        # Karpenter looks for instance profiles of its own before it lets an EC2NodeClass be deleted.
        (["iam:GetInstanceProfile", "iam:ListInstanceProfiles", "pricing:GetProducts"], "*", None),
        # Someone else's EC2NodeClass may name its AMI by an alias.
        (["ssm:GetParameter"], f"arn:aws:ssm:{region}::parameter/aws/service/*", None),
    ]
    if any("spot" in pool.spec.capacity for pool in pools):  # The account's first spot instance creates it.
        for_spot = {"StringEquals": {"iam:AWSServiceName": "spot.amazonaws.com"}}
        grants.append((["iam:CreateServiceLinkedRole"], "*", for_spot))
    # A disk may also need the account's default key, or the key of its AMI's snapshot.
    through_ec2 = {"StringEquals": {"kms:ViaService": f"ec2.{region}.amazonaws.com"}}
    uses = "CreateGrant Decrypt DescribeKey GenerateDataKeyWithoutPlaintext ReEncryptFrom ReEncryptTo"
    grants.append((actions_of("kms", "", uses), "*", through_ec2))
    return document(
        *(
            {"Action": what, "Resource": on} | ({"Condition": when} if when else {})
            for what, on, when in grants
        )
    )
