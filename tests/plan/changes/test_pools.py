from dataclasses import replace

import pytest

from rayform.plan.changes.decision import assumed, changes
from tests.plan.changes.updates import footprint_of, lines, listed, values_of

AWS = """
target:
  kind: aws
  region: us-east-1
  eks: {version: "1.34"}
  pools: {cpu: {instanceType: m7i.4xlarge, nodes: 3, zone: use1-az6}}
clusters: {main: {head: {pool: cpu}, workers: {cpu: {pool: cpu, replicas: 1}}}}
"""
GROUP = "Pool cpu: Node group cpu-az6-on-demand"


def pool(text):
    return f"target: {{pools: {{cpu: {text}}}}}"


KARPENTER = values_of(AWS, pool("{provisioner: karpenter}"))


def of_pools(before, *edits):
    return lines(change for change in listed(before, *edits) if change.kind == "pool")


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ("{labels: {a: b}, taints: {a: {}}, price: 1, repair: true}", []),
        ("{disk: 300Gi}", [f"restarts: {GROUP} is rolled: 3 node(s) stop."]),
        ("{instanceType: [m7i.4xlarge, m6i.4xlarge]}", [f"restarts: {GROUP} is replaced: 3 node(s) stop."]),
        ("{capacity: spot}", [f"stops: {GROUP} is removed: 3 node(s) stop."]),
        ("{provisioner: karpenter}", [f"stops: {GROUP} is removed: 3 node(s) stop."]),
        (
            "{taints: {a: {effect: NoExecute}}}",
            [f"stops: {GROUP} gets a NoExecute taint: the pods on 3 node(s) stop."],
        ),
        ("{nodes: 4}", ["nothing: Pool cpu: It has 4 node(s) instead of 3."]),
        (
            "{nodes: 2}",
            [
                f"stops: {GROUP} shrinks to 2: 1 node(s) stop.",
                "nothing: Pool cpu: It has 2 node(s) instead of 3.",
            ],
        ),
    ],
)
def test_an_edit_to_a_pool_of_node_groups(edit, expected):
    assert of_pools(AWS, pool(edit)) == expected


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ("{nodes: 9, zone: [use1-az6, use1-az4], capacity: [on-demand, spot]}", []),
        ("{labels: {a: b}}", ["restarts: Pool cpu: It asks Karpenter for other nodes: 1 node(s) stop."]),
        ("{disk: 300Gi}", ["restarts: Pool cpu: It asks Karpenter for other nodes: 1 node(s) stop."]),
        (
            "{provisioner: node-group}",
            ["stops: Pool cpu: It no longer has Karpenter's nodes: 1 node(s) stop."],
        ),
    ],
)
def test_an_edit_to_a_pool_on_karpenter(edit, expected):
    assert of_pools(KARPENTER, pool(edit)) == expected


def test_a_new_pool_is_announced():
    assert of_pools(
        AWS, "target: {pools: {new: {instanceType: [m7i.large, m6i.large], nodes: {max: 5}}}}"
    ) == ["nothing: Pool new: It is new, with 0 to 5 of m7i.large or m6i.large."]


def test_a_new_version_of_kubernetes_rolls_every_node_group():
    assert of_pools(AWS, "target: {eks: {version: '1.35'}}") == [
        f"restarts: {GROUP} is rolled: 3 node(s) stop.",
        "restarts: Pool rayform.system: Node group rayform_system-az1-on-demand is rolled: 1 node(s) stop.",
        "restarts: Pool rayform.system: Node group rayform_system-az2-on-demand is rolled: 1 node(s) stop.",
    ]


@pytest.mark.parametrize("before", [AWS, KARPENTER], ids=["node-group", "karpenter"])
@pytest.mark.parametrize(
    "default",
    [
        "{disk: 100Gi}",
        "{capacity: on-demand, strategy: single}",
        "{efa: false, localStorage: true, neuron: false, repair: false}",
        "{placementGroup: {strategy: none}}",
        "{instanceType: [m7i.4xlarge], nodes: {min: 3, max: 3}, labels: {}, securityGroups: []}",
    ],
)
def test_writing_out_a_pools_default_replaces_nothing(before, default):
    assert listed(before, pool(default)) == []


def test_a_roll_interrupts_the_clusters_and_teams_on_its_nodes_and_those_whose_nodes_are_unknown():
    before = values_of(AWS, "clusters: {away: {}, unknown: {}}")
    seen = assumed(footprint_of(before))
    away, main, unknown = seen.clusters
    clusters = (replace(away, machines=frozenset("c")), replace(main, machines=frozenset("a")), unknown)
    nodes = {"cpu-az6-on-demand": frozenset("ab"), "rayform_system-az1-on-demand": frozenset("s")}
    machines = replace(seen.machines, nodes=nodes, teams={"search": frozenset("b"), "ads": frozenset("c")})
    seen = replace(seen, clusters=clusters, machines=machines)

    def hit(edit, group):
        (change,) = (each for each in changes(footprint_of(before, edit), seen) if group in each.text)
        return [cluster.name for cluster in change.interrupts], change.teams

    assert hit(pool("{disk: 300Gi}"), "cpu-az6") == (["main", "unknown"], ("search",))
    # Every cluster needs the DNS servers on the system's nodes.
    assert hit("target: {eks: {version: '1.35'}}", "rayform_system-az1") == (["away", "main", "unknown"], ())
