"""Node objects without a kubelet, for the real scheduler to place pods on."""

import json

LABEL = "rayform-test"


def add_node(testbed, name, allocatable, labels, taints=()):
    metadata = {"name": name, "labels": {**labels, "kubernetes.io/hostname": name, LABEL: "true"}}
    testbed.apply({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"taints": taints}})
    shape = {"pods": 110, **allocatable}
    status = {"capacity": shape, "allocatable": shape, "conditions": [{"type": "Ready", "status": "True"}]}
    testbed.kubectl("patch", "node", name, "--subresource=status", "-p", json.dumps({"status": status}))


def nodes_are_ready(testbed):
    taints = (taint for node in testbed.get("nodes", "-l", LABEL) for taint in node["spec"].get("taints", []))
    return not any(taint["key"].startswith("node.kubernetes.io/") for taint in taints)


def remove_machines(testbed, namespace, *volumes):
    """With what was put on them. No kubelet will end their pods."""
    testbed.kubectl("delete", "rayclusters,services", "--all", "-n", namespace)
    testbed.kubectl("delete", "pods", "--all", "--force", "-n", namespace)
    testbed.kubectl("delete", "nodes", "-l", LABEL, "--wait=false")
    testbed.kubectl("delete", "pvc", "--all", "-n", namespace)
    testbed.kubectl("delete", "--ignore-not-found", "pv", *volumes)
