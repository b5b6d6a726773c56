"""The real operator makes the shipped stacks' pods, and the real scheduler places them on Node objects."""

import json

import pytest

from tests.harness import BIN, ROOT, eventually, run

pytestmark = pytest.mark.testbed

VENDOR = "feature.node.kubernetes.io/cpu-model.vendor_id"
# Each machine: its allocatable CPUs and memory, its devices, and its labels.
MACHINES = {
    "onprem-gpu": {
        "xe9680": (192, "2Ti", {"nvidia.com/gpu": 8}, {}),
        "xe8545-1": (192, "1Ti", {"nvidia.com/gpu": 4}, {}),
        "xe8545-2": (192, "1Ti", {"nvidia.com/gpu": 4}, {}),
        "mi210": (64, "512Gi", {"amd.com/gpu": 1}, {}),
        "no-gpu": (512, "4Ti", {}, {}),
    },
    "onprem-cpu": {
        "intel-1": (224, "1Ti", {}, {VENDOR: "Intel"}),
        "intel-2": (224, "1Ti", {}, {VENDOR: "Intel"}),
        "amd-large": (256, "1Ti", {}, {VENDOR: "AMD"}),
        "amd-small": (128, "1Ti", {}, {VENDOR: "AMD"}),
        "unlabelled": (512, "4Ti", {}, {}),
    },
}
INTENDED = {
    "onprem-gpu": {"headgroup": ["xe9680"], "nvidia": ["xe8545", "xe8545"], "amd": ["mi210"]},
    "onprem-cpu": {
        "headgroup": ["intel"],
        "intel-224": ["intel"],
        "amd-256": ["amd-large"],
        "amd-128": ["amd-small"],
    },
}
NEEDED = [
    {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "nvidia"},
        "handler": "nvidia",
    },
    {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": "rayform-nfs"},
        "spec": {
            "capacity": {"storage": "1Ti"},
            "accessModes": ["ReadWriteMany"],
            "storageClassName": "nfs",
            "nfs": {"server": "filer.example.com", "path": "/models"},
        },
    },
]
CLAIM = {
    "accessModes": ["ReadWriteMany"],
    "storageClassName": "nfs",
    "resources": {"requests": {"storage": "1Ti"}},
}


def add_node(testbed, name, cpu, memory, devices, labels):
    labels = {**labels, "kubernetes.io/hostname": name, "rayform-test": "true"}
    testbed.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}})
    shape = {"cpu": cpu, "memory": memory, "pods": 110, **devices}
    status = {"capacity": shape, "allocatable": shape, "conditions": [{"type": "Ready", "status": "True"}]}
    testbed.kubectl("patch", "node", name, "--subresource=status", "-p", json.dumps({"status": status}))


@pytest.mark.parametrize("stack", MACHINES)
def test_every_pod_lands_on_its_machine(testbed, operator, stack):
    rendered = run([BIN / "rayform", "render", stack, "--json"], ROOT, None).ok().json()["items"]
    namespace = rendered[0]["metadata"]["name"]

    def placed():
        pods = testbed.get("pods", "-n", namespace)
        return len(pods) == 4 and all("nodeName" in pod["spec"] for pod in pods) and pods

    try:
        claim = {"metadata": {"name": "nfs-pvc", "namespace": namespace}, "spec": CLAIM}
        testbed.apply(rendered[0], *NEEDED, {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **claim})
        for name, machine in MACHINES[stack].items():
            add_node(testbed, name, *machine)
        eventually(
            lambda: not any(n["spec"].get("taints") for n in testbed.get("nodes", "-l", "rayform-test"))
        )
        testbed.apply(*rendered)

        found = {}
        for pod in eventually(placed):
            machine = pod["spec"]["nodeName"].removesuffix("-1").removesuffix("-2")
            found.setdefault(pod["metadata"]["labels"]["ray.io/group"], []).append(machine)
        assert found == INTENDED[stack]
    finally:
        testbed.kubectl("delete", "rayclusters,services", "--all", "-n", namespace)
        testbed.kubectl("delete", "pods", "--all", "--force", "-n", namespace)
        testbed.kubectl("delete", "nodes", "-l", "rayform-test")
        testbed.kubectl("delete", "pvc", "--all", "-n", namespace)
        testbed.kubectl("delete", "--ignore-not-found", "pv/rayform-nfs", "runtimeclass/nvidia")
