"""The resources in AWS of a new file system."""

# An annotation that is evaluated would import its part of the AWS SDK, even if the stack has no use for it.
from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pulumi
import pulumi_aws as aws
from pulumi import CustomTimeouts, Input, ResourceOptions

from rayform.catalog import versions
from rayform.catalog.images import GROUP_ID, USER_ID
from rayform.spec.aws import Filesystem
from rayform.spec.values import GI
from rayform.support.nested import Json
from rayform.targets.aws.handle import EksHandle
from rayform.targets.aws.network import tcp_rule

# FSx can take longer than the provider's own limits, which are 30 minutes, or 10 for a link.
_SLOW = CustomTimeouts(create="2h", update="6h", delete="2h")


class Made(NamedTuple):
    file_system: aws.efs.FileSystem | aws.fsx.LustreFileSystem
    source: Json
    """The CSI source of a volume on it."""
    needs: list[pulumi.Resource]
    """What must exist before a pod mounts it."""


def efs(
    name: str,
    wanted: Filesystem,
    cluster: EksHandle,
    subnets: Mapping[str, Input[str]],
    child: ResourceOptions,
) -> Made:
    filesystem = aws.efs.FileSystem(
        name,
        encrypted=True,
        throughput_mode="elastic",
        tags={"Name": name},
        opts=child.merge(ResourceOptions(retain_on_delete=wanted.retain)),
    )
    # The file system's own root belongs to root. Through the access point every client acts as Ray's user.
    access_point = aws.efs.AccessPoint(
        name,
        file_system_id=filesystem.id,
        posix_user={"uid": USER_ID, "gid": GROUP_ID},
        root_directory={
            "path": "/ray",
            "creation_info": {"owner_uid": USER_ID, "owner_gid": GROUP_ID, "permissions": "775"},
        },
        opts=child,
    )
    # The cluster's security group admits its own members, which the nodes are.
    targets: list[pulumi.Resource] = [
        aws.efs.MountTarget(
            f"{name}.{zone}",
            file_system_id=filesystem.id,
            subnet_id=subnet,
            security_groups=[cluster.security_group_id],
            opts=child,
        )
        for zone, subnet in subnets.items()
    ]
    return Made(
        filesystem, {"volumeHandle": pulumi.Output.concat(filesystem.id, "::", access_point.id)}, targets
    )


def lustre(
    name: str,
    wanted: Filesystem,
    vpc_id: Input[str],
    subnet: Input[str],
    clients: Input[Sequence[str]],
    link_needs: list[pulumi.Resource],
    child: ResourceOptions,
) -> Made:
    """Declares the file system, and its link if it has a bucket.

    `clients` are address ranges, because a rule that named the cluster's security group would keep EKS from
    deleting that group.
    """
    opts = child.merge(ResourceOptions(retain_on_delete=wanted.retain))
    group = aws.ec2.SecurityGroup(
        name,
        vpc_id=vpc_id,
        description="FSx for Lustre",
        ingress=[tcp_rule("Lustre", 988, 988, clients), tcp_rule("Lustre", 1018, 1023, clients)],
        egress=[tcp_rule("Lustre", 988, 1023, clients)],
        opts=opts,
    )
    filesystem = aws.fsx.LustreFileSystem(
        name,
        deployment_type="PERSISTENT_2",
        file_system_type_version=versions.LUSTRE,
        per_unit_storage_throughput=wanted.throughput,
        storage_capacity=wanted.size // GI,
        subnet_ids=subnet,
        security_group_ids=[group.id],
        tags={"Name": name},
        # An upgrade of Lustre takes the file system away for minutes, so one that exists keeps its version.
        opts=opts.merge(ResourceOptions(ignore_changes=["fileSystemTypeVersion"], custom_timeouts=_SLOW)),
    )
    attributes = {"dnsname": filesystem.dns_name, "mountname": filesystem.mount_name}
    links = [_link(name, wanted, filesystem.id, link_needs, child)] if wanted.bucket else []
    return Made(filesystem, {"volumeHandle": filesystem.id, "volumeAttributes": attributes}, links)


def _link(
    name: str,
    wanted: Filesystem,
    filesystem: Input[str],
    needs: list[pulumi.Resource],
    child: ResourceOptions,
) -> pulumi.Resource:
    events: aws.fsx.DataRepositoryAssociationS3ArgsDict = {
        "auto_import_policy": {"events": ["NEW", "CHANGED", "DELETED"]},
        # The provider keeps the last policy if this is left out, so it is stated even when it is empty.
        "auto_export_policy": {"events": ["NEW", "CHANGED"] if wanted.export else []},
    }
    return aws.fsx.DataRepositoryAssociation(
        name,
        file_system_id=filesystem,
        file_system_path="/",
        data_repository_path="/".join(filter(None, (f"s3://{wanted.bucket}", wanted.prefix))),
        batch_import_meta_data_on_create=True,
        s3=events,
        # Two links cannot share a folder, so an old one goes first, even from a retained file system.
        opts=child.merge(
            ResourceOptions(depends_on=needs, delete_before_replace=True, custom_timeouts=_SLOW)
        ),
    )
