"""A plan of 1,000 nodes under the real operator and scheduler, on Node objects from its launch templates."""

from collections import Counter

import psutil
import pytest

from rayform import checking
from rayform.stackfile.project import from_values
from rayform.targets.aws import target as aws
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.watch import look
from tests.harness import eventually
from tests.stacks import large
from tests.targets.aws.nodes import node_of
from tests.targets.aws.recording import of_kind, record
from tests.testbed.machines import add_nodes, remove_machines

pytestmark = [pytest.mark.testbed, pytest.mark.slow]


@pytest.mark.timeout(1800)
def test_every_pod_gets_a_node_of_its_own_from_an_operator_of_the_planned_size(kuberay):
    values = large(1000, 20)
    resources, plan = record(values, quota=10**6), checking.valid_plan(from_values(values))
    nodes = {
        f"{group.inputs['nodeGroupName'].replace('_', '-')}-{number}": node
        for group in of_kind(resources, "NodeGroup")
        for node in [node_of(resources, group)]
        for number in range(int(group.inputs["scalingConfig"]["minSize"]))
    }
    limits = of_kind(resources, "Release")[0].inputs["values"]["resources"]["limits"]
    deployment = ("-n", "kuberay-system", "deployment/kuberay-operator")
    kuberay.kubectl("set", "resources", *deployment, "--limits=cpu={cpu},memory={memory}".format(**limits))
    kuberay.kubectl("rollout", "status", *deployment)
    where = {"name": "main", "namespace": "ray", "kubeconfig": kuberay.target["kubeconfig"]}
    access = KubernetesAccess(**where, ports={}, dashboard=True)

    def placed():
        pods = [pod for pod in access.api.pods("main") if "nodeName" in pod["spec"]]
        return len(pods) == 1001 and pods

    try:
        add_nodes(kuberay, nodes)
        kuberay.apply(*aws.render(plan))

        pods = eventually(placed, 900, every=10)

        assert len({pod["spec"]["nodeName"] for pod in pods}) == 1001
        placements = Counter(
            (pod["metadata"]["labels"]["ray.io/group"], nodes[pod["spec"]["nodeName"]][1]["rayform.io/pool"])
            for pod in pods
        )
        assert placements == {("headgroup", "main.head"): 1, **{(f"g{n}", f"g{n}"): 50 for n in range(20)}}
        (running,) = kuberay.get("pods", "-n", "kuberay-system")
        assert running["status"]["containerStatuses"][0]["restartCount"] == 0
        for process in psutil.Process().children(recursive=True):
            if process.name() == "manager":
                print(
                    f"The operator holds {process.memory_info().rss / 2**20:.0f} MiB of {limits['memory']}."
                )

        assert look(access.api, "main").census() == "21 groups 0/1001"
        (zones,) = access.inspect(aws.expectation(plan.clusters[0]))
        assert (zones.outcome, len(zones.expected + zones.seen) < 300) == ("pass", True)
    finally:
        remove_machines(kuberay, "ray", "none")
