"""Checks that each exposed port leads to the head."""

from __future__ import annotations

import contextlib
import socket
import time

from .cluster import HEAD, Cluster, on
from .result import Result, judge


def _connect(label: str, host: str, port: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return socket.create_connection((host, port), timeout=3).close()
        except OSError as error:
            if time.monotonic() > deadline:
                raise RuntimeError(f"{label} at {host}:{port} does not answer: {error}") from None
            time.sleep(0.5)


def check_ports(cluster: Cluster) -> Result:
    expected, routes = "each exposed port answers", cluster.request["routes"]
    if not routes:
        return Result("skipped", expected, "no port is exposed")
    if not cluster.answering:
        return Result("skipped", expected, "no node ran a task")
    caller = min(cluster.answering, key=lambda node: node.group == HEAD)
    with contextlib.ExitStack() as listeners:
        # Until an application is deployed nothing listens for Serve, so stand in for it.
        for port in {route["stand_in"] for route in routes if route["stand_in"]}:
            with contextlib.suppress(OSError):
                listeners.enter_context(socket.create_server(("", port)))
        connect = on(caller.id, _connect)
        calls = [(caller, connect.remote(r["label"], r["host"], r["port"], r["seconds"])) for r in routes]
        _, faults = cluster.gather(calls, cluster.patience + max(route["seconds"] for route in routes))
    seen = ", ".join(f"{route['label']} {route['port']}" for route in routes)
    fix = "Check the Service's endpoints, and any NetworkPolicy or firewall on the way."
    return judge(expected, [f"from {fault}" for fault in faults], seen, fix)
