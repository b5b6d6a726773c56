"""The `Bucket` component."""

# An annotation that is evaluated would import its part of the AWS SDK, even if the stack has no use for it.
from __future__ import annotations

from typing import Self

import pulumi
import pulumi_aws as aws
from pulumi import Output, ResourceOptions

from rayform.args import BucketArgs
from rayform.inputs import validation
from rayform.inputs.component import Component
from rayform.plan.aws.footprint import BUCKET_PRICE, bucket_data, grants_of
from rayform.spec import aws as spec
from rayform.spec.aws import LogBucket
from rayform.support.nested import Json
from rayform.targets.aws.part_guard import guard_data
from rayform.targets.aws.parts import EksParts, OfEks, required_parts
from rayform.targets.common.lasting import record_data


class Bucket(Component):
    """An S3 bucket, and the right of Ray clusters to use it. Its `name` is the bucket's too.

    It outlives the stack unless `retain` is false. Declare it before the clusters that it names.
    """

    bucket: aws.s3.Bucket | None
    """The bucket, unless it is an existing one."""
    url: Output[str]
    """The bucket as `s3://name`."""

    def __init__(
        self,
        name: str,
        bucket: BucketArgs | spec.Bucket | None = None,
        *,
        cluster: OfEks,
        opts: ResourceOptions | None = None,
    ) -> None:
        """
        :param bucket: The keys of one bucket of the `aws` target.
        :param cluster: The `EksCluster` whose Ray clusters may use it.
        """
        parts = required_parts(cluster, f"Bucket {name}")
        validation.require_name(spec.BucketName, name)
        wanted, given = validation.validated(spec.Bucket, bucket)
        if planned := [each.name for each in parts.plan.all_clusters if wanted.admits(each.name)]:
            raise pulumi.RunError(
                f"{planned[0]} belongs to an Environment, so put {name} into its `target.buckets`."
            )
        if early := [each.name for each in parts.clusters if wanted.admits(each.name)]:
            raise pulumi.RunError(
                f"Declare Bucket {name} before {early[0]}, whose pods would lack the right to it."
            )
        self._register("Bucket", name, wanted, given.options(parts.with_providers(opts)))
        guard_data(self, "Bucket", parts, bucket_data(name, wanted), given.is_known)
        self._declare(name, name, wanted, parts, ResourceOptions(parent=self))

    def _declare(
        self, name: str, key: str, wanted: spec.Bucket, parts: EksParts, child: ResourceOptions
    ) -> Self:
        self.bucket, ready = None, None
        if wanted.create:
            opts = child.merge(ResourceOptions(retain_on_delete=wanted.retain))
            self.bucket = aws.s3.Bucket(name, bucket=key, force_destroy=not wanted.retain, opts=opts)
            ready = _configure(name, self.bucket, wanted, opts)
        # A bucket that the stack only uses is recorded too, for the sake of its keys and grants.
        props: Json = {"kind": "bucket", "name": key, "retain": wanted.create and wanted.retain}
        props |= {"described": f"s3://{key}, at {BUCKET_PRICE}", "keys": sorted(wanted.kms_keys)}
        props["grants"] = [list(grant) for grant in sorted(grants_of(wanted))]
        record_data(f"{name}.bucket", props, ready, child)
        self.url = Output.from_input(f"s3://{key}")
        parts.buckets[key] = wanted, self
        self.register_outputs({})
        return self


def _configure(name: str, made: aws.s3.Bucket, wanted: spec.Bucket, opts: ResourceOptions) -> pulumi.Resource:
    """S3 encrypts a new bucket and turns its ACLs off without being asked."""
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
