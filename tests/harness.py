"""A copy of the Pulumi project in a temporary folder, driven by the real CLIs."""

import contextlib
import copy
import json
import os
import shutil
import socket
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
DEV_CLUSTERS = yaml.safe_load((ROOT / "stacks/Pulumi.dev.yaml").read_text())["config"]["rayform:clusters"]
SMALL = {"memory": "1Gi", "objectStore": {"size": "100Mi"}}
SMALL_YAML = json.dumps(SMALL)[1:-1]  # The same keys, to write between the braces of a YAML mapping.
ONE_NODE = {"head": {"runTasks": True, "objectStore": {"size": "100Mi"}}}
QUICK = {"smoke": False, "thresholds": {"spillLimit": "10Mi"}}
UNGATED = {"when": "never"}
# By default a Ray pod drains for 30 seconds before it stops.
FAST_STOP = {"gracefulStop": "4s"}
AWKWARD = 'it\'s "$(touch pwned)" $(HOME) $HOME $$ `id` \\n\nsecond line, é ☃ 🙂'
UNSEEN = {"unknown-start-option": "so that it fails later, when the node starts"}
SECRET = "hf_s3cr3t-value"
UP = ("up", "--yes", "--skip-preview", "--suppress-outputs")


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    ended: float
    """When the command ended, by the wall clock."""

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


def eventually(condition, seconds=60, every=0.5):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(every)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def python_hook(folder, source, program="default_worker.py"):
    """A folder for PYTHONPATH whose code runs at the start of one of Ray's programs only."""
    folder.mkdir()
    guard = f"import sys\nif any(word.endswith({program!r}) for word in sys.argv[:1]):\n"
    (folder / "sitecustomize.py").write_text(f"{guard}{textwrap.indent(source, '    ')}\n")
    return folder


def slow_agents(folder, times):
    """The `env` of a cluster in which each group's first agents start too late for their raylet."""
    source = f"""
import os, pathlib, time
with pathlib.Path(__file__).with_name(os.environ["RAY_NODE_TYPE_NAME"]).open("a") as starts:
    starts.write(".")
    late = starts.tell() <= {times}
time.sleep(20 * late)
"""
    return {"PYTHONPATH": str(python_hook(folder / "slow", source, "dashboard/agent.py"))}


def _values(stack_file):
    config = yaml.safe_load(stack_file).get("config") or {}
    return {key.removeprefix("rayform:"): value for key, value in config.items()}


class Update:
    """A `pulumi up` in the background."""

    def __init__(self, project):
        self._project, self._log = project, project.folder / "up.log"
        project.mark_broken()
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                project.command(*UP),
                cwd=project.folder,
                env=project.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def finish(self):
        return self._project.record(Run(self.process.wait(600), self.output, "", time.time()))

    def kill(self):
        """Kills the engine, the program and the providers at once, as a lost CI runner does. Ray goes on."""
        engine = psutil.Process(self.process.pid)
        engine.suspend()
        for process in (engine, *engine.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                if "RAYFORM_NODE" not in process.environ():
                    process.kill()
        self.process.wait()


class Project:
    def __init__(self, folder, cli, programs, stack, example=None, env=None):
        self.folder = Path(folder)
        self.enter = []
        """A prefix for every command, which runs it on another machine."""
        if example:
            shutil.copytree(ROOT / "examples" / example, self.folder, dirs_exist_ok=True)
        else:
            (self.folder / "stacks").mkdir(parents=True)
            shutil.copy(ROOT / "Pulumi.yaml", self.folder)
            shutil.copytree(ROOT / "infra", self.folder / "infra", symlinks=True)
        (self.folder / ".venv").symlink_to(sys.prefix)
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("PULUMI_")},
            "PATH": os.pathsep.join([*map(str, (*cli, *programs)), os.environ["PATH"]]),
            "PULUMI_CONFIG_PASSPHRASE": "a passphrase for tests",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            **({"PULUMI_BACKEND_URL": f"file://{self.folder}"} if example else {}),
            "HELM_CACHE_HOME": str(self.folder / ".helm"),
        }
        self.env["PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION"] = "true"
        if not os.environ.get("RAYFORM_TEST_KUBECONFIG"):  # Another cluster needs the user's plugins.
            self.env["PULUMI_HOME"] = str(self.folder / ".home")
        if any(Path(folder, "account.json").exists() for folder in programs):
            from tests.aws_rig import image_registries

            self.env |= image_registries.env()
        self.env |= env or {}
        self._start(self.folder / ("" if example else "stacks"), stack)

    def _start(self, stacks, stack):
        self.stack, self.file = stack, stacks / f"Pulumi.{stack}.yaml"
        run(["pulumi", "stack", "init", stack], self.folder, self.env).ok()
        self._header, self._deployed = self.file.read_text(), None

    def sibling(self, stack):
        """Another stack of the same project."""
        other = copy.copy(self)
        other._start(self.file.parent, stack)
        return other

    def write(self, text):
        self.file.write_text(self._header + text)

    def configure(self, clusters, target=None, **others):
        values = {"target": target or {"kind": "local"}, "clusters": clusters, **others}
        config = {f"rayform:{key}": value for key, value in json.loads(json.dumps(values)).items()}
        self.write(yaml.safe_dump({"config": config}))

    def set(self, **values):
        """Writes the configuration of an example, whose keys are not rayform's."""
        self.write(yaml.safe_dump({"config": {f"{self.name}:{key}": value for key, value in values.items()}}))

    @property
    def name(self):
        return yaml.safe_load((self.folder / "Pulumi.yaml").read_text())["name"]

    def config(self):
        return yaml.safe_load(self.file.read_text())["config"]

    def command(self, *arguments):
        return [*self.enter, "pulumi", *arguments, "--non-interactive", "--stack", self.stack]

    def pulumi(self, *arguments):
        return run(self.command(*arguments), self.folder, self.env)

    def up(self, *arguments):
        return self.record(self.pulumi(*UP, *arguments))

    def record(self, update):
        self._deployed = self.file.read_text() if update.status == 0 else None
        return update

    def mark_broken(self):
        """Tells `ensure` that what runs is no longer what the last update deployed."""
        self._deployed = None

    @property
    def deployed(self):
        """The arguments of `configure` that are running now, or None unless the last update succeeded."""
        return self._deployed and _values(self._deployed)

    def ensure(self, clusters, target=None, **others):
        """Deploys these values, unless the same target, clusters and services are running already.

        Either way, the stack file then holds what was deployed last.
        """
        self.configure(clusters, target, **others)
        asked, running = _values(self.file.read_text()), self.deployed
        if running and all(asked.get(key) == running.get(key) for key in ("target", "clusters", "services")):
            self.file.write_text(self._deployed)
        else:
            self.up().ok()

    def start_up(self):
        return Update(self)

    def kill_up_at(self, reached):
        update = self.start_up()
        eventually(lambda: update.process.poll() is not None or reached(update.output), 400, every=0.05)
        assert update.process.poll() is None, update.output
        update.kill()

    def recover(self):
        """Runs the manual's steps for an interrupted update, all but the final `pulumi up`."""
        manual = (ROOT / "docs/day-two.md").read_text().partition("## After an interrupted update")[2]
        *steps, last = manual.split("```")[1].strip().splitlines()[1:]
        assert last == "pulumi up"
        for step in steps:
            self.pulumi(*step.split()[1:]).ok()

    def destroy(self):
        self.mark_broken()
        return self.pulumi("destroy", "--yes", "--skip-preview", "--suppress-outputs")

    def clean_up(self):
        """Destroys the stack, unless its state file shows that it is empty."""
        files = list(self.folder.glob(f".pulumi/stacks/*/{self.stack}.json"))
        states = [json.loads(file.read_text())["checkpoint"].get("latest") or {} for file in files]
        if not states or any(state.get("resources") for state in states):
            self.destroy().ok()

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
        return run([*self.enter, BIN / "rayform", *arguments], self.folder, self.env | env)

    def verify(self, *arguments):
        return self.rayform("verify", self.stack, "--json", *arguments)

    def job(self, script, *arguments):
        """Runs Python source as a job of the cluster."""
        command = ["ray", "job", "submit", *arguments, "--", "python", "-c", script]
        return self.rayform("connect", self.stack, "--", *command)
