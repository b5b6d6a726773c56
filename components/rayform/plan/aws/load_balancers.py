"""What an exposed port and an Ingress become on AWS."""

from typing import TypeVar

from rayform.spec import aws
from rayform.spec.network import Caller, ExposedPort, ServeExposure

NLB = "service.beta.kubernetes.io/aws-load-balancer"
ALB = "alb.ingress.kubernetes.io/"
ALB_CLASS = "alb"
_Door = TypeVar("_Door", bound=ExposedPort)


def with_nlb(door: _Door) -> _Door:
    if door.service_type != "LoadBalancer":
        return door
    ours = {f"{NLB}-type": "nlb", f"{NLB}-cross-zone-load-balancing-enabled": "true"}
    # EKS's own controller reads the first, and the AWS Load Balancer Controller the second.
    ours |= {} if door.public else {f"{NLB}-internal": "true"}
    ours[f"{NLB}-scheme"] = "internet-facing" if door.public else "internal"
    return door.model_copy(update={"annotations": ours | door.annotations})


def has_alb(door: ServeExposure, target: aws.AwsTarget) -> bool:
    """Whether rayform's controller serves its Ingress. An existing cluster brings its own."""
    return bool(door.ingress and door.ingress.class_name in (None, ALB_CLASS) and not target.eks.existing)


def with_alb(door: ServeExposure, target: aws.AwsTarget) -> ServeExposure:
    if not door.ingress or not has_alb(door, target):
        return door
    ours = {f"{ALB}healthcheck-path": "/-/healthz"}
    ours |= {f"{ALB}scheme": "internet-facing"} if door.public else {}
    if door.ingress.tls_secret:  # The controller then looks in ACM for the host's certificate.
        ours[f"{ALB}listen-ports"] = '[{"HTTPS": 443}]'
    callers = door.callers
    if ranges := [caller.cidr for caller in callers if caller.cidr]:
        # The pods see the load balancer's address, so its security group has to do the filtering.
        ours[f"{ALB}inbound-cidrs"] = ",".join(ranges)
        callers += tuple(Caller(cidr=cidr) for cidr in vpc_ranges(target.network))
    ingress = door.ingress.model_copy(update={"annotations": ours | door.ingress.annotations})
    return door.model_copy(update={"ingress": ingress, "callers": callers})


def vpc_ranges(network: aws.Network) -> list[str]:
    """As far as the stack states them."""
    if not network.existing:
        return [network.cidr]
    return sorted({subnet.cidr for subnet in network.existing.subnets.values() if subnet.cidr})
