"""The access entries of a cluster's administrators."""

import re
from collections.abc import Sequence

import pulumi
import pulumi_aws as aws
from pulumi import InvokeOptions, ResourceOptions

from rayform.late import known
from rayform.targets.changes import is_mocked

STACK_TAG = "rayform:stack"
_ENTRY_TAG = "rayform:access"
# A resource's name cannot hold the "::" of an ARN.
_IAM = "arn:aws:iam::"
_ADMIN = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"


def admit(
    name: str,
    cluster: aws.eks.Cluster,
    admins: Sequence[str],
    all_are_tagged: pulumi.Input[bool],
    parent: pulumi.Resource,
) -> list[pulumi.Resource]:
    """EKS gives the cluster's creator an entry, and refuses a second one, so that role is left out.

    Whoever deploys later may not be the creator, so an entry that lacks rayform's tags is what shows it.
    """
    if not admins:
        return []
    child, opts = ResourceOptions(parent=parent), InvokeOptions(parent=parent)
    if is_mocked() or not (cluster_name := known(cluster.id)):
        taken = [arn for arn in admins if _is_caller(arn, opts)]
    elif known(all_are_tagged) or STACK_TAG in (known(cluster.tags_all) or {}):
        taken = [arn for arn in admins if _has_foreign_entry(cluster_name, arn, opts)]
    else:
        taken = []
    granted: list[pulumi.Resource] = []
    for arn in admins:
        if arn in taken:
            pulumi.log.info(f"{arn} has an access entry already, which is left as it is.", parent)
            continue
        own = f"{name}.{arn.removeprefix(_IAM)}"
        entry = aws.eks.AccessEntry(
            own, cluster_name=cluster.name, principal_arn=arn, tags={_ENTRY_TAG: "admin"}, opts=child
        )
        granted.append(
            aws.eks.AccessPolicyAssociation(
                own,
                cluster_name=cluster.name,
                principal_arn=entry.principal_arn,
                policy_arn=_ADMIN,
                access_scope={"type": "cluster"},
                opts=child,
            )
        )
    return granted


def _is_caller(arn: str, opts: InvokeOptions) -> bool:
    """The ARN of a role's session has the role's name, without its path."""
    try:
        caller = aws.get_caller_identity(opts=opts).arn or ""
    except Exception:  # The SDK raises nothing narrower. A real update looks at the entries instead.
        return False
    if session := re.fullmatch(r"arn:aws:sts::(\d+):assumed-role/([^/]+)/.*", caller):
        return arn.startswith(f"{_IAM}{session[1]}:role/") and arn.endswith(f"/{session[2]}")
    return arn == caller


def _has_foreign_entry(cluster_name: str, arn: str, opts: InvokeOptions) -> bool:
    try:
        entry = aws.eks.get_access_entry(cluster_name=cluster_name, principal_arn=arn, opts=opts)
    except Exception:  # It has none.
        return False
    tags = {*(entry.tags or ()), *(entry.tags_all or ())}
    return bool(entry.access_entry_arn) and not tags & {STACK_TAG, _ENTRY_TAG}
