"""What a component that is used on its own learns from the parts that were declared before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol
from weakref import WeakKeyDictionary

import pulumi
from pulumi import Output, Resource, ResourceOptions

from rayform import spec
from rayform.plan import ClusterPlan, Plan
from rayform.plan.pools.capacity import NodeCapacity

_ANY_OBJECT = "kubernetes:core/v1:Pod"


@dataclass(frozen=True)
class Support:
    """What a cluster needs of its cloud."""

    resources: Sequence[Resource] = ()
    revision: Output[str] | None = None
    """It changes whenever the cluster's machines do."""
    node_groups: pulumi.Input[str] = "{}"
    """Those that the cluster empties when it suspends itself."""


class Host(Protocol):
    """A Kubernetes cluster whose cloud rayform manages, and so can add machines and identities to."""

    def resolve(self, stack: spec.Stack, namespace: str, pools: Mapping[str, str]) -> Plan:
        """Plans the stack for this cloud. `pools` has the name of the pool behind each of a block's names."""

    def support(self, plan: Plan, cluster: ClusterPlan, namespace_needs: list[Resource]) -> Support:
        """Declares what the cluster needs, and does not exist yet."""


@dataclass(frozen=True, eq=False)
class PoolShape:
    """What one node of a `NodePool` offers to pods."""

    _name: str
    _capacity: NodeCapacity
    _needs: Sequence[Resource]
    _host: Host | None

    @property
    def cpu(self) -> float:
        return self._capacity.free_cpu

    @property
    def memory(self) -> int:
        """In bytes."""
        return self._capacity.free_memory

    @property
    def gpus(self) -> int:
        return self._capacity.gpus

    @property
    def efas(self) -> int:
        return self._capacity.fabric.count if self._capacity.fabric else 0


class HasShape(Protocol):
    """A `NodePool`."""

    shape: PoolShape


@dataclass
class OnProvider:
    host: Host | None = None
    operators: list[Resource] = field(default_factory=list)


_ON_PROVIDERS: WeakKeyDictionary[pulumi.ProviderResource, OnProvider] = WeakKeyDictionary()


def provider_in(opts: ResourceOptions | None) -> pulumi.ProviderResource | None:
    """The Kubernetes provider that a resource with these options gets, unless that is the default one."""
    opts = opts or ResourceOptions()
    listed = opts.providers.values() if isinstance(opts.providers, Mapping) else opts.providers or ()
    inherited = opts.parent.get_provider(_ANY_OBJECT) if opts.parent else None
    return next(
        (each for each in (opts.provider, *listed, inherited) if each and each.package == "kubernetes"), None
    )


def on_provider(opts: ResourceOptions | None) -> OnProvider:
    provider = provider_in(opts)
    return _ON_PROVIDERS.setdefault(provider, OnProvider()) if provider else OnProvider()
