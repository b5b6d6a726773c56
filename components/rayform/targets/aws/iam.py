"""IAM roles."""

import json
from collections.abc import Iterable

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output, ResourceOptions

from rayform.plan.aws import policies


def _role(name: str, service: str, parent: pulumi.Resource) -> aws.iam.Role:
    trust = json.dumps(policies.trust(service))
    return aws.iam.Role(
        name, name_prefix="rayform-", assume_role_policy=trust, opts=ResourceOptions(parent=parent)
    )


def service_role(
    name: str, service: str, managed: Iterable[str], parent: pulumi.Resource
) -> tuple[Output[str], list[pulumi.Resource]]:
    """The role's ARN, and the attachments that must exist for as long as it is used."""
    role = _role(name, service, parent)
    return role.arn, [
        aws.iam.RolePolicyAttachment(
            f"{name}.{policy}",
            role=role.name,
            policy_arn=f"arn:aws:iam::aws:policy/{policy}",
            opts=ResourceOptions(parent=parent),
        )
        for policy in managed
    ]


def pod_identity(
    name: str,
    cluster_name: Input[str],
    namespace: str,
    account: str,
    policy: Input[policies.Policy],
    parent: pulumi.Resource,
) -> pulumi.Resource:
    """Gives the pods of a service account this policy. Only pods that start later get it."""
    role = _role(name, "pods.eks", parent)
    granted = aws.iam.RolePolicy(
        name,
        name="rayform",
        role=role.name,
        policy=Output.json_dumps(policy),
        opts=ResourceOptions(parent=parent),
    )
    return aws.eks.PodIdentityAssociation(
        name,
        cluster_name=cluster_name,
        namespace=namespace,
        service_account=account,
        role_arn=role.arn,
        opts=ResourceOptions(parent=parent, depends_on=[granted]),
    )
