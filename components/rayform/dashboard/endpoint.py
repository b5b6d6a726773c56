"""How this machine reaches a running cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field

# The variables from which the `ray job` and `serve` commands read the dashboard's address.
DASHBOARD_VARIABLES = ("RAY_API_SERVER_ADDRESS", "RAY_DASHBOARD_ADDRESS")


@dataclass(frozen=True)
class Route:
    """An address that must lead to the head, tried from inside the cluster."""

    label: str
    host: str
    port: int
    seconds: float = 15
    """How long the address may take to start answering."""
    stand_in: int | None = None
    """A port of the head that the gate listens on if nothing else does."""


@dataclass(frozen=True)
class Endpoint:
    jobs_url: str
    via_agent: bool = False
    """With the dashboard off, jobs go to the head's agent, which has a part of the dashboard's API."""
    env: dict[str, str] = field(default_factory=dict)
    """The variables that Ray's own tools need in order to reach the cluster."""
    routes: tuple[Route, ...] = ()
    serve_url: str | None = None
    """The URL at which a service answers, from inside the cluster."""
    reached_serve_url: str | None = None
    """The URL at which this machine reaches Serve's proxy on the head."""
    obstacle: Callable[[], tuple[str, str] | None] = lambda: None
    """Returns the cause and the fix if a node that the autoscaler asked for can never start."""
    client_port: int = 10001
    """The port of Ray Client's server on the head."""
    machines: Callable[[], dict[str, dict[str, str]]] = dict
    """Returns, for each Ray node's address, the fields of a `NodeResult` that only the target knows."""
