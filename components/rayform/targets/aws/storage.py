"""Buckets and shared file systems. They hold data, so they outlive the stack unless it says otherwise."""

from collections.abc import Mapping, Sequence

import pulumi
import pulumi_aws as aws
from pulumi import CustomTimeouts, Input, ResourceOptions

from rayform.catalog import versions
from rayform.catalog.images import GROUP_ID, USER_ID
from rayform.nested import Json
from rayform.plan.aws.footprint import BUCKET_PRICE, EFS_PRICE, grants_of, lustre_price
from rayform.spec.aws import Bucket, Filesystem, LogBucket
from rayform.spec.values import GI
from rayform.targets.aws.data import KEPT_WITH_LUSTRE
from rayform.targets.aws.lasting import LeftLustreProvider
from rayform.targets.aws.network import tcp_rule
from rayform.targets.aws.node_pool import EksHandle
from rayform.targets.common.lasting import record_data

# FSx can take longer than the provider's own limits, which are 30 minutes, or 10 for a link.
_SLOW = CustomTimeouts(create="2h", update="6h", delete="2h")

Source = tuple[dict[str, object], list[pulumi.Resource]]
"""A volume's CSI source, and what must exist before a pod mounts it."""


def record_bucket(
    name: str, bucket_name: str, wanted: Bucket, made: pulumi.Resource | None, parent: pulumi.Resource
) -> None:
    """A bucket that the stack only uses is recorded for the sake of its keys and grants."""
    props: Json = {"kind": "bucket", "name": bucket_name, "retain": wanted.create and wanted.retain}
    props |= {"described": f"s3://{bucket_name}, at {BUCKET_PRICE}", "keys": sorted(wanted.kms_keys)}
    props["grants"] = [list(grant) for grant in sorted(grants_of(wanted))]
    record_data(f"{name}.bucket", props, made, parent)


def _record(
    name: str, key: str, wanted: Filesystem, made: pulumi.CustomResource, parent: pulumi.Resource
) -> None:
    price = f"{lustre_price(wanted.size, wanted.throughput)}, {KEPT_WITH_LUSTRE}"
    described = pulumi.Output.concat(made.id, ", at ", price if wanted.is_new_lustre else EFS_PRICE)
    props: Json = {"kind": "file system", "name": key, "retain": wanted.retain, "described": described}
    record_data(name, props, made, parent)


def record_left(name: str, file_system: str, record: Json, where: str, parent: pulumi.Resource) -> None:
    """Goes on recording a Lustre file system that has left the stack, since it holds one of its subnets."""
    props: Json = {"kind": "file system", "name": file_system, "retain": True, "where": where}
    props |= {"zone": record["zone"], "described": record["described"]}
    record_data(f"{name}.{file_system}", props, None, parent, LeftLustreProvider())


def bucket(name: str, bucket_name: str, wanted: Bucket, parent: pulumi.Resource) -> pulumi.Resource:
    """S3 encrypts a new bucket and turns its ACLs off without being asked."""
    opts = ResourceOptions(parent=parent, retain_on_delete=wanted.retain)
    made = aws.s3.Bucket(name, bucket=bucket_name, force_destroy=not wanted.retain, opts=opts)
    if isinstance(wanted, LogBucket):
        rule: aws.s3.BucketLifecycleConfigurationRuleArgsDict = {
            "id": "rayform-logs",
            "status": "Enabled",
            "filter": {"prefix": f"{wanted.prefix}/"},
            "expiration": {"days": wanted.retention_days},
            "abort_incomplete_multipart_upload": {"days_after_initiation": 1},
        }
        aws.s3.BucketLifecycleConfiguration(name, bucket=made.id, rules=[rule], opts=opts)
    needs = []
    if wanted.kms_key:
        encryption: aws.s3.BucketServerSideEncryptionConfigurationRuleArgsDict = {
            "apply_server_side_encryption_by_default": {
                "sse_algorithm": "aws:kms",
                "kms_master_key_id": wanted.kms_key,
            },
            # Without this, S3 makes a billed request to KMS for every object.
            "bucket_key_enabled": True,
        }
        needs.append(
            aws.s3.BucketServerSideEncryptionConfiguration(
                name, bucket=made.id, rules=[encryption], opts=opts
            )
        )
    return aws.s3.BucketPublicAccessBlock(
        name,
        bucket=made.id,
        block_public_acls=True,
        block_public_policy=True,
        ignore_public_acls=True,
        restrict_public_buckets=True,
        opts=opts.merge(ResourceOptions(depends_on=needs)),
    )


def efs(
    name: str,
    key: str,
    wanted: Filesystem,
    cluster: EksHandle,
    subnets: Mapping[str, Input[str]],
    parent: pulumi.Resource,
) -> Source:
    child = ResourceOptions(parent=parent)
    filesystem = aws.efs.FileSystem(
        name,
        encrypted=True,
        throughput_mode="elastic",
        tags={"Name": name},
        opts=ResourceOptions(parent=parent, retain_on_delete=wanted.retain),
    )
    _record(name, key, wanted, filesystem, parent)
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
    return {"volumeHandle": pulumi.Output.concat(filesystem.id, "::", access_point.id)}, targets


def lustre(
    name: str,
    key: str,
    wanted: Filesystem,
    vpc_id: Input[str],
    subnet: Input[str],
    clients: Input[Sequence[str]],
    buckets: Mapping[str, pulumi.Resource],
    parent: pulumi.Resource,
) -> Source:
    """Declares the file system, and its link if it has a bucket.

    `clients` are address ranges, because a rule that named the cluster's security group would keep EKS from
    deleting that group.
    """
    opts = ResourceOptions(parent=parent, retain_on_delete=wanted.retain)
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
    _record(name, key, wanted, filesystem, parent)
    attributes = {"dnsname": filesystem.dns_name, "mountname": filesystem.mount_name}
    needs = [made for own, made in buckets.items() if own == wanted.bucket]
    links = [_link(name, wanted, filesystem.id, needs, parent)] if wanted.bucket else []
    return {"volumeHandle": filesystem.id, "volumeAttributes": attributes}, links


def _link(
    name: str,
    wanted: Filesystem,
    filesystem: Input[str],
    needs: list[pulumi.Resource],
    parent: pulumi.Resource,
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
        opts=ResourceOptions(
            parent=parent, depends_on=needs, delete_before_replace=True, custom_timeouts=_SLOW
        ),
    )
