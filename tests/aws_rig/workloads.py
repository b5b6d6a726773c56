"""The pods that EKS's add-ons and the Helm charts run, with the requests of their upstream manifests.

Each has one container, which requests what all of upstream's containers do together. The device plugins and
the CSI node drivers run `agents.py`. The others only take up their room.
"""

import json
from dataclasses import dataclass

from kubernetes.utils import parse_quantity

from tools.images import PAUSE_IMAGE

AGENTS_IMAGE = "testbed/aws-agents:1"
EVERY_TAINT = [{"operator": "Exists"}]
_HOST_PATHS = {"kubelet": "/var/lib/kubelet", "hardware": "/var/lib/hardware", "shares": "/var/lib/shares"}


@dataclass(frozen=True)
class Workload:
    name: str
    cpu: str = "0"
    memory: str = "0"
    agent: str = ""
    """The argument of agents.py."""

    def manifest(self, replicas=None, **pod):
        """A DaemonSet, or with `replicas` a Deployment. `pod` has further keys of the pod's spec."""
        requests = {"cpu": self.cpu, "memory": self.memory}
        container = {"name": self.name, "image": PAUSE_IMAGE, "resources": {"requests": requests}}
        spec = {"containers": [container], "hostNetwork": True, "terminationGracePeriodSeconds": 0}
        spec |= {"automountServiceAccountToken": False, **pod}
        if self.agent:
            spec["volumes"] = [{"name": key, "hostPath": {"path": path}} for key, path in _HOST_PATHS.items()]
            container |= {
                "image": AGENTS_IMAGE,
                "args": [self.agent],
                "securityContext": {"privileged": True},
            }
            container["volumeMounts"] = [
                {"name": key, "mountPath": path, "mountPropagation": "Bidirectional"}
                for key, path in _HOST_PATHS.items()
            ]
        spec["priorityClassName"] = "system-node-critical" if replicas is None else "system-cluster-critical"
        labels = {"app": self.name}
        return {
            "apiVersion": "apps/v1",
            "kind": "DaemonSet" if replicas is None else "Deployment",
            "metadata": {"name": self.name, "namespace": "kube-system"},
            "spec": {
                **({} if replicas is None else {"replicas": replicas}),
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": spec},
            },
        }


# By add-on or chart: its DaemonSet.
DAEMON_SETS = {
    "vpc-cni": Workload("aws-node", "50m"),
    "kube-proxy": Workload("kube-proxy", "100m"),
    "eks-pod-identity-agent": Workload("eks-pod-identity-agent"),
    "aws-ebs-csi-driver": Workload("ebs-csi-node", "30m", "120Mi"),
    "aws-efs-csi-driver": Workload("efs-csi-node", agent="efs.csi.aws.com"),
    "aws-fsx-csi-driver": Workload("fsx-csi-node", "30m", "104Mi", "fsx.csi.aws.com"),
    "aws-efa-k8s-device-plugin": Workload(
        "aws-efa-k8s-device-plugin", "10m", "20Mi", "vpc.amazonaws.com/efa"
    ),
    "nvidia-device-plugin": Workload("nvidia-device-plugin", agent="nvidia.com/gpu"),
    "eks-node-monitoring-agent": Workload("eks-node-monitoring-agent", "10m", "30Mi"),
    "dcgm-server": Workload("dcgm-server"),
}
_ADDON_DEPLOYMENTS = {
    "coredns": Workload("coredns", "100m", "70Mi"),
    "aws-ebs-csi-driver": Workload("ebs-csi-controller", "60m", "240Mi"),
}


def _monitoring_manifests(values):
    """Upstream's agent tolerates every taint by default, and its DCGM server tolerates none."""
    agent, server = {"tolerations": EVERY_TAINT} | values.get("nodeAgent", {}), values.get("dcgmAgent", {})
    return [
        DAEMON_SETS["eks-node-monitoring-agent"].manifest(**agent),
        DAEMON_SETS["dcgm-server"].manifest(**server),
    ]


def addon_manifests(addon):
    name = addon["addonName"]
    if name == "eks-node-monitoring-agent":
        return _monitoring_manifests(json.loads(addon.get("configurationValues") or "{}"))
    daemons = [DAEMON_SETS[name].manifest(tolerations=EVERY_TAINT)] if name in DAEMON_SETS else []
    return daemons + ([_ADDON_DEPLOYMENTS[name].manifest(2)] if name in _ADDON_DEPLOYMENTS else [])


def room_beside_daemons(boot):
    """What a node has left for a pod once every DaemonSet that a stack can bring runs on it."""
    needs = {
        "nvidia-device-plugin": boot.gpus,
        "dcgm-server": boot.gpus,
        "aws-efa-k8s-device-plugin": boot.efas,
    }
    daemons = [workload for name, workload in DAEMON_SETS.items() if needs.get(name, True)]
    room = boot.allocatable()
    room["pods"] -= len(daemons)
    for resource in ("cpu", "memory"):
        room[resource] -= sum(parse_quantity(getattr(workload, resource)) for workload in daemons)
    return room
