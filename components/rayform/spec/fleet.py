"""A stack among others: as a part of a fleet, and as workers of another's cluster."""

from typing import Annotated

from rayform.spec import values as v
from rayform.spec.model import Model


class Site(Model):
    """What `rayform submit` ranks this stack's clusters by."""

    region: v.Text | None = None
    """By default the target's."""
    owned: bool | None = None
    """Whether its machines are paid for already. By default they are, unless the stack buys them."""
    cpu_price: v.Share | None = None
    """Dollars for a CPU and an hour. With `gpuPrice`, it replaces the catalog's prices."""
    gpu_price: v.Share | None = None
    carbon_intensity: v.Share | None = None
    """Grams of CO2 for a kWh."""
    data: v.OneOrMore[v.Name] = ()
    """The datasets that are stored here."""
    egress: v.Share | None = None
    """Dollars for a GB that leaves. By default 0 if owned, else 0.02."""


class Join(Model):
    """Has the workers join the head of another stack."""

    stack: Annotated[
        v.Text,
        v.shaped(r"[-\w.]+(/[-\w.]+/[-\w.]+)?", "a stack", "Write its name, or organization/project/name."),
    ]
    cluster: v.ClusterName | None = None
    """By default the one of the same name."""
    address: Annotated[v.Text, v.shaped(r"[-.\w]+:\d{1,5}", "an address", "Write host:port.")] | None = None
    """Of that head, as seen from here. By default its `address` output."""
    max_round_trip: v.Duration = 0.25
    """Between a worker and the head. The gate fails above it."""
    peering: bool = False
    """Peers the two stacks' VPCs, which must be in one AWS account."""
