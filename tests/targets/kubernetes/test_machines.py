"""Pods with devices, disks of their own or the host's network, on real Kubernetes with the real operator."""

import json
import shlex

import pytest

from rayform import targets
from tests.harness import FAST_STOP, QUICK, eventually
from tests.plan.machines import limits, pod_spec
from tests.stacks import plan_of
from tests.targets.kubernetes.stack import Stack
from tests.testbed.machines import add_nodes, remove_machines
from tools.images import VALKEY_IMAGE

pytestmark = [pytest.mark.testbed, pytest.mark.slow]

CLUSTER = f"""
head: {{nodeSelector: {{role: plain}}}}
callers: [{{cidr: 192.0.2.0/24}}]
workers:
  slice: {{{limits("nvidia.com/mig-1g.10gb: 2")}}}
  chips: {{neuronDevices: 1, resources: {{neuron_cores: 2}}}}
  spill: {{ephemeralStorage: 500Gi}}
  own: {{replicas: 2, disks: {{/scratch: {{size: 5Gi, storageClass: absent}}}}}}
  host: {{replicas: 3, nodeSelector: {{role: rdma}}, {pod_spec("hostNetwork: true")}}}
"""
MACHINES = {
    "plain": ({}, {"role": "plain"}),
    "mig": ({"nvidia.com/mig-1g.10gb": 7}, {}),
    "inf": ({"aws.amazon.com/neuron": 1}, {}),
    "disk": ({"ephemeral-storage": "1Ti"}, {}),
    "rdma-1": ({}, {"role": "rdma"}),
    "rdma-2": ({}, {"role": "rdma"}),
}


def test_the_scheduler_places_each_pod_by_its_devices_and_ray_is_told_of_them(kuberay):
    namespace = "rayform-machines"
    rendered = targets.of("kubernetes").render(
        plan_of(CLUSTER, {"kind": "kubernetes", "namespace": namespace})
    )

    def scheduled():
        pods = kuberay.get("pods", "-n", namespace)
        return len(pods) == 9 and all(pod["status"].get("conditions") for pod in pods) and pods

    try:
        size = {"cpu": 64, "memory": "256Gi"}
        add_nodes(kuberay, {name: (size | has, labels, []) for name, (has, labels) in MACHINES.items()})
        kuberay.apply(*rendered)
        nodes, options = {}, {}
        for pod in eventually(scheduled):
            group = pod["metadata"]["labels"]["ray.io/group"]
            nodes.setdefault(group, []).append(pod["spec"].get("nodeName", "none"))
            words = shlex.split(pod["spec"]["containers"][0]["args"][0])
            options[group] = dict(word.partition("=")[::2] for word in words)
        assert (nodes["slice"], nodes["chips"], nodes["spill"]) == (["mig"], ["inf"], ["disk"])
        assert sorted(nodes["host"]) == ["none", "rdma-1", "rdma-2"]
        assert options["slice"]["--num-gpus"] == "2"
        assert json.loads(options["chips"]["--resources"])["neuron_cores"] == 2
        claims = eventually(lambda: len(found := kuberay.get("pvc", "-n", namespace)) == 2 and found)
        assert len({claim["metadata"]["ownerReferences"][0]["name"] for claim in claims}) == 2
    finally:
        remove_machines(kuberay, namespace, "rayform-none")


@pytest.mark.parametrize("group", ["host", "headgroup"])
def test_a_pod_on_the_hosts_network_joins_and_no_other_pod_gets_in(kuberay, new_project, group):
    on_host = {"podTemplate": {"spec": {"hostNetwork": True}}}
    # The node has one address on its own network, and one on the pods' bridge.
    cluster = {"callers": [{"cidr": "10.77.0.1/32"}, {"cidr": "10.78.0.1/32"}], **FAST_STOP}
    cluster["workers"] = {"host": {"memory": "1536Mi", **(on_host if group == "host" else {})}}
    if group == "headgroup":  # The head then has to find Valkey by its name.
        cluster |= {"head": on_host, "faultTolerance": {"image": VALKEY_IMAGE}}
    stack = Stack(
        new_project("newest", kuberay.programs), kuberay, "rayform-host", clusters={"main": cluster}
    )
    stack.up(**QUICK, timeout="6m").ok()
    assert stack.checks()["nodes"]["seen"] == "head: 1, host: 1"
    (pod,) = stack.get("pods", "-l", f"ray.io/group={group}")
    assert pod["status"]["podIP"] == pod["status"]["hostIP"]

    # The policy never filters a pod's own node, so a pod that no selector matches stands for another node.
    stack.start_pod("stranger", "sleep", "600")

    def reaches(port):
        script = f"import socket; socket.create_connection(('main-head-svc', {port}), 5); print('open')"
        return "open" in stack.kubectl("exec", "stranger", "--", "python", "-c", script, check=False)

    if group == "host":
        assert [reaches(port) for port in (6379, 52365, 8265, 10001)] == [False] * 4
    stack.kubectl("delete", "pod", "stranger")
    stack.project.destroy().ok()
