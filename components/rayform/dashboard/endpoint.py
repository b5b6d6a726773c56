"""How this machine reaches a running cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field

# For `ray job`, and for `serve`.
DASHBOARD_VARIABLES = ("RAY_API_SERVER_ADDRESS", "RAY_DASHBOARD_ADDRESS")


@dataclass(frozen=True)
class Route:
    """An address that must lead to the head, tried from inside the cluster."""

    label: str
    host: str
    port: int
    seconds: float = 15
    """How long it may take to start answering."""
    stand_in: int | None = None
    """A port of the head that the gate listens on if nothing else does."""


@dataclass(frozen=True)
class Endpoint:
    jobs_url: str
    via_agent: bool = False
    """With the dashboard off, jobs go to the head's agent, which has a part of the dashboard's API."""
    env: dict[str, str] = field(default_factory=dict)
    """What Ray's own tools need in order to reach the cluster."""
    routes: tuple[Route, ...] = ()
    serve_url: str | None = None
    """Where a service answers, from inside the cluster."""
    obstacle: Callable[[], tuple[str, str] | None] = lambda: None
    """Why a node that the autoscaler asked for will never come, and the fix."""
    client_port: int = 10001
    """Ray Client's, on the head."""
