"""No part of a secret appears in anything that rayform quotes.

The secrets are spelt with letters that nothing else here uses, so a single one in the output is a leak.
"""

import base64
import contextlib
import http.server
import json
import re
import secrets
import threading
from functools import partial
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qs, quote, urlparse

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rayform.dashboard.client import DashboardClient
from rayform.dashboard.endpoint import Endpoint
from rayform.dashboard.jobs import run_command
from rayform.dashboard.serve import ServeStatus
from rayform.findings import RayformError, failure
from rayform.plan.gate import GateConfig
from rayform.plan.serve import SENTINEL
from rayform.steps.provider import Provider
from rayform.support import masking
from rayform.targets.kubernetes.api import Api
from rayform.targets.local import node
from rayform.targets.local.folder import ensure_folder
from rayform.targets.local.providers import HomeProvider
from rayform.targets.slurm.allocation import Allocation
from rayform.targets.slurm.login import Login
from rayform.verify import formats
from rayform.verify.access import UrlAccess
from rayform.verify.gate import Gate
from rayform.verify.payload.checks import cause
from rayform.verify.report import Report

LETTERS = "QXZ"
WORDS = partial(st.text, LETTERS)
LINES = st.one_of(
    WORDS(min_size=3, max_size=12),
    WORDS(min_size=280, max_size=700),
    st.tuples(WORDS(min_size=1), st.text(LETTERS + "\"'\\ \t/+=é", min_size=1), WORDS(min_size=1)).map(
        "".join
    ),
)
SECRETS = st.builds(
    str.join, st.sampled_from(["\n", "\r\n", "\n    "]), st.lists(LINES, min_size=1, max_size=20)
)
PRINTERS = {
    "print": str,
    "json": json.dumps,
    "repr": repr,
    "bytes": lambda secret: repr(secret.encode()),
    "an error about json": lambda secret: repr(json.dumps({"key": secret})),
    "url": lambda secret: quote(secret, safe=""),
    "a worker": lambda secret: secret.replace("\n", "\n\x1b[36m(task pid=7)\x1b[0m "),
}


@st.composite
def leaks(draw):
    """A secret, and a log that holds it where a line or the log is likely to be cut."""
    secret = draw(SECRETS)
    before = draw(st.sampled_from([0, 290, 297, 395, 495]) | st.integers(0, 1700))
    after = "\nmore" * draw(st.integers(0, 16)) + "." * draw(st.sampled_from([0, 590]))
    return secret, f"first\n{'.' * before}={PRINTERS[draw(st.sampled_from(sorted(PRINTERS)))](secret)}{after}"


@contextlib.contextmanager
def no_secrets_known():
    with mock.patch.object(masking, "_secrets", masking._Secrets()):
        yield


def assert_clean(*texts):
    for text in texts:
        assert text and not re.search(f"[{LETTERS}]", text), text


class Server(http.server.BaseHTTPRequestHandler):
    """Answers each request with the status and body that the test's `answer` gives for it."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = self.server.answer(self.command, urlparse(self.path))
        self.send_response(status)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@given(leaks())
def test_secrets_are_masked_by_the_gate_and_in_every_form_of_its_report(server, leak):
    secret, log = leak
    check = {"name": "tasks", "outcome": "fail", "expected": "", "seen": cause(ValueError(log))}
    logs = {"status": "RUNNING", "logs": f"{log}\nrayform-check {json.dumps(check)}\nrayform-exit 1\n"}
    server.answer = lambda method, url: (200, logs)
    said, config = [], GateConfig()

    with no_secrets_known(), mock.patch("rayform.dashboard.jobs.POLL_SECONDS", 0):
        gate = Gate("main", UrlAccess(server.url), None, config, Path(), said.append, [secret])
        report = Report(checks=gate.run())

    assert [check.name for check in report.checks if check.outcome == "fail"] == ["tasks", "payload"]
    assert_clean(report.model_dump_json(), formats.junit(report).decode(), formats.markdown(report), *said)


@given(leaks())
def test_secrets_are_masked_in_answers_of_rays_jobs_api(server, leak):
    secret, log = leak
    with no_secrets_known(), mock.patch("rayform.dashboard.jobs.POLL_SECONDS", 0):
        masking.hide([secret])
        server.answer = lambda method, url: (400, log)
        with pytest.raises(RayformError) as refusal:
            DashboardClient(Endpoint(server.url)).jobs()
        server.answer = lambda method, url: (200, {"status": "FAILED", "message": log, "logs": ""})
        killed = run_command(DashboardClient(Endpoint(server.url)), "true", 0).problem
        server.answer = lambda method, url: (200, {"logs": f"runtime_env setup failed: {log}"})
        by_agent = run_command(DashboardClient(Endpoint(server.url, via_agent=True)), "true", 0).problem

    assert killed.startswith("failed: ") and by_agent.startswith("failed: ")
    assert_clean(str(refusal.value), killed, by_agent)


@given(leaks())
def test_secrets_are_masked_in_serves_messages_and_a_providers_error(leak):
    secret, log = leak
    status = ServeStatus(applications={"app": {"status": "DEPLOY_FAILED", "message": log, "deployments": {}}})

    class Failing(Provider):
        def make(self, props):
            raise failure("It failed.", f"{status.failure()}\n{status.obstacles()}\n{log}", "Correct it.")

    with no_secrets_known(), mock.patch("rayform.steps.provider.sys"), pytest.raises(RayformError) as error:
        Failing().create({"secrets": [secret]})

    assert_clean(str(error.value))


@given(leaks())
def test_a_secret_that_only_kubernetes_knows_is_masked_in_a_pods_log(server, leak):
    secret, log = leak

    def answer(method, url):
        if url.path.endswith("/secrets/hf"):
            return 200, {"data": {"token": base64.b64encode(secret.encode()).decode()}}
        return 200, "\n".join(log.split("\n")[-int(parse_qs(url.query)["tailLines"][0]) :])

    server.answer = answer
    kubeconfig = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": server.url}}],
    }
    variable = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "hf", "key": "token"}}}
    pod = {"metadata": {"name": "head"}, "spec": {"containers": [{"env": [variable]}]}}

    with no_secrets_known():
        assert_clean(Api(json.dumps(kubeconfig), None, "ray").log_tail(pod, "ray-head"))


@given(leaks())
def test_secrets_are_masked_in_the_logs_of_a_local_node_and_a_slurm_job(tmp_path_factory, leak):
    (secret, log), home, folder = leak, secrets.token_hex(5), tmp_path_factory.mktemp("slurm")
    allocation = Allocation(login=Login(), name="rayform-main", folder=str(folder))
    Path(allocation.log("7")).write_text(log)
    (folder / "secrets.json").write_text(json.dumps({"head": {"TOKEN": secret}}))
    (ensure_folder(home) / "a-0.log").write_text(log)
    # The test must not ask a real Slurm about job 7.
    (folder / "squeue").symlink_to("/bin/true")

    try:
        with no_secrets_known(), mock.patch.dict("os.environ", PATH=f"{folder}:/usr/bin:/bin"):
            assert_clean(allocation.ending("7").replace(str(folder), ""), node.log_tail(home, "a", 0))
    finally:
        HomeProvider().delete("", {"home": home})


@given(WORDS(min_size=20, max_size=400), st.integers(0, 400))
@example("QXZ" * 20, 5)
def test_little_remains_of_a_secret_that_another_program_cut(secret, at):
    probe = f"RuntimeError: The probe failed: application a: GET / answered {secret[:at]!r}, which lacks 'x'"
    status = ServeStatus(
        applications={SENTINEL: {"status": "DEPLOYING", "message": probe, "deployments": {}}}
    )
    with no_secrets_known():
        masking.hide([secret])
        texts = (status.failure(), masking.log_tail(f"{secret[at:]} and so on"))

    assert not any(re.search(f"[{LETTERS}]{{4}}", text) for text in texts), texts


def test_the_rest_of_a_log_stays_readable():
    key = '{\n        "private_key": "-----BEGIN KEY-----\\nMIIEvQIBADANBg\\n-----END KEY-----"\n}'
    log = "--------------------\nTraceback:\n        raise KeyError({1: 2})\n"
    with no_secrets_known():
        masking.hide([key, "1"])
        encoded = base64.b64encode(key.encode()).decode()

        assert (
            masking.log_tail(f"{log}bad key {key}\nBasic {encoded}")
            == f"{log}bad key [secret]\nBasic [secret]"
        )
