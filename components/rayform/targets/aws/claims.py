"""The volume and the claim of each of the target's file systems."""

from collections.abc import Mapping

from pulumi import Resource, ResourceOptions

from rayform import spec
from rayform.plan.aws import objects
from rayform.targets.aws import storage
from rayform.targets.aws.eks import EksCluster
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
            else lustres.get(key) or storage.efs(own, key, wanted, eks.cluster, network.subnets, scope)
        )
        volume, claim = objects.filesystem_objects(key, target, source)
        bound = declare(own, volume, kubernetes.options(*eks.api, *needs))
        # A claim that exists keeps its request, whatever size it was created with.
        unresized = ResourceOptions(ignore_changes=["spec.resources"])
        made[key] = declare(own, claim, kubernetes.options(bound, *kubernetes.namespace).merge(unresized))
    return made
