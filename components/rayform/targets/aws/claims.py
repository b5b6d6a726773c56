"""The volume and the claim of each of the target's file systems."""

from collections.abc import Mapping

from pulumi import Resource, ResourceOptions

from rayform import spec
from rayform.findings import Finding, InvalidStack
from rayform.nested import dig
from rayform.plan.aws import objects
from rayform.targets.aws import storage
from rayform.targets.aws.eks import EksCluster
from rayform.targets.aws.live import seen_in
from rayform.targets.aws.network import Network
from rayform.targets.kubernetes.objects import declare
from rayform.targets.kubernetes.stack import KubernetesStack


def claims(
    name: str,
    target: spec.AwsTarget,
    lustres: Mapping[str, storage.Source],
    network: Network,
    eks: EksCluster,
    kubernetes: KubernetesStack,
    scope: Resource,
) -> dict[str, Resource]:
    made: dict[str, Resource] = {}
    for key, wanted in target.filesystems.items():
        own, given = f"{name}-{key}", objects.given_source(key, target)
        source, needs = (
            (given, [])
            if given
            else lustres.get(key) or storage.efs(own, wanted, eks.cluster, network.subnets, scope)
        )
        volume, claim = objects.filesystem_objects(key, target, source)
        bound = declare(own, volume, kubernetes.options(*eks.api, *needs))
        # A claim that exists keeps its request, whatever size it was created with.
        unresized = ResourceOptions(ignore_changes=["spec.resources"])
        made[key] = declare(own, claim, kubernetes.options(bound, *kubernetes.namespace).merge(unresized))
    return made


def refuse_other_sources(target: spec.AwsTarget, eks: EksCluster) -> None:
    """Kubernetes neither changes a volume's source nor deletes a volume in use, so Pulumi would hang."""
    if not target.filesystems:
        return
    deployed = seen_in(eks, lambda api: api.items("/api/v1/persistentvolumes")) or []
    volumes = {volume["metadata"]["name"]: volume for volume in deployed}
    for key in target.filesystems:
        volume = volumes.get(objects.volume_name(key, target))
        mounted = dig(volume, "metadata", "annotations", objects.SOURCE_ANNOTATION)
        if volume and mounted != objects.source_text(target.filesystems[key]):
            what = mounted or "a file system that rayform created"
            message = f"The claim {key} mounts {what}, and cannot change."
            fix = "Add the other one under a new name, and move the mounts to that."
            raise InvalidStack([Finding("invalid-value", ("target", "filesystems", key), message, fix)])
