"""Starts and stops the testbed, or connects to the cluster that RAYFORM_TEST_KUBECONFIG names."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.testbed import image_store
from tests.testbed.chart import make_chart
from tools import images, install, toolchain


@dataclass
class Testbed:
    __test__ = False

    target: dict
    """The value of `rayform:target` that deploys here."""
    programs: list
    """Folders to put on the PATH."""

    def kubectl(self, *arguments, stdin=None, check=True, timeout=180):
        program = shutil.which("kubectl", path=os.pathsep.join([*self.programs, os.environ["PATH"]]))
        command = [program, "--kubeconfig", self.target["kubeconfig"], *arguments]
        result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=timeout)
        assert not (check and result.returncode), result.stderr
        return result.stdout

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "-o", "json"))["items"]

    def apply(self, *objects):
        self.kubectl("apply", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


def _make_cgroups(name):
    """A child of this process's cgroup in every hierarchy."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    made = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        roots = [
            root
            for _, root, kind, options, *_ in mounts
            if (kind == "cgroup2" and not controllers)
            or (kind == "cgroup" and controllers.split(",")[0] in options.split(","))
        ]
        if not roots:
            continue
        child = Path(roots[0] + path) / name
        child.mkdir()
        made.append(child)
        if "cpuset" in controllers:
            for file in ("cpuset.cpus", "cpuset.mems"):
                (child / file).write_text((child.parent / file).read_text())
    return made


def _remove_cgroups(cgroups):
    for cgroup in cgroups:
        for folder, _, _ in os.walk(cgroup, topdown=False):
            Path(folder).rmdir()


def _stop(process):
    inside = psutil.Process(process.pid).children() if process.poll() is None else []
    for first in inside:
        first.kill()
    process.wait()
    process.stdin.close()


def isolated(stack, home, module, *arguments, namespaces=("--net",), pass_fds=()):
    """Runs a module on `home` in cgroups and namespaces of its own, which last as long as `stack`."""
    cgroups = _make_cgroups(home.name)
    stack.callback(_remove_cgroups, cgroups)
    enter = 'for cgroup in $CGROUPS; do echo 0 > "$cgroup/cgroup.procs"; done; exec "$@"'
    unshare = ("unshare", *namespaces, "--mount", "--pid", "--cgroup", "--uts", "--ipc")
    program = (sys.executable, "-m", module, home, *arguments)
    with (home / "node.log").open("w") as log:
        process = subprocess.Popen(
            ["sh", "-ec", enter, "sh", *unshare, "--fork", "--kill-child", "--mount-proc", *program],
            cwd=toolchain.ROOT,
            env={**os.environ, "CGROUPS": " ".join(map(str, cgroups))},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=pass_fds,
            start_new_session=True,
        )
    stack.callback(_stop, process)
    return process


def start_cluster(stack, module, arguments, is_ready, weight):
    """Runs a module that calls `node.start_cluster`. Returns its folder and `Testbed` once it is ready.

    The kernel gives a whole cgroup as much CPU time as one process beside it, which starves Ray's pods on a
    busy machine. With `weight`, the cluster counts as that many processes.
    """
    if not Path("/sys/fs/cgroup/memory").is_dir():
        raise toolchain.Unavailable("it needs cgroup v1; set RAYFORM_TEST_KUBECONFIG to use another cluster")
    prefix = toolchain.kubernetes()
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="testbed-")))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        descriptor = listener.fileno()
        process = isolated(stack, home, module, prefix, str(descriptor), *arguments, pass_fds=[descriptor])
    for shares in Path("/sys/fs/cgroup/cpu").glob(f"**/{home.name}/cpu.shares"):
        shares.write_text(str(weight * 1024))
    testbed = Testbed(
        {"kind": "kubernetes", "kubeconfig": str(home / "kubeconfig")},
        [str(toolchain.kubernetes_provider()), str(prefix / "bin")],
    )
    deadline = time.monotonic() + 240
    while not is_ready(testbed):
        if process.poll() is not None or time.monotonic() > deadline:
            logs = "\n".join(f"{log.name}:\n{log.read_text()[-1500:]}" for log in home.glob("*.log"))
            raise RuntimeError(f"the testbed did not start\n{logs}")
        time.sleep(1)
    return home, testbed


def start_without_node(stack, crds):
    """Starts a control plane with the operator and these further CRDs, as `start_cluster` does."""

    def is_ready(testbed):
        return testbed.kubectl("get", "namespace", "ready", check=False)

    toolchain.kuberay_operator()
    return start_cluster(stack, "tests.testbed.control_plane", crds, is_ready, 3)


def _node_is_ready(testbed):
    ready = "jsonpath={.items[*].status.conditions[?(@.type=='Ready')].status}"
    return testbed.kubectl("get", "nodes", "-o", ready, check=False) == "True"


@contextlib.contextmanager
def running(more_images=()):
    """The cluster in RAYFORM_TEST_KUBECONFIG, or else a new testbed that ends with the block."""
    if kubeconfig := os.environ.get("RAYFORM_TEST_KUBECONFIG"):
        toolchain.need("kubectl")
        extra = json.loads(os.environ.get("RAYFORM_TEST_TARGET", "{}"))
        yield Testbed({"kind": "kubernetes", "kubeconfig": str(Path(kubeconfig).resolve()), **extra}, [])
        return

    store = image_store.unpacked([*install.testbed_files(), *more_images])
    with contextlib.ExitStack() as stack:
        home, testbed = start_cluster(stack, "tests.testbed.node", [store], _node_is_ready, weight=3)
        operator = {"chart": str(make_chart(home / "chart")), "image": images.OPERATOR_IMAGE}
        testbed.target["operator"] = operator
        yield testbed
