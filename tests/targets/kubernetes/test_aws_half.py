"""The Kubernetes half of the AWS stacks, on Node objects that are built from their launch templates."""

import base64
import email
import json
import re

import pytest
import yaml

from rayform import stackfile
from rayform.catalog.instances import shipped as catalog
from rayform.targets import aws
from rayform.targets.kubernetes.door import ZONE_LABEL, KubernetesAccess
from tests.harness import BIN, ROOT, eventually, run
from tests.targets.aws.recording import of_kind, record, shipped
from tests.testbed.machines import add_node, nodes_are_ready, remove_machines

pytestmark = pytest.mark.testbed

EFFECTS = {"NO_SCHEDULE": "NoSchedule"}
# A node in use shows about this much of its type's memory.
VISIBLE = {True: 0.964, False: 0.95}
DAEMONS = {"cpu": 300, "memory": 600}


def node_of(resources, group):
    """What the kubelet and the device plugins would report, less what DaemonSets take."""
    (template,) = [t.inputs for t in of_kind(resources, "LaunchTemplate") if t.name == group.name]
    facts = catalog().types[template.get("instanceType") or group.inputs["instanceTypes"][0]]
    user_data = base64.b64decode(template["userData"]).decode()
    kubelet = yaml.safe_load(email.message_from_string(user_data).get_payload(0).get_payload())["spec"][
        "kubelet"
    ]["config"]
    huge_mib = 2 * sum(map(int, re.findall(r"nr_hugepages=(\d+)", user_data)))
    kept = (kubelet["kubeReserved"]["memory"], kubelet["evictionHard"]["memory.available"])
    memory = (
        int(facts.memory_mib * VISIBLE[facts.memory_mib > 32768]) - huge_mib - sum(int(k[:-2]) for k in kept)
    )
    allocatable = {
        "cpu": f"{facts.cpu * 1000 - int(kubelet['kubeReserved']['cpu'][:-1]) - DAEMONS['cpu']}m",
        "memory": f"{memory - DAEMONS['memory']}Mi",
        "hugepages-2Mi": f"{huge_mib}Mi",
        "nvidia.com/gpu": facts.gpus,
        "vpc.amazonaws.com/efa": sum(
            "efa" in i["interfaceType"] for i in template.get("networkInterfaces", [])
        ),
    }
    (subnet,) = [s for s in of_kind(resources, "Subnet") if s.address + ".id" in group.inputs["subnetIds"][0]]
    labels = {**group.inputs["labels"], ZONE_LABEL: subnet.inputs["availabilityZoneId"]}
    return (
        allocatable,
        labels,
        [{**t, "effect": EFFECTS[t["effect"]]} for t in group.inputs.get("taints", [])],
    )


@pytest.mark.parametrize(
    ("stack", "intended"),
    [
        ("prod", {"headgroup": ["train.head"], "gpu": ["h100", "h100"]}),
        ("staging", {"headgroup": ["main.head"], "base": ["base"], "burst": ["burst"] * 3}),
    ],
)
def test_every_pod_gets_a_node_of_its_pool_in_its_zone(testbed, operator, stack, intended):
    resources, rendered = (
        record(shipped(stack)),
        run([BIN / "rayform", "render", stack, "--json"], ROOT, None).json(),
    )
    (manifest,) = [item for item in rendered["items"] if item["kind"] == "RayCluster"]
    for group in manifest["spec"]["workerGroupSpecs"]:  # As if the autoscaler had asked.
        group["replicas"] = len(intended[group["groupName"]])
    pools = {}

    def placed():
        pods = testbed.get("pods", "-n", "ray")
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
                add_node(testbed, name, *node_of(resources, group))
        eventually(lambda: nodes_are_ready(testbed))
        testbed.kubectl("apply", "--server-side", "-f-", stdin=json.dumps(rendered))

        found, pods = {}, eventually(placed)
        for pod in pods:
            found.setdefault(pod["metadata"]["labels"]["ray.io/group"], []).append(
                pools[pod["spec"]["nodeName"]]
            )
        assert found == intended
        assert len({pod["spec"]["nodeName"] for pod in pods}) == len(pods)

        (cluster,) = stackfile.valid_plan(stackfile.load(str(ROOT / f"stacks/Pulumi.{stack}.yaml"))).clusters
        where = {"name": cluster.name, "namespace": "ray", "kubeconfig": testbed.target["kubeconfig"]}
        access = KubernetesAccess(**where, ports={}, dashboard=True)
        assert [check.outcome for check in access.inspect(aws.expectation(cluster))] == ["pass"]
        testbed.kubectl(
            "label", "--overwrite", "node", pods[-1]["spec"]["nodeName"], f"{ZONE_LABEL}=use1-az5"
        )
        (check,) = access.inspect(aws.expectation(cluster))
        assert check.outcome == "fail"
        assert check.seen.endswith("has a node in use1-az5")
    finally:
        remove_machines(
            testbed,
            "ray",
            *(item["metadata"]["name"] for item in rendered["items"] if item["kind"] == "PersistentVolume"),
        )
