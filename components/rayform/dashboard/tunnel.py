"""Forwards a port on this machine's loopback to sockets that a target opens, for example over SSH."""

import contextlib
import select
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from functools import partial

from rayform.dashboard.endpoint import DASHBOARD_VARIABLES, Endpoint


def splice(one: socket.socket, other: socket.socket) -> None:
    """Copies bytes both ways until either side closes."""
    peers = {one: other, other: one}
    with contextlib.suppress(OSError):
        while True:
            for source in select.select(list(peers), [], [])[0]:
                data = source.recv(1 << 16)
                if not data:
                    return
                peers[source].sendall(data)


@contextlib.contextmanager
def tunnel(dial: Callable[[], socket.socket]) -> Iterator[int]:
    """Yields a local port. Each connection to it is joined to a new socket from `dial`."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            # When `dial` fails, the caller sees its connection close and reports that.
            with contextlib.suppress(OSError), contextlib.closing(dial()) as remote:
                splice(self.request, remote)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextlib.contextmanager
def forwarded(
    dial: Callable[[int], socket.socket], ports: dict[str, int], dashboard: bool
) -> Iterator[Endpoint]:
    """Yields an endpoint with tunnels to the ports of a head that only `dial` can reach."""
    jobs_port = ports["dashboard" if dashboard else "dashboardAgent"]
    with contextlib.ExitStack() as stack:
        jobs, client, serve = (
            port and stack.enter_context(tunnel(partial(dial, port)))
            for port in (jobs_port, ports["client"], ports.get("serve"))
        )
        serve_url = f"http://127.0.0.1:{serve}" if serve else None
        url, client_url = f"http://127.0.0.1:{jobs}", f"ray://127.0.0.1:{client}"
        env = {"RAY_ADDRESS": client_url, "RAY_CLIENT_ADDRESS": client_url}
        env |= dict.fromkeys(DASHBOARD_VARIABLES, url) if dashboard else {}
        yield Endpoint(url, not dashboard, env, reached_serve_url=serve_url, client_port=ports["client"])
