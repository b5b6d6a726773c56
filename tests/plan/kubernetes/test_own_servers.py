"""What is rendered for a user's own Redis and Alertmanager, run with the real Valkey and Prometheus."""

import contextlib
import http.server
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from cryptography import x509
from pydantic import SecretStr

from rayform import targets
from rayform.plan.kubernetes.pods import pod_template
from tests.harness import SECRET, eventually, free_port, listens
from tests.stacks import cluster_of, plan_of
from tests.testbed.node import self_signed
from tools import toolchain

pytestmark = pytest.mark.aws


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def valkey(tmp_path, tool):
    """The port of a server that speaks only TLS, with a certificate for localhost."""
    self_signed(tmp_path, [x509.DNSName("localhost")])
    port = free_port()
    settings = f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-cert-file tls.crt --tls-key-file tls.key"
    login = f"--tls-auth-clients no --user default off --user ray on >{SECRET} ~* +@all"
    server = tool(toolchain.servers) / "bin/valkey-server"
    with running(server, *settings.split(), *login.split(), cwd=tmp_path):
        eventually(lambda: listens(port), every=0.1)
        yield port


def relay(address, port, **more):
    """Runs the head's relay on `port`."""
    own = {"address": address, "username": "ray", "password": SecretStr(SECRET)}
    cluster = cluster_of({"faultTolerance": own, "workers": {"a": {}}})
    containers = pod_template(cluster, cluster.head)["spec"]["initContainers"]
    (container,) = (each for each in containers if each["name"] == "redis-relay")
    env = {each["name"]: each.get("value", SECRET) for each in container["env"]} | more
    env["PATH"] = f"{Path(sys.executable).parent}:{os.defpath}"
    command = [word.replace("$$", "$") for word in container["command"][:-1]]  # The kubelet does this.
    return running(*command, f"127.0.0.1:{port}", env=env, stderr=subprocess.PIPE)


def test_ray_reaches_a_server_over_tls_without_the_password(valkey, tmp_path):
    port = free_port()
    with relay(f"rediss://localhost:{valkey}", port, SSL_CERT_FILE=str(tmp_path / "tls.crt")):
        eventually(lambda: listens(port), every=0.1)
        with socket.create_connection(("127.0.0.1", port), 30) as ray, ray.makefile("rb") as answers:
            ray.sendall(b"ACL WHOAMI\r\n")

            assert [answers.readline(), answers.readline()] == [b"$3\r\n", b"ray\r\n"]


def test_the_relay_refuses_a_server_whose_certificate_it_cannot_verify(valkey):
    with relay(f"rediss://localhost:{valkey}", free_port()) as process:
        _, errors = process.communicate(timeout=60)

    assert (process.returncode, "CERTIFICATE_VERIFY_FAILED" in errors, SECRET in errors) == (1, True, False)


def test_prometheus_sends_an_alert_to_the_alertmanager(tmp_path, tool):
    received = []

    class Alertmanager(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            alerts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.extend((self.path, alert["labels"]["alertname"]) for alert in alerts)

    with http.server.HTTPServer(("127.0.0.1", 0), Alertmanager) as server:
        wanted = {"prometheus": {"alertmanager": f"127.0.0.1:{server.server_port}"}}
        manifests = targets.of("kubernetes").render(plan_of("workers: {a: {}}", monitoring=wanted))
        (files,) = (each["data"] for each in manifests if "prometheus.yaml" in each.get("data", {}))
        # There are no pods to scrape, so one rule that always fires takes the place of the cluster's.
        config = yaml.safe_load(files["prometheus.yaml"]) | {"scrape_configs": []}
        rules = {"name": "test", "interval": "1s", "rules": [{"alert": "Always", "expr": "vector(1)"}]}
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [rules]}))
        options = ("--web.listen-address=127.0.0.1:0", "--rules.alert.resend-delay=1s")
        with running(tool(toolchain.servers) / "bin/prometheus", *options, cwd=tmp_path):
            server.timeout = 60
            server.handle_request()

    assert received == [("/api/v2/alerts", "Always")]
