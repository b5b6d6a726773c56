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
    return _associate(name, cluster_name, namespace, account, role.arn, [granted], parent)


def managed_pod_identity(
    name: str, cluster_name: Input[str], namespace: str, account: str, managed: str, parent: pulumi.Resource
) -> pulumi.Resource:
    """The same with one of AWS's own policies."""
    role_arn, attachments = service_role(name, "pods.eks", [managed], parent)
    return _associate(name, cluster_name, namespace, account, role_arn, attachments, parent)


def _associate(
    name: str,
    cluster_name: Input[str],
    namespace: str,
    account: str,
    role_arn: Output[str],
    grants: list[pulumi.Resource],
    parent: pulumi.Resource,
) -> pulumi.Resource:
    return aws.eks.PodIdentityAssociation(
        name,
        cluster_name=cluster_name,
        namespace=namespace,
        service_account=account,
        role_arn=role_arn,
        opts=ResourceOptions(parent=parent, depends_on=grants),
    )
