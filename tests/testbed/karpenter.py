"""The real Karpenter on the testbed. Its kwok provider makes Node objects, and kwok plays their kubelets."""

import contextlib
import json
import os
import subprocess

from tests.harness import eventually
from tools import toolchain

UNTIL_PYTEST_ENDS = ("setpriv", "--pdeathsig=KILL")
GPU_TAINT = {"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}


def allocatable_mib(memory_mib, pods):
    """What Karpenter's AWS provider expects: 92.5% of the memory, less the kubelet's reserve and 100Mi."""
    return int(memory_mib * 0.925) - (255 + 11 * pods) - 100


def _instance_type(name, price, cpu, memory_mib, pods, **devices):
    def offering(capacity, zone, cost):
        labels = {
            "karpenter.sh/capacity-type": capacity,
            "topology.kubernetes.io/zone": f"of-{zone}",
            "topology.k8s.aws/zone-id": zone,
        }
        rules = [{"key": key, "operator": "In", "values": [value]} for key, value in labels.items()]
        return {"Price": cost, "Available": True, "Requirements": rules}

    resources = {"cpu": str(cpu), "memory": f"{allocatable_mib(memory_mib, pods)}Mi", "pods": str(pods)}
    return {
        "name": name,
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": resources | devices,
        "offerings": [
            offering(capacity, zone, price * share)
            for capacity, share in (("on-demand", 1), ("spot", 0.3))
            for zone in ("use1-az4", "use1-az6")
        ],
    }


def _devices(gpus, efas):
    return {"nvidia.com/gpu": str(gpus), "vpc.amazonaws.com/efa": str(efas)}


# The sizes and the numbers of pods are those of EC2 and of EKS's eni-max-pods.txt.
TYPES = [
    _instance_type("m5.2xlarge", 0.38, 8, 32768, 58),
    _instance_type("g5.8xlarge", 2.45, 32, 131072, 234, **_devices(1, 1)),
    _instance_type("g5.16xlarge", 4.10, 64, 262144, 737, **_devices(1, 1)),
]


class Karpenter:
    def __init__(self, testbed):
        self.testbed = testbed

    def node_class(self, boot="0s"):
        metadata, spec = {"name": "default"}, {"nodeRegistrationDelay": boot}
        version = "karpenter.kwok.sh/v1alpha1"
        self.testbed.apply(
            {"apiVersion": version, "kind": "KWOKNodeClass", "metadata": metadata, "spec": spec}
        )

    def node_pool(self, name, limits=None, node_class="default", labels=None, **template):
        """A NodePool that consolidates as soon and as much as Karpenter can."""
        reference = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": node_class}
        spec = {
            "template": {
                "metadata": {"labels": labels or {}},
                "spec": {"nodeClassRef": reference, "requirements": [], "taints": [GPU_TAINT], **template},
            },
            "disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]},
            "limits": limits or {},
        }
        version = "karpenter.sh/v1"
        self.testbed.apply(
            {"apiVersion": version, "kind": "NodePool", "metadata": {"name": name}, "spec": spec}
        )

    def nodes(self):
        return self.testbed.get("nodes", "-l", "karpenter.sh/nodepool")

    def claims(self):
        return self.testbed.kubectl("get", "nodeclaims", "-o", "name").split()

    def clear(self):
        self.testbed.kubectl("delete", "nodepools", "--all")
        eventually(lambda: not self.claims(), 240, every=2)


@contextlib.contextmanager
def running(testbed, folder):
    kubeconfig, crds = testbed.target["kubeconfig"], toolchain.karpenter_crds()
    (folder / "types.json").write_text(json.dumps(TYPES))
    commands = [
        [
            *(toolchain.karpenter(), f"--instance-types-file-path={folder / 'types.json'}"),
            *("--disable-leader-election", "--metrics-port=0", "--health-probe-port=0"),
            "--disable-cluster-state-observability",
        ],
        [
            *(toolchain.kwok(), f"--kubeconfig={kubeconfig}", "--manage-all-nodes=false"),
            *("--manage-nodes-with-annotation-selector=kwok.x-k8s.io/node=fake", "--cidr=10.90.0.1/16"),
        ],
    ]
    with contextlib.ExitStack() as stack:
        testbed.kubectl("apply", "--server-side", "-f", crds)
        stack.callback(testbed.kubectl, "delete", "-f", crds)
        testbed.kubectl("wait", "--for=condition=Established", "-f", crds)
        for command in commands:
            log = stack.enter_context((folder / f"{command[0].name}.log").open("w"))
            env = os.environ | {"KUBECONFIG": kubeconfig, "HOME": str(folder)}
            process = stack.enter_context(
                subprocess.Popen([*UNTIL_PYTEST_ENDS, *command], stdout=log, stderr=log, env=env)
            )
            stack.callback(process.kill)
        karpenter = Karpenter(testbed)
        stack.callback(karpenter.clear)
        yield karpenter
