"""Checks the link between a site's workers and the head that they have joined."""

from __future__ import annotations

import socket
import statistics
import time

import ray

from .checks import Check, Result, conclude, count
from .cluster import Cluster

PINGS = 9
# This is more than Ray sends inline, so the object travels between the object stores.
OBJECT_SIZE = 2**20


def _round_trip(sent: bytes) -> float:
    """Times TCP handshakes with the head. Each takes one round trip, without Ray's own overhead."""
    if sent != bytes(OBJECT_SIZE):
        raise RuntimeError("an object from the head arrived changed")
    host, _, port = ray.get_runtime_context().gcs_address.rpartition(":")
    address, trips = (socket.gethostbyname(host), int(port)), []
    for _ in range(PINGS):
        start = time.perf_counter()
        with socket.create_connection(address, timeout=10):
            trips.append(time.perf_counter() - start)
    return statistics.median(trips)


@Check("sites", 40, applies=lambda plan: plan.site)
def check_sites(cluster: Cluster) -> Result:
    limit, sent = cluster.plan.max_round_trip or 0, ray.put(bytes(OBJECT_SIZE))
    expected = f"the head's objects arrive, and a round trip to it takes at most {limit * 1000:g} ms"
    fix = "Check the link and the firewalls between the sites, in both directions, or raise `maxRoundTrip`."
    if not cluster.answering:
        return Result("fail", expected, "no node of this site answers", fix)
    trips, faults = cluster.run_on(cluster.few(), _round_trip, sent)
    faults += [f"{node}: {trip * 1000:.2f} ms" for node, trip in trips if trip > limit]
    worst = max((trip for _, trip in trips), default=0)
    seen = f"at worst {worst * 1000:.2f} ms, from {count(len(trips), 'node')}"
    return conclude(expected, faults, seen, fix)
