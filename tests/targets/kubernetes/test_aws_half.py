"""The Kubernetes half of the AWS stacks, on Node objects that are built from their launch templates."""

import json

import pytest

from rayform import checking, stackfile
from rayform.targets.aws import target as aws
from rayform.targets.kubernetes.access import KubernetesAccess
from tests.harness import BIN, ROOT, eventually, run
from tests.targets.aws.nodes import node_of
from tests.targets.aws.recording import of_kind, record, shipped
from tests.testbed.machines import add_nodes, remove_machines

pytestmark = pytest.mark.testbed


@pytest.mark.parametrize(
    ("stack", "intended"),
    [
        ("prod", {"headgroup": ["train.head"], "gpu": ["h100", "h100"]}),
        ("staging", {"headgroup": ["main.head"], "base": ["base"], "burst": ["burst"] * 3}),
    ],
)
def test_every_pod_gets_a_node_of_its_pool_in_its_zone(kuberay, stack, intended):
    resources, rendered = (
        record(shipped(stack)),
        run([BIN / "rayform", "render", stack, "--json"], ROOT, None).json(),
    )
    (manifest,) = [item for item in rendered["items"] if item["kind"] == "RayCluster"]
    for group in manifest["spec"]["workerGroupSpecs"]:  # As if the autoscaler had asked.
        group["replicas"] = len(intended[group["groupName"]])
    pools, nodes = {}, {}

    def placed():
        pods = kuberay.get("pods", "-n", "ray")
        return (
            len(pods) == sum(map(len, intended.values()))
            and all("nodeName" in p["spec"] for p in pods)
            and pods
        )

    try:
        for group in of_kind(resources, "NodeGroup"):
            for number in range(int(max(group.inputs["scalingConfig"]["minSize"], 1))):
                name = f"{group.inputs['nodeGroupName'].replace('_', '-')}-{number}"
                pools[name] = group.inputs["labels"]["rayform.io/pool"]
                nodes[name] = node_of(resources, group)
        add_nodes(kuberay, nodes)
        kuberay.kubectl("apply", "--server-side", "-f-", stdin=json.dumps(rendered))

        found, pods = {}, eventually(placed)
        for pod in pods:
            found.setdefault(pod["metadata"]["labels"]["ray.io/group"], []).append(
                pools[pod["spec"]["nodeName"]]
            )
        assert found == intended
        assert len({pod["spec"]["nodeName"] for pod in pods}) == len(pods)

        (cluster,) = checking.valid_plan(stackfile.load(str(ROOT / f"stacks/Pulumi.{stack}.yaml"))).clusters
        where = {"name": cluster.name, "namespace": "ray", "kubeconfig": kuberay.target["kubeconfig"]}
        access = KubernetesAccess(**where, ports={}, dashboard=True)
        assert [check.outcome for check in access.inspect(aws.expectation(cluster))] == ["pass"]
        kuberay.kubectl(
            "label", "--overwrite", "node", pods[-1]["spec"]["nodeName"], "topology.k8s.aws/zone-id=use1-az5"
        )
        (check,) = access.inspect(aws.expectation(cluster))
        assert check.outcome == "fail"
        assert check.seen.endswith("has a node in use1-az5")
    finally:
        remove_machines(
            kuberay,
            "ray",
            *(item["metadata"]["name"] for item in rendered["items"] if item["kind"] == "PersistentVolume"),
        )
