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
    account: tuple[str, str],
    policy: Input[policies.Policy] | str,
    parent: pulumi.Resource,
) -> pulumi.Resource:
    """Grants a policy to the pods of a service account, which is given as its namespace and name.

    `policy` is a document, or the name of one of AWS's managed policies. Only pods that start later get it.
    """
    if isinstance(policy, str):
        arn, grants = service_role(name, "pods.eks", [policy], parent)
    else:
        role, child = _role(name, "pods.eks", parent), ResourceOptions(parent=parent)
        document = Output.json_dumps(policy)
        arn, grants = (
            role.arn,
            [aws.iam.RolePolicy(name, name="rayform", role=role.name, policy=document, opts=child)],
        )
    return aws.eks.PodIdentityAssociation(
        name,
        cluster_name=cluster_name,
        namespace=account[0],
        service_account=account[1],
        role_arn=arn,
        opts=ResourceOptions(parent=parent, depends_on=grants),
    )
