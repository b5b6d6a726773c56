"""Starts one Ray node on this machine."""

import contextlib
import fcntl
import os
import socket
import subprocess
import time
import zlib
from collections.abc import Collection, Mapping
from importlib import resources
from pathlib import Path

from packaging.version import Version
from pydantic import BaseModel, Field

from rayform.catalog import versions
from rayform.findings import RayformError, printable
from rayform.plan import ClusterPlan, GroupPlan, Plan, node_start
from rayform.plan import ports as port_names
from rayform.plan.kubernetes.pods import secrets_revision
from rayform.scripts.slurm_node import START_TRIES, TIMED_OUT, has_given_up, raylet_error
from rayform.spec import HEAD
from rayform.spec.target import LOOPBACK
from rayform.support import masking
from rayform.support.polling import poll
from rayform.support.text import digest, start_arguments
from rayform.targets.local import gpus, leftovers, processes
from rayform.targets.local.folder import cluster_folder, ensure_folder, tls_variables
from rayform.targets.local.interpreter import interpreter
from rayform.targets.local.rules import address_of
from rayform.targets.local.starts import Start

# Ray binds to loopback only with multi-node clusters switched off. It then keeps 127.0.0.1 as it is,
# where otherwise it would swap in this machine's network address.
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
START_SECONDS = 180
# These variables are set on each node, so that a later update can read them from its processes.
REVISION, DASHBOARD, SECRET_NAMES = "RAYFORM_REVISION", "RAYFORM_DASHBOARD", "RAYFORM_SECRET_NAMES"

# With that switch off `ray start` refuses to add a worker, so this one process is told otherwise.
_LAUNCHER = """
import sys
sys.path[:] = filter(None, sys.path)  # A folder named `ray` in the project is not Ray.
address = sys.argv.pop(1)
# Ray's command line does without these two, whose imports take most of its time.
sys.modules["ray.serve.scripts"] = sys.modules["ray.dashboard.modules.job.cli"] = None
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda *_, **__: address
main()
"""


class NodeSpec(BaseModel, defer_build=True):
    cluster: str
    group: str
    index: int
    python: str
    ray_version: str
    directory: str
    """The working directory of the node's jobs."""
    options: dict[str, str]
    env: dict[str, str]
    host: str = LOOPBACK
    tls: bool = False
    serve_port: int | None = None
    """Serve's port, on the head of a service. With 0, a free port is chosen."""
    secrets: str = ""
    """A fingerprint of the node's secrets, so that a change to them restarts the node."""
    gpu_vendor: str = Field(default="", exclude_if=lambda vendor: not vendor)
    """It is empty for a node without GPUs."""

    @property
    def gpus(self) -> int:
        return int(self.options["num-gpus"]) if self.gpu_vendor else 0

    @property
    def gpu_holder(self) -> str:
        """Names this node for as long as it does not change."""
        return f"{self.revision}/{self.index}"

    @property
    def revision(self) -> str:
        return digest(self.model_dump(exclude={"index"}, exclude_defaults=True))

    @classmethod
    def of(cls, cluster: ClusterPlan, group: GroupPlan, index: int, directory: Path) -> "NodeSpec":
        python, ray_version = interpreter(cluster, directory)
        return cls(
            cluster=cluster.name,
            group=group.name,
            index=index,
            python=python,
            host=address_of(cluster),
            ray_version=ray_version,
            directory=str(directory),
            options=group.start_options,
            env=group.env,
            tls=cluster.spec.tls,
            serve_port=group.fixed_ports.get("serve", 0) if group.is_head and cluster.service else None,
            secrets=secrets_revision(cluster, group),
            gpu_vendor=group.gpu_vendor if group.number("num-gpus") else "",
        )


def gpu_holders(plan: Plan, directory: Path) -> list[str]:
    """The nodes of the stack that have GPUs."""
    return [
        NodeSpec.of(cluster, group, index, directory).gpu_holder
        for cluster in plan.all_clusters
        for group in cluster.members
        if group.number("num-gpus")
        for index in range(group.replicas.min)
    ]


def is_old(ray_version: str) -> bool:
    return Version(ray_version) < versions.RAY_WITH_TOKEN_AUTH


def binding(host: str, ray_version: str, env: Mapping[str, str]) -> dict[str, str]:
    """The variables to add to `env` so that Ray listens only on this address."""
    if host != LOOPBACK:
        return {}
    paths = (str(resources.files("rayform.scripts") / "loopback"), env.get("PYTHONPATH"))
    patch = {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    return LOOPBACK_ONLY | (patch if is_old(ray_version) else {})


def log_tail(cluster_id: str, group: str, index: int) -> str:
    log = log_file(cluster_id, group, index)
    return printable(masking.log_tail(log.read_text(errors="replace"), lines=8)) if log.exists() else ""


def hide_secrets(cluster_id: str, names: Collection[str]) -> None:
    """Masks the running nodes' secret variables. `names` is for nodes that an older rayform started."""
    for raylet in processes.raylets(cluster_id):
        env = raylet.info["environ"]
        masking.hide(env.get(name) for name in (*names, *env.get(SECRET_NAMES, "").split()))


def log_file(cluster_id: str, group: str, index: int) -> Path:
    return cluster_folder(cluster_id) / f"{group}-{index}.log"


def _temp_dir(cluster_id: str, options: dict[str, str]) -> Path:
    """Ray's temporary folder. An older Ray gets no `temp-dir` option, and makes it in RAY_TMPDIR."""
    return Path(options.get("temp-dir", cluster_folder(cluster_id) / "ray"))


def start(
    cluster_id: str,
    node: NodeSpec,
    secret_env: dict[str, str],
    head_address: str | None,
    gpu_peers: Collection[str] | None = (),
) -> dict[str, int]:
    """Starts the node and waits for it to be up. Returns a head's ports.

    The node shares no GPU with the `gpu_peers`, or, given None, with any node on this machine.
    """
    masking.hide(secret_env.values())
    own_mark = processes.node_mark(cluster_id, node.group, node.index)
    inputs, last = digest([node.model_dump(), secret_env, head_address]), Start.read(own_mark)
    if (last.inputs, last.owner) == (inputs, "") and _has_its_head(cluster_id, own_mark):
        # An interrupted update has started this very node, and it may have been given work since.
        leftovers.record(cluster_id, own_mark)
        return last.ports or {}
    processes.stop(own_mark)
    folder = ensure_folder(cluster_id)

    options = node_start.options({})
    ports, marks = {}, {processes.MARK: own_mark, REVISION: node.revision, SECRET_NAMES: " ".join(secret_env)}
    if is_old(node.ray_version):
        marks["RAY_TMPDIR"] = str(folder)  # An older Ray's workers ignore `temp-dir`.
    else:
        options["temp-dir"] = str(folder / f"{node.group[:6]}-{zlib.crc32(own_mark.encode()):08x}")
    options |= node.options | {"node-ip-address": node.host, "block": "true"}
    _require_free(node)
    if head_address:
        options["address"] = head_address
    else:
        # With this file from an earlier start and a surviving worker, Ray would think that a head runs.
        (_temp_dir(cluster_id, options) / "ray_current_cluster").unlink(missing_ok=True)
        ports = _head_ports(cluster_id, node)
        options |= {"head": "true", "dashboard-host": node.host}
        options |= {port_names.OPTIONS[key]: str(port) for key, port in ports.items() if key != "serve"}
        if options.get("include-dashboard", "true").lower() not in ("false", "0"):
            marks[DASHBOARD] = f"http://{node.host}:{ports['dashboard']}"
    marks |= {gpus.HOLDER: node.gpu_holder} if node.gpus else {}
    node = _without_spaces(node, folder)
    env = _environment(node) | secret_env | marks | (tls_variables(cluster_id) if node.tls else {})
    env |= binding(node.host, node.ray_version, env)
    Start(inputs, ports).write(own_mark)
    with (folder / "start.lock").open("w") as lock:
        # Nodes that start at once in one temporary directory choose the same names for their sockets.
        if "temp-dir" in node.options or is_old(node.ray_version):
            fcntl.flock(lock, fcntl.LOCK_EX)
        _launch(cluster_id, node, options, env, gpu_peers)
    leftovers.record(cluster_id, own_mark)
    return ports


def _has_its_head(cluster_id: str, mark: str) -> bool:
    """Whether the node runs, and the head has not restarted since. A raylet outlives its head for a time."""
    own, heads = processes.raylets(mark), processes.raylets(processes.node_mark(cluster_id, HEAD, 0))
    return bool(own) and all(head.create_time() <= own[0].create_time() for head in heads)


def _without_spaces(node: NodeSpec, folder: Path) -> NodeSpec:
    """The raylet splits its children's commands at spaces, so Python is run through a link that has none."""
    if " " not in node.python:
        return node
    python = Path(node.python)
    link = folder / f"python-{zlib.crc32(node.python.encode()):08x}"
    with contextlib.suppress(FileExistsError):
        link.symlink_to(python.parents[1])
    return node.model_copy(update={"python": str(link / python.parent.name / python.name)})


def _own_gpus(node: NodeSpec, env: dict[str, str], peers: Collection[str] | None) -> dict[str, str]:
    try:
        return gpus.take(node.gpus, node.gpu_vendor, env, peers) if node.gpus else {}
    except RayformError as error:
        raise RayformError(f"Group {node.group} of cluster {node.cluster} cannot start. {error}") from None


def _launch(
    cluster_id: str,
    node: NodeSpec,
    options: dict[str, str],
    env: dict[str, str],
    gpu_peers: Collection[str] | None,
) -> None:
    command = [node.python, "-u", "-c", _LAUNCHER, node.host, "start", "--log-color=false"]
    command, log = command + start_arguments(options), log_file(cluster_id, node.group, node.index)
    fix = "Correct the group's `rayStartParams`, `env` or sizes."
    for _ in range(START_TRIES):
        started = time.monotonic()
        with gpus.one_at_a_time(node.directory) if node.gpus else contextlib.nullcontext():
            own_env = env | _own_gpus(node, env, gpu_peers)
            process = processes.spawn(command, log, cwd=node.directory, env=own_env, stdin=subprocess.DEVNULL)
        if (came_up := _comes_up(process, log)) and not has_given_up(process, started):
            return
        what = f"did not start in {START_SECONDS} s" if process.poll() is None else "exited at start"
        processes.stop(env[processes.MARK])
        if TIMED_OUT not in (output := log_tail(cluster_id, node.group, node.index)) and not came_up:
            break
    else:
        what = f"timed out at start {START_TRIES} times"
        cause = printable(masking.mask(raylet_error(_temp_dir(cluster_id, options))))
        fix = f"{cause}If the machine is busy, try again. {fix}"
    raise RayformError(f"Group {node.group} of cluster {node.cluster} {what}:\n{output}\n{fix}")


def _comes_up(process: subprocess.Popen[bytes], log: Path) -> bool:
    for _ in poll(0.1, timeout=START_SECONDS):
        has_exited = process.poll() is not None
        if (is_up := b"Ray runtime started" in log.read_bytes()) or has_exited:
            break
    return is_up


def inherited_environment() -> dict[str, str]:
    """This process's environment, without Pulumi's credentials and settings meant for another Ray."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("PULUMI_", "RAY_"))}


def _environment(node: NodeSpec) -> dict[str, str]:
    return {
        **inherited_environment(),
        "PATH": os.pathsep.join((str(Path(node.python).parent), os.environ.get("PATH", os.defpath))),
        **node_start.env(node.group, node.env),
        # Keeps Ray from overwriting a worker's environment, and so its mark, with the process's title.
        "SPT_NOENV": "1",
    }


def _is_free(host: str, port: int) -> bool:
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return False
    return True


def _require_free(node: NodeSpec) -> None:
    if not _is_free(node.host, 0):
        raise RayformError(f"This machine has no address {node.host}. Correct the target's `address`.")
    fixed = {key: int(node.options.get(option, 0)) for key, option in port_names.OPTIONS.items()}
    for key, port in (*fixed.items(), ("serve", node.serve_port)):
        # A process of the node that has just been stopped may hold its port for a moment longer.
        if port and not any(_is_free(node.host, port) for _ in poll(0.2, timeout=5)):
            raise RayformError(
                f"Group {node.group} of cluster {node.cluster} cannot have port {port}: it is in use or "
                f"privileged.\nChoose another `ports.{key}`, or leave it out to get a free one."
            )


def _head_ports(cluster_id: str, node: NodeSpec) -> dict[str, int]:
    """Chooses ports below the ephemeral range. The search starts from the id, so a restart keeps them."""
    fixed = {key: int(node.options.get(port_names.OPTIONS[key], 0)) for key in node_start.HEAD_PORTS}
    fixed |= {} if node.serve_port is None else {"serve": node.serve_port}
    first = 20000 + zlib.crc32(cluster_id.encode()) % 1000 * 10
    free = (port for port in range(first, 32000) if port not in fixed.values() and _is_free(node.host, port))
    return {key: port or next(free) for key, port in fixed.items()}
