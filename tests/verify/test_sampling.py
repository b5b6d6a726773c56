"""The gate's choice of nodes and its report, on a made-up table of 10,000."""

from collections import Counter

import ray

from rayform import checking
from rayform.plan.expectation import expect
from rayform.plan.gate import GateConfig
from rayform.stackfile.project import from_values
from rayform.verify.payload.cluster import Cluster
from rayform.verify.payload.inventory import check_nodes, check_resources
from rayform.verify.payload.plan import read_plan
from tests.stacks import large


def test_the_sample_holds_every_group_and_a_fault_on_all_nodes_is_one_line(monkeypatch):
    expectation = expect(checking.valid_plan(from_values(large(10_000, 200))).clusters[0])
    table = [
        {
            "NodeID": f"{name}-{n}",
            "Alive": True,
            "Labels": {"ray.io/node-group": name},
            "Resources": {"CPU": 1},
        }
        for name, group in expectation.groups.items()
        for n in range(group.min)
    ]
    monkeypatch.setattr(ray, "nodes", lambda: table)
    plan = GateConfig(expectation=expectation, timeout=0).payload_plan()
    cluster = Cluster(read_plan(plan))

    assert check_nodes(cluster)[:3] == ("pass", *["10001 nodes in 201 groups"] * 2)
    resources = check_resources(cluster)
    assert (resources.outcome, resources.seen[-14:]) == ("fail", "; and 197 more")

    cluster.draw_sample()
    by_group = Counter(node.group for node in cluster.sample)
    assert (len(cluster.sample), len(by_group), max(by_group.values())) == (256, 201, 2)
    assert cluster.sample[0].group == "head"
