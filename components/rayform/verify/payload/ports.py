"""Checks that each exposed port leads to the head."""

from __future__ import annotations

import contextlib
import socket

from .checks import Check, Result, conclude
from .cluster import HEAD, Cluster, on
from .polling import poll


def _connect(label: str, host: str, port: int, seconds: float) -> None:
    for _ in poll(0.5, seconds):
        try:
            return socket.create_connection((host, port), timeout=3).close()
        except OSError as error:
            fault = f"{label} at {host}:{port} does not answer: {error}"
    raise RuntimeError(fault)


@Check("ports", 180)
def check_ports(cluster: Cluster) -> Result:
    expected, routes = "each exposed port answers", cluster.plan.routes
    if not routes:
        return Result("skipped", expected, "no port is exposed")
    if not cluster.answering:
        return Result("skipped", expected, "no node ran a task")
    caller = min(cluster.answering, key=lambda node: node.group == HEAD)
    with contextlib.ExitStack() as listeners:
        # Nothing listens on Serve's port until an application is deployed, so the check listens there.
        for port in {route.stand_in for route in routes if route.stand_in}:
            with contextlib.suppress(OSError):
                listeners.enter_context(socket.create_server(("", port)))
        connect = on(caller.id, _connect)
        calls = [(caller, connect.remote(r.label, r.host, r.port, r.seconds)) for r in routes]
        _, faults = cluster.gather(calls, cluster.check_timeout + max(route.seconds for route in routes))
    seen = ", ".join(f"{route.label} {route.port}" for route in routes)
    fix = "Check the Service's endpoints, and any NetworkPolicy or firewall on the way."
    return conclude(expected, [f"from {fault}" for fault in faults], seen, fix)
