"""The real operator makes the shipped stacks' pods, and the real scheduler places them on Node objects."""

import pytest

from tests.harness import BIN, ROOT, eventually, run
from tests.testbed.machines import add_nodes, remove_machines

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


@pytest.mark.parametrize("stack", MACHINES)
def test_every_pod_lands_on_its_machine(kuberay, stack):
    rendered = run([BIN / "rayform", "render", stack, "--json"], ROOT, None).ok().json()["items"]
    namespace = rendered[0]["metadata"]["name"]

    def placed():
        pods = kuberay.get("pods", "-n", namespace)
        return len(pods) == 4 and all("nodeName" in pod["spec"] for pod in pods) and pods

    try:
        claim = {"metadata": {"name": "nfs-pvc", "namespace": namespace}, "spec": CLAIM}
        kuberay.apply(rendered[0], *NEEDED, {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **claim})
        nodes = {
            name: ({"cpu": cpu, "memory": memory, **devices}, labels, [])
            for name, (cpu, memory, devices, labels) in MACHINES[stack].items()
        }
        add_nodes(kuberay, nodes)
        kuberay.apply(*rendered)

        found = {}
        for pod in eventually(placed):
            machine = pod["spec"]["nodeName"].removesuffix("-1").removesuffix("-2")
            found.setdefault(pod["metadata"]["labels"]["ray.io/group"], []).append(machine)
        assert found == INTENDED[stack]
    finally:
        remove_machines(kuberay, namespace, "rayform-nfs")
        kuberay.kubectl("delete", "--ignore-not-found", "runtimeclass/nvidia")
