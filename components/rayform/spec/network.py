"""Who can reach a cluster, and by which way."""

from ipaddress import ip_network
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from rayform.spec import values as v
from rayform.spec.model import Model


def _range(text: str) -> str:
    try:
        return str(ip_network(text))
    except ValueError:
        raise v.refuse(f"{v.describe(text)} is not an address range.", "Write it like 10.0.0.0/16.") from None


class Caller(Model):
    """Pods, or addresses, that the NetworkPolicy lets in."""

    namespace: v.Namespace | None = None
    """By default the cluster's own."""
    labels: dict[v.LabelKey, v.LabelValue] = {}
    """By default every pod of the namespace."""
    cidr: Annotated[v.Text, AfterValidator(_range)] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.cidr) == bool(self.namespace or self.labels):
            raise v.refuse(
                "A caller is either pods or addresses.", "Give `namespace` or `labels`, or `cidr`."
            )
        return self


class ExposedPort(Model):
    """A Service in front of one port."""

    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] | None = None
    """NodePort if `nodePort` is set, or else ClusterIP."""
    node_port: v.Port | None = None
    port: v.Port | None = None
    """The Service's own port; by default the head's."""
    public: bool = False
    """On AWS, whether a load balancer faces the internet."""
    annotations: dict[v.LabelKey, v.Text] = {}
    callers: tuple[Caller, ...] = ()
    """By default the port is open to whoever can reach the Service."""

    @property
    def service_type(self) -> str:
        return self.type or ("NodePort" if self.node_port else "ClusterIP")

    @model_validator(mode="after")
    def _node_port_needs_a_node(self) -> Self:
        if self.node_port and self.type == "ClusterIP":
            raise v.refuse("A ClusterIP Service has no node port.", "Remove `type` or `nodePort`.")
        return self


class Exposure(ExposedPort):
    """A Service in front of one port of the head."""


class Ingress(Model):
    host: (
        Annotated[v.Text, v.shaped(r"(\*\.)?[-.a-z0-9]+", "a host name", "Write it like chat.example.com.")]
        | None
    ) = None
    path: v.AbsolutePath = "/"
    class_name: v.ObjectName | None = None
    tls_secret: v.ObjectName | None = None
    """An existing Secret with the host's certificate."""
    annotations: dict[v.LabelKey, v.Text] = {}


class ServeExposure(ExposedPort):
    """The Service in front of Serve, which keeps its address through upgrades."""

    name: v.Name | None = None
    """By default `<service>-serve-svc`."""
    ingress: Ingress | None = None
