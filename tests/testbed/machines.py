"""Node objects without a kubelet, for the real scheduler to place pods on."""

import json
from functools import partial

from tests.harness import eventually

LABEL = "rayform-test"


def _node(name, allocatable, labels, taints):
    metadata = {"name": name, "labels": {**labels, "kubernetes.io/hostname": name, LABEL: "true"}}
    resources = {"pods": 110, **allocatable}
    status = {
        "capacity": resources,
        "allocatable": resources,
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata,
        "spec": {"taints": taints},
        "status": status,
    }


def add_nodes(testbed, nodes):
    """Adds Node objects and waits until they are ready. Each is a tuple of allocatable, labels and taints."""

    def are_ready():
        keys = testbed.kubectl("get", "nodes", "-l", LABEL, "-o", "jsonpath={..taints[*].key}")
        return "node.kubernetes.io/" not in keys

    items = [_node(name, *node) for name, node in nodes.items()]
    testbed.kubectl("create", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    eventually(are_ready, 60 + len(nodes), every=0.5 + len(nodes) / 200)


def remove_machines(testbed, namespace, *volumes):
    """Removes the Node objects and, by force, their pods, which no kubelet would end."""
    testbed.kubectl("delete", "rayclusters,services", "--all", "-n", namespace)
    # The API server ends a request after a minute, which may not be enough for a thousand objects.
    for path in (f"namespaces/{namespace}/pods?gracePeriodSeconds=0", f"nodes?labelSelector={LABEL}"):
        eventually(partial(testbed.kubectl, "delete", "--raw", f"/api/v1/{path}", check=False), 600)
    testbed.kubectl("delete", "pvc", "--all", "-n", namespace)
    testbed.kubectl("delete", "--ignore-not-found", "pv", *volumes)
