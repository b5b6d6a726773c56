"""The subnets of a VPC. A zone's ranges follow from its ID alone, so adding one moves no other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Network

from rayform.spec import aws

# EKS cannot put a control plane in these.
NO_CONTROL_PLANE = ("use1-az3", "usw1-az2", "cac1-az3")
# The CNI is told to hold this many addresses for pods, and a node has a few more of its own.
WARM_ADDRESSES = 8
ADDRESSES_A_NODE = WARM_ADDRESSES + 4
# AWS reserves five addresses in every subnet. The rest are for the control plane, endpoints and load
# balancers.
SPARE_ADDRESSES = 32
PREFIXES = range(16, 23)
# EKS refuses these ranges for the public endpoint, since no request from them can reach it.
_PRIVATE = [IPv4Network(cidr) for cidr in ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")]


@dataclass(frozen=True)
class ZonePlan:
    private: str
    public: str | None
    pods: str | None
    """A second subnet for the pods' addresses, once the pools outgrow the private one."""
    nat_zone: str | None


@dataclass(frozen=True)
class NetworkPlan:
    spec: aws.Network
    region: str
    control_zones: tuple[str, ...]
    zones: dict[str, ZonePlan]
    """Empty for an existing VPC."""
    has_alb: bool = False
    has_karpenter: bool = False

    @property
    def nat_zones(self) -> list[str]:
        return sorted({zone.nat_zone for zone in self.zones.values() if zone.nat_zone})

    @property
    def endpoints(self) -> tuple[str, ...]:
        """Interface endpoints. Without NAT, nodes and controllers reach AWS through nothing else."""
        if self.spec.existing:
            return ()
        closed = ("autoscaling", "ec2", "eks", "eks-auth", "sts") if self.spec.nat == "none" else ()
        balancing = ("elasticloadbalancing",) if closed and self.has_alb else ()
        interruptions = ("sqs",) if closed and self.has_karpenter else ()
        return ("ecr.api", "ecr.dkr", *closed, *balancing, *interruptions)

    def most_nodes(self, zone: str) -> int | None:
        if self.spec.existing:
            subnet = self.spec.existing.subnets.get(zone)
            return _usable(subnet.cidr) // ADDRESSES_A_NODE if subnet and subnet.cidr else None
        plan = self.zones[zone]
        if not plan.pods:
            return _usable(plan.private) // ADDRESSES_A_NODE
        return min(_usable(plan.private), _usable(plan.pods) // (ADDRESSES_A_NODE - 1))


def _usable(cidr: str) -> int:
    return max(IPv4Network(cidr).num_addresses - SPARE_ADDRESSES, 0)


def endpoint_ranges(eks: aws.Eks) -> tuple[list[str], list[str]]:
    """The ranges of `eks.allow` that use the API's public endpoint, and those that use its private one."""
    allowed = ("0.0.0.0/0",) if eks.allow is None else eks.allow
    private = [cidr for cidr in allowed if any(IPv4Network(cidr).subnet_of(block) for block in _PRIVATE)]
    return [cidr for cidr in allowed if cidr not in private], private


def control_zones(network: aws.Network, region_zones: Iterable[str]) -> tuple[str, ...]:
    """Chooses the control plane's two zones.

    They do not depend on the pools, as a cluster cannot change them.
    """
    candidates = network.existing.subnets if network.existing else region_zones
    return tuple(sorted(zone for zone in candidates if zone not in NO_CONTROL_PLANE)[:2])


def plan_network(
    network: aws.Network, region: str, control: tuple[str, ...], nodes: Mapping[str, int]
) -> NetworkPlan:
    """`nodes` has the most nodes of each zone that is needed beside the control plane's."""
    vpc = IPv4Network(network.cidr)
    if network.existing or vpc.prefixlen not in PREFIXES:
        return NetworkPlan(network, region, control, {})
    # Zones 1 to 7 each get an eighth of the VPC, and the last eighth is cut into their public subnets.
    *private, rest = vpc.subnets(prefixlen_diff=3)
    public = list(rest.subnets(prefixlen_diff=3))
    zones = {}
    for zone in sorted({*control, *network.zones, *nodes}):
        slot = int(zone[-1]) - 1
        nat_zone = {"none": None, "single": min(control, default=zone), "per-zone": zone}[network.nat]
        outgrown = nodes.get(zone, 0) * ADDRESSES_A_NODE > _usable(str(private[slot]))
        zones[zone] = ZonePlan(
            private=str(private[slot]),
            public=str(public[slot]) if nat_zone else None,
            pods=f"100.{64 + slot}.0.0/16" if outgrown else None,
            nat_zone=nat_zone,
        )
    return NetworkPlan(network, region, control, zones)
