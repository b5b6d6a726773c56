"""The `FileSystem` component."""

# An annotation that is evaluated would import its part of the AWS SDK, even if the stack has no use for it.
from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import pulumi
import pulumi_aws as aws
from pulumi import Input, InvokeOutputOptions, Output, Resource, ResourceOptions

from rayform.args import FilesystemArgs
from rayform.inputs import validation
from rayform.inputs.component import Component
from rayform.inputs.outputs import settle, without_placeholders
from rayform.plan.aws import csi
from rayform.plan.aws.charts import called_for
from rayform.plan.aws.footprint import EFS_PRICE, file_system_data, lustre_price
from rayform.spec.aws import Filesystem, PoolName
from rayform.support.nested import Json
from rayform.targets.aws import controllers
from rayform.targets.aws.data import KEPT_WITH_LUSTRE
from rayform.targets.aws.efs_and_lustre import Made, efs, lustre
from rayform.targets.aws.part_guard import guard_data
from rayform.targets.aws.parts import EksParts, OfEks, required_parts
from rayform.targets.common.lasting import record_data
from rayform.targets.kubernetes.resources import declare


class FileSystem(Component):
    """EFS, Lustre or a mounted bucket, with its driver and a claim that has the component's `name`.

    It outlives the stack unless `retain` is false. Declare it before the clusters that mount it.
    """

    claim: str
    """The name of the claim, for a cluster's `mounts`."""
    file_system: aws.efs.FileSystem | aws.fsx.LustreFileSystem | None
    """The file system, if it is a new one."""
    file_system_id: Output[str] | None
    """The file system's ID. A mounted bucket has none."""

    def __init__(
        self,
        name: str,
        file_system: FilesystemArgs | Filesystem,
        *,
        cluster: OfEks,
        namespace: Input[str],
        opts: ResourceOptions | None = None,
    ) -> None:
        """
        :param file_system: The keys of one file system of the `aws` target.
        :param cluster: The `EksCluster` whose pods mount it.
        :param namespace: The Kubernetes namespace of the claim, which must exist.
        """
        parts = required_parts(cluster, f"FileSystem {name}")
        validation.require_name(PoolName, name)
        wanted, given = validation.validated(Filesystem, file_system)
        where = settle({"namespace": namespace}, lambda block: ())
        _check(name, wanted, parts)
        self._register("FileSystem", name, wanted, where.options(given.options(parts.with_providers(opts))))
        guard_data(self, "FileSystem", parts, file_system_data(name, wanted), given.is_known)
        self._declare(name, name, wanted, where.value["namespace"], parts, ResourceOptions(parent=self))
        controllers.require(parts, called_for(parts.target, (), [wanted.kind]))

    def _declare(
        self,
        name: str,
        key: str,
        wanted: Filesystem,
        namespace: str,
        parts: EksParts,
        child: ResourceOptions,
        namespace_needs: Sequence[Resource] = (),
    ) -> Self:
        target = parts.target.model_copy(update={"namespace": namespace, "filesystems": {key: wanted}})
        self.claim, self.file_system = key, None
        self.file_system_id = (
            Output.from_input(without_placeholders(wanted.existing)) if wanted.existing else None
        )
        source = csi.given_source(key, target)
        needs: list[Resource] = []
        if source is None:
            self.file_system, source, needs = _create(name, key, wanted, parts, child)
            self.file_system_id = self.file_system.id

        def after(*needs: Resource) -> ResourceOptions:
            return child.merge(ResourceOptions(provider=parts.provider, depends_on=needs))

        volume, claim = csi.filesystem_objects(key, target, source)
        bound = declare(name, volume, after(*parts.api, *needs))
        # A claim that exists keeps its request, whatever size it was created with.
        declare(
            name,
            claim,
            after(bound, *namespace_needs).merge(ResourceOptions(ignore_changes=["spec.resources"])),
        )
        parts.file_systems[namespace, key] = wanted, self
        self.register_outputs({})
        return self


def _check(name: str, wanted: Filesystem, parts: EksParts) -> None:
    if early := [c.name for c in parts.clusters if any(m.claim == name for m in c.spec.mounts.values())]:
        raise pulumi.RunError(f"Declare FileSystem {name} before {early[0]}, which mounts it.")
    if wanted.is_new_lustre and wanted.zone not in parts.subnets:
        raise pulumi.RunError(
            f"FileSystem {name} needs a subnet in {wanted.zone}. Add that to the `zones` of the network."
        )
    if wanted.is_new_lustre and wanted.retain and wanted.zone in parts.passing_zones:
        raise pulumi.RunError(
            f"FileSystem {name} outlives the stack, and `pulumi destroy` would then fail on its subnet. "
            f'Give the Network `retained_zones=["{wanted.zone}"]`, or the file system `retain: false`.'
        )


def _create(name: str, key: str, wanted: Filesystem, parts: EksParts, child: ResourceOptions) -> Made:
    if wanted.is_new_lustre:
        linked = [made for own, (_, made) in parts.buckets.items() if own == wanted.bucket]
        made = lustre(
            name, wanted, parts.vpc_id, parts.subnets[str(wanted.zone)], _node_ranges(parts), linked, child
        )
        price = f"{lustre_price(wanted.size, wanted.throughput)}, {KEPT_WITH_LUSTRE}"
    else:
        made, price = efs(name, wanted, parts.handle, parts.subnets, child), EFS_PRICE
    described = Output.concat(made.file_system.id, ", at ", price)
    props: Json = {"kind": "file system", "name": key, "retain": wanted.retain, "described": described}
    record_data(name, props, made.file_system, child)
    return made


def _node_ranges(parts: EksParts) -> Input[Sequence[str]]:
    if not (existing := parts.target.network.existing):
        return [parts.target.network.cidr]
    opts = InvokeOutputOptions(parent=parts.scope)
    ranges = (
        subnet.cidr or aws.ec2.get_subnet_output(id=parts.subnets[zone], opts=opts).cidr_block
        for zone, subnet in existing.subnets.items()
    )
    return Output.all(*ranges).apply(lambda found: sorted(set(filter(None, found))))
