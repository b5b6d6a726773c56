"""Runs the `run` steps of a workflow's job on this machine, beside a stand-in for GitHub's comments."""

import contextlib
import http.server
import json
import re
import tempfile
import threading
from pathlib import Path

import yaml

from tests.aws_rig import empty_api
from tests.harness import BIN, ROOT, run

JOBS = yaml.safe_load((ROOT / ".github/workflows/rayform.yml").read_text())["jobs"]


def run_job(name, project, context, **env):
    """Returns whether it passed, its outputs, its summary and its log. The tools are installed already."""
    with tempfile.TemporaryDirectory() as folder:
        files = {key: Path(folder, key) for key in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        for file in files.values():
            file.touch()
        env = project.env | env | {key: str(file) for key, file in files.items()} | {"RUNNER_TEMP": folder}
        env["PATH"] = f"{BIN}:{env['PATH']}"

        def value(expression):
            return next(filter(None, (context.get(key.strip()) for key in expression[1].split("||"))), "")

        passed, log = True, ""
        for step in JOBS[name]["steps"]:
            if (
                "run" in step
                and step["name"] != "Install"
                and (passed or "!cancelled()" in step.get("if", ""))
            ):
                own = {
                    key: re.sub(r"\$\{\{(.*?)}}", value, text) for key, text in step.get("env", {}).items()
                }
                done = run(["bash", "-eo", "pipefail", "-c", step["run"]], project.folder, env | own)
                passed, log = passed and done.status == 0, log + done.output
        outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
        return passed, outputs, files["GITHUB_STEP_SUMMARY"].read_text(), log


@contextlib.contextmanager
def github(comments):
    """Serves the comments as GitHub's API does, one to a page, and yields the variables that point there."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self, body, **headers):
            self.send_response(200 if self.headers["Authorization"] == "Bearer the-token" else 401)
            for name, text in headers.items():
                self.send_header(name, text)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def body(self):
            return json.loads(self.rfile.read(int(self.headers["Content-Length"])))["body"]

        def do_GET(self):
            page = int(self.path.partition("?page=")[2] or 0)
            more = {"Link": f'<{url}/comments?page={page + 1}>; rel="next"'} if comments[page + 1 :] else {}
            return self.answer([{"id": page, **each} for each in comments[page : page + 1]], **more)

        def do_POST(self):
            assert self.path == "/repos/team/infra/issues/7/comments"
            comments.append({"user": {"type": "Bot"}, "body": self.body()})
            self.answer({})

        def do_PATCH(self):
            comments[int(self.path.removeprefix("/repos/team/infra/issues/comments/"))]["body"] = self.body()
            self.answer({})

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        run_page = {"GITHUB_SERVER_URL": "https://github.com", "GITHUB_RUN_ID": "1", "no_proxy": "127.0.0.1"}
        yield {"GITHUB_API_URL": url, "GITHUB_REPOSITORY": "team/infra", **empty_api.env(), **run_page}
        server.shutdown()
