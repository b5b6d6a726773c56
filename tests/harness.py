"""A copy of the Pulumi project in a temporary folder, driven by the real CLIs."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
DEV_CLUSTERS = yaml.safe_load((ROOT / "stacks/Pulumi.dev.yaml").read_text())["config"]["rayform:clusters"]


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    ended: float
    """On the wall clock."""

    @property
    def output(self):
        return self.stdout + self.stderr

    def ok(self):
        assert self.status == 0, self.output[-6000:]
        return self

    def failed(self, *phrases):
        assert self.status != 0, self.output
        for phrase in phrases:
            assert phrase in self.output, self.output
        return self

    def json(self):
        return json.loads(self.stdout)

    def checks(self):
        assert self.stdout.startswith("{"), self.output
        return {check["name"]: check for check in self.json()["checks"]}


def run(command, cwd, env, timeout=600):
    done = subprocess.run(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout
    )
    return Run(done.returncode, done.stdout, done.stderr, time.time())


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.5)
    return result


class Project:
    def __init__(self, folder, cli, programs, stack):
        self.folder, self.stack = Path(folder), stack
        (self.folder / "stacks").mkdir(parents=True)
        shutil.copy(ROOT / "Pulumi.yaml", self.folder)
        shutil.copytree(ROOT / "infra", self.folder / "infra", symlinks=True)
        (self.folder / ".venv").symlink_to(sys.prefix)
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("PULUMI_")},
            "PATH": os.pathsep.join([*map(str, (*cli, *programs)), os.environ["PATH"]]),
            "PULUMI_CONFIG_PASSPHRASE": "a passphrase for tests",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "HELM_CACHE_HOME": str(self.folder / ".helm"),
        }
        self.env["PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION"] = "true"
        if not os.environ.get("RAYFORM_TEST_KUBECONFIG"):  # That needs the contributor's own plugins.
            self.env["PULUMI_HOME"] = str(self.folder / ".home")
        self.file = self.folder / f"stacks/Pulumi.{stack}.yaml"
        run(["pulumi", "stack", "init", stack], self.folder, self.env).ok()
        self._header = self.file.read_text()

    def write(self, text):
        self.file.write_text(self._header + text)

    def configure(self, clusters, target=None, **others):
        values = {"target": target or {"kind": "local"}, "clusters": clusters, **others}
        config = {f"rayform:{key}": value for key, value in json.loads(json.dumps(values)).items()}
        self.write(yaml.safe_dump({"config": config}))

    def config(self):
        return yaml.safe_load(self.file.read_text())["config"]

    def pulumi(self, *arguments):
        return run(["pulumi", *arguments, "--non-interactive", "--stack", self.stack], self.folder, self.env)

    def up(self, *arguments):
        return self.pulumi("up", "--yes", "--skip-preview", "--suppress-outputs", *arguments)

    def destroy(self):
        return self.pulumi("destroy", "--yes", "--skip-preview", "--suppress-outputs")

    def outputs(self):
        return self.pulumi("stack", "output", "--json", "--show-secrets").ok().json()

    def resources(self, kind=""):
        resources = self.pulumi("stack", "export").ok().json()["deployment"].get("resources", [])
        return [resource for resource in resources if resource["type"].endswith(kind)]

    def stored_text(self):
        """Every file of the backend: the state, its backups and the history."""
        files = (file for file in (self.folder / ".pulumi").rglob("*") if file.is_file())
        return "".join(file.read_text(errors="replace") for file in files)

    def rayform(self, *arguments, **env):
        return run([BIN / "rayform", *arguments], self.folder, self.env | env)

    def verify(self, *arguments):
        return self.rayform("verify", self.stack, "--json", *arguments)

    def job(self, script, *arguments):
        """Runs Python source as a job of the cluster."""
        command = ["ray", "job", "submit", *arguments, "--", "python", "-c", script]
        return self.rayform("connect", self.stack, "--", *command)
