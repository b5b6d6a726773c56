"""What the parts of one EKS cluster share, whether an `Environment` declares them or a user does."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import pulumi
from pulumi import Input, Output, Resource, ResourceOptions

from rayform import spec
from rayform.plan import ClusterPlan
from rayform.plan.aws.pools import PoolPlan
from rayform.plan.aws.resolve import AwsPlan
from rayform.spec.aws import Bucket, Filesystem
from rayform.targets.aws.addons import Addons
from rayform.targets.aws.handle import EksHandle
from rayform.targets.common.stored import Stored, read_stored
from rayform.targets.kubernetes.host import Host


@dataclass(frozen=True)
class DeclaredPool:
    plan: PoolPlan
    resource: Resource
    machines: dict[str, Input[str]]
    """For each node group, by its name in EKS, a text that changes when its nodes are rolled or replaced."""
    leaving: Sequence[str]
    """The node groups that Pulumi deletes at the end of this update."""
    sizes: Mapping[str, tuple[int, int | None]] = field(default_factory=dict)
    """The least and the most nodes that each node group must have before the update goes on."""
    emptied: Mapping[str, int] = field(default_factory=dict)
    """The least size of each node group that was found empty, as a cluster that suspends itself leaves it."""


@dataclass(eq=False)
class EksParts:
    name: str
    plan: AwsPlan
    """That of the whole stack. For an `EksCluster` on its own, it has only the system pool."""
    scope: Resource
    """The parent of what the parts share. It is not the `EksCluster`, on which any of them may depend."""
    handle: EksHandle
    kubeconfig: Output[str]
    provider: pulumi.ProviderResource
    addons: Addons
    vpc_id: Input[str]
    subnets: Mapping[str, Input[str]]
    passing_zones: Collection[str]
    """The zones whose subnets are deleted with the stack."""
    api: list[Resource]
    """What must exist for the Kubernetes API to answer everyone who is let in."""
    system: list[Resource]
    """What must exist for a controller's pod to run and to get its role."""
    creator: Output[str] | None
    """The ARN of whoever created the cluster, if rayform did."""
    version: Input[str]
    """The control plane's version of Kubernetes, which for an existing cluster the stack does not state."""
    host: Host | None = None
    extras: list[Resource] = field(default_factory=list)
    """The add-ons that nothing else needs."""
    installed: dict[str, list[Resource]] = field(default_factory=dict)
    pools: dict[str, DeclaredPool] = field(default_factory=dict)
    buckets: dict[str, tuple[Bucket, Resource]] = field(default_factory=dict)
    file_systems: dict[tuple[str, str], tuple[Filesystem, Resource]] = field(default_factory=dict)
    """By namespace and name."""
    clusters: list[ClusterPlan] = field(default_factory=list)
    pod_roles: dict[str, Output[str]] = field(default_factory=dict)

    @property
    def target(self) -> spec.AwsTarget:
        return self.plan.target

    @property
    def ready(self) -> list[Resource]:
        """What every pod waits for. It is not the `EksCluster`, to which a user may add children."""
        return [*self.api, *self.system, *self.extras]

    @cached_property
    def state(self) -> Stored:
        return read_stored(self.name, self.scope)

    def on_kubernetes(self, *needs: Resource) -> ResourceOptions:
        return ResourceOptions(parent=self.scope, provider=self.provider, depends_on=needs)

    def with_providers(self, opts: ResourceOptions | None) -> ResourceOptions:
        """A part goes into its cluster's account, unless its options say otherwise."""
        providers = filter(None, (self.scope.get_provider("aws:index:Any"), self.provider))
        return ResourceOptions.merge(ResourceOptions(providers=list(providers)), opts)


@dataclass(frozen=True)
class OwnHandle(EksHandle):
    """The handle of an `EksCluster`, which leads back to its parts."""

    parts: list[EksParts] = field(default_factory=list, repr=False, compare=False)


class OfEks(Protocol):
    """An `EksCluster`."""

    cluster: EksHandle


def parts_of(cluster: OfEks | EksHandle) -> EksParts | None:
    handle = cluster if isinstance(cluster, EksHandle) else cluster.cluster
    return handle.parts[0] if isinstance(handle, OwnHandle) else None


def required_parts(cluster: OfEks, subject: str) -> EksParts:
    if not (parts := parts_of(cluster)):
        raise pulumi.RunError(
            f"{subject} needs an EksCluster. For a cluster of your own, give that `existing`."
        )
    return parts
