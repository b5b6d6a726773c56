"""What the baselines do without rayform."""

import contextlib
import json
import secrets
import shlex
import subprocess
from functools import partial

from rayform import checking, targets
from rayform.plan.kubernetes.manifests import groups_of
from rayform.stackfile.project import from_values
from rayform.support.bundle import payload_command
from tests.harness import eventually
from tools import toolchain

_SMOKE = """
import pathlib, ray, tempfile
smoke = vars(modules["rayform_gate.smoke"])
ray.init(log_to_driver=False)
workers = [i for i in ray.nodes() if i["Alive"] and "node:__internal_head__" not in i["Resources"]]
counts = smoke["_curate"](pathlib.Path(tempfile.mkdtemp()), [smoke["Node"](workers[0])])[2]
assert counts == [620, 560, 460, 400]
"""


def job():
    """A shell command for the gate's smoke pipeline, with none of its checks."""
    before, after = payload_command({}).split('modules["rayform_gate." + sys.argv[2]].main(request)')
    return before + _SMOKE + after


def submit(command):
    return f"ray job submit -- bash -c {shlex.quote(command)}"


def helm(testbed, *arguments):
    where = ("--kubeconfig", testbed.target["kubeconfig"], "--namespace", "kuberay-system")
    subprocess.run([toolchain.helm(), *arguments, *where], check=True, capture_output=True)


@contextlib.contextmanager
def operator(testbed):
    repository, _, tag = testbed.target["operator"]["image"].rpartition(":")
    image = f"--set=image.repository={repository},image.tag={tag}"
    helm(
        testbed,
        "install",
        "kuberay-operator",
        testbed.target["operator"]["chart"],
        image,
        "--create-namespace",
    )
    try:
        yield
    finally:
        helm(testbed, "uninstall", "kuberay-operator", "--wait")


def manifests(clusters, namespace):
    """Those that rayform makes, so that both sides run the same Ray, but with KubeRay's own probes."""
    values = {"target": {"kind": "kubernetes", "namespace": namespace}, "clusters": clusters}
    plan = checking.valid_plan(from_values(json.loads(json.dumps(values))))
    first, *others = targets.of("kubernetes").render(plan)
    for group in (
        group for item in others if item["kind"] == "RayCluster" for group in groups_of(item).values()
    ):
        ray = group["template"]["spec"]["containers"][0]
        del ray["startupProbe"], ray["readinessProbe"]
    token = {"metadata": {"name": "main-token", "namespace": namespace}}
    token |= {"apiVersion": "v1", "kind": "Secret", "stringData": {"auth_token": secrets.token_hex(32)}}
    return [first, token, *others]


def head_when_ready(testbed, namespace):
    """Waits for cluster main, and returns a function that runs a shell command on its head."""
    kubectl = partial(testbed.kubectl, "-n", namespace)
    kubectl("wait", "--for=condition=RayClusterProvisioned", "raycluster/main", "--timeout=170s")
    head = kubectl("get", "pods", "-l", "ray.io/node-type=head", "-o", "name").strip()
    return partial(kubectl, "exec", head, "--", "bash", "-c")


@contextlib.contextmanager
def cluster(testbed, objects):
    """Applies them, and yields what `head_when_ready` returns."""
    namespace = ("-n", objects[0]["metadata"]["name"])
    testbed.apply(*objects)
    try:
        yield head_when_ready(testbed, namespace[1])
    finally:
        testbed.kubectl("delete", *namespace, "raycluster/main")
        testbed.kubectl("delete", *namespace, "pods", "--all", "--grace-period=1")
        eventually(lambda: not testbed.get("pods", *namespace))
