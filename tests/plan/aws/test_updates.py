"""How an update takes the running node groups to the planned ones."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rayform import spec
from rayform.plan.aws.node_groups.groups import node_groups
from rayform.plan.aws.node_groups.updates import DeployedGroup, Identity, Launch, plan_update, sized_groups
from rayform.plan.aws.pools import Region, plan_pool
from rayform.plan.aws.resolve import resolve_aws
from tests.stacks import plan_of

ZONES = ["use1-az1", "use1-az2", "use1-az4", "use1-az6"]
REGION = Region.shipped("us-east-1")
IDENTITY = Identity("AL2023_x86_64_STANDARD", "ON_DEMAND", (), "subnet-1", "role")
LAUNCH = Launch("m7i.large", "data", 100, 0, frozenset({"sg-1"}), "", "")


def deployed(name, nodes, **fields):
    usual = DeployedGroup(
        *(
            name,
            "p",
            "ACTIVE",
            0,
            1000,
            nodes,
            1,
            "asg",
            IDENTITY,
            "1.36",
            {},
            frozenset(),
            "3",
            "3",
            LAUNCH,
            None,
            {},
        )
    )
    return replace(usual, **fields)


def pool_of(least, most, zones, **fields):
    pool = spec.AwsPool(instance_type="m7i.large", nodes={"min": least, "max": most}, zone=zones, **fields)
    return plan_pool("p", ("p",), pool, REGION, ZONES)


def sizes(pool, running):
    groups = {f"p-{zone[-3:]}-on-demand": nodes for zone, nodes in running.items()}
    found = sized_groups(pool, {name: deployed(name, nodes) for name, nodes in groups.items()}, ZONES)
    return {group.zone: (group.min, group.max) for group in found}


RUNNING = st.dictionaries(st.sampled_from(ZONES), st.integers(0, 30))


@given(RUNNING, st.integers(0, 40), st.integers(1, 80))
def test_no_change_of_bounds_or_zones_stops_a_node_of_an_autoscaled_pool(running, least, more):
    after = sizes(pool_of(least, least + more, ZONES), running)

    assert all(after[zone][1] >= nodes for zone, nodes in running.items() if nodes)
    assert all(0 <= low <= high and high >= 1 for low, high in after.values())
    assert sum(low for low, _ in after.values()) == least
    needed = sum(max(running.get(zone, 0), low, 1) for zone, (low, _) in after.items())
    assert sum(high for _, high in after.values()) == max(least + more, needed)


@given(RUNNING, st.integers(0, 130))
def test_a_fixed_pool_stops_only_the_nodes_that_it_is_to_lose(running, nodes):
    after = {zone: high for zone, (_, high) in sizes(pool_of(nodes, nodes, ZONES), running).items()}

    assert sum(after.values()) == nodes
    stopped = sum(max(before - after.get(zone, 0), 0) for zone, before in running.items())
    assert stopped == max(sum(running.values()) - nodes, 0)
    assert sizes(pool_of(nodes, nodes, ZONES), after) == {zone: (n, n) for zone, n in after.items()}


def test_a_new_zone_gets_the_room_that_the_running_nodes_leave():
    pool = pool_of(0, 12, ZONES[:3])
    assert sizes(pool, {"use1-az1": 6, "use1-az2": 1}) == {
        "use1-az1": (0, 6),
        "use1-az2": (0, 2),
        "use1-az4": (0, 4),
    }
    assert sizes(pool, {"use1-az1": 2}) == dict.fromkeys(ZONES[:3], (0, 4))


@pytest.mark.parametrize(
    ("old", "fields", "name", "expected"),
    [
        ({}, {}, "g", None),
        ({"tags": {"team": "old"}}, {}, "g", None),
        ({"desired": 5}, {}, "g", "shrinks to 2: 3 node(s) stop"),
        ({"launch": LAUNCH._replace(disk_gib=50)}, {}, "g", "is rolled: 2 node(s)"),
        ({"launch": LAUNCH._replace(disk_gib=50), "desired": 0}, {}, "g", None),
        ({"version": "1.35"}, {}, "g", "is rolled"),
        ({"template_version": "2"}, {}, "g", "is rolled"),
        ({"identity": IDENTITY._replace(subnet="subnet-0")}, {}, "g", "is replaced"),
        ({"identity": IDENTITY._replace(instance_types=("a", "b"))}, {}, "g-r2", "is replaced"),
        ({"status": "CREATE_FAILED"}, {}, "g-r2", "has failed"),
        ({"status": "CREATE_FAILED", "eks_name": "g-r9"}, {}, "g-r10", "has failed"),
        ({"status": "DEGRADED", "eks_name": "g-r2"}, {}, "g-r2", None),
        ({}, {"taints": {"a": {"effect": "NoExecute"}}}, "g", "NoExecute"),
        ({}, {"taints": {"a": {}}}, "g", None),
        ({"version": "1.35"}, {"capacity": "capacity-block"}, "g-r2", "is replaced"),
        ({"version": "1.35", "desired": 0}, {"capacity": "capacity-block"}, "g", None),
    ],
)
def test_what_an_update_stops(old, fields, name, expected):
    pool = pool_of(2, 2, ZONES[:1], **fields)

    update = plan_update(pool, node_groups(pool)[0], deployed("g", 2, **old), IDENTITY, LAUNCH, "1.36")

    assert update.eks_name == name
    assert expected in update.stops if expected else update.stops is None


def replanned(cluster, instance_type, running):
    """`running` has the instance type of each pool that is deployed."""
    target = f"{{kind: aws, region: us-east-1, pools: {{p: {{instanceType: {instance_type}}}}}}}"
    plan = plan_of(cluster, target)
    groups = [
        deployed(pool, 1, pool=pool, launch=LAUNCH._replace(instance_type=name))
        for pool, name in running.items()
    ]
    return resolve_aws(plan.stack, plan.target, plan.region.catalog, groups)


@pytest.mark.parametrize(
    ("head", "running", "machine", "gib", "warnings"),
    [
        ("{}", {}, "m7i.2xlarge", 16, 0),
        ("{}", {"main.head": "m7i.2xlarge"}, "m7i.2xlarge", 16, 0),
        ("{}", {"main.head": "m7i.large"}, "m7i.large", 4, 1),
        ("{cpu: 4, memory: 16Gi}", {"main.head": "m7i.large"}, "m7i.2xlarge", 16, 0),
    ],
)
def test_a_deployed_head_keeps_its_machine_until_its_size_is_stated(head, running, machine, gib, warnings):
    plan = replanned(f"{{head: {head}, workers: {{a: {{pool: p}}}}}}", "g5.xlarge", running)

    assert (*plan.node_pools["main.head"].types, plan.clusters[0].head.memory) == (machine, gib * 2**30)
    assert [finding.rule for finding in plan.kept] == ["earlier-default"] * warnings


@pytest.mark.parametrize(
    ("cpu", "new", "kept"),
    [("500m", "m7i.large", None), ("700m", "m7i.xlarge", "m7i.large"), (1, "m7i.xlarge", None)],
)
def test_a_sidecar_gets_a_larger_machine_unless_it_already_runs_on_the_smaller(cpu, new, kept):
    sidecar = f"{{name: logs, image: 'logs:1', resources: {{requests: {{cpu: {cpu}}}}}}}"
    cluster = f"workers: {{a: {{podTemplate: {{spec: {{containers: [{sidecar}]}}}}}}}}"

    assert [*replanned(cluster, "m7i.large", {}).node_pools["main.a"].types] == [new]
    plan = replanned(cluster, "m7i.large", {"main.a": "m7i.large"})
    assert (*plan.node_pools["main.a"].types, len(plan.kept)) == (kept or new, int(bool(kept)))


@pytest.mark.parametrize(
    ("pool", "running", "ami"),
    [
        ("inf2.xlarge", {}, "NEURON"),
        ("inf2.xlarge", {"p": "inf2.xlarge"}, "STANDARD"),
        ("inf2.xlarge", {"p": "m7i.xlarge"}, "NEURON"),
        ("inf2.xlarge, neuron: true", {"p": "inf2.xlarge"}, "NEURON"),
    ],
)
def test_nodes_that_run_without_the_neuron_driver_are_kept(pool, running, ami):
    plan = replanned("workers: {a: {pool: p}}", pool, running)

    assert plan.node_pools["p"].ami_type == f"AL2023_x86_64_{ami}"
    assert plan.clusters[0].workers[0].resources.get("neuron_cores") == (2 if ami == "NEURON" else None)
    assert len(plan.kept) == (ami == "STANDARD")
