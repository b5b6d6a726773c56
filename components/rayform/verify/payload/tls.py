"""Checks that Ray's own ports speak TLS, with certificates of the cluster's authority."""

from __future__ import annotations

import os
import socket
import ssl

from .checks import Check, Result, conclude, count
from .cluster import Cluster


@Check("tls", 80, applies=lambda plan: plan.tls)
def check_tls(cluster: Cluster) -> Result:
    expected = "each raylet shows a certificate of the cluster's authority"
    fix = "Run `pulumi up`, and remove any `RAY_USE_TLS` or `RAY_TLS_*` variable of your own."
    if "RAY_TLS_CA_CERT" not in os.environ:
        return Result("fail", expected, "the head has no certificate", fix)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(os.environ["RAY_TLS_CA_CERT"])
    context.load_cert_chain(os.environ["RAY_TLS_SERVER_CERT"], os.environ["RAY_TLS_SERVER_KEY"])
    context.set_alpn_protocols(["h2"])
    faults, nodes = [], cluster.few()
    for node in nodes:
        host, port = node.info["NodeManagerAddress"], node.info["NodeManagerPort"]
        try:
            with socket.create_connection((host, port), timeout=10) as plain:
                context.wrap_socket(plain, server_hostname=host).close()
        except OSError as error:
            faults.append(f"{node}: {error}")
    return conclude(expected, faults, f"on {count(len(nodes), 'node')}", fix)
