"""Every instance type whose RAM was measured holds the pod that takes its whole node."""

import base64

import pytest
from kubernetes.utils import parse_quantity

from rayform import spec
from rayform.plan import resolve
from rayform.plan.aws.machines import ami_type
from rayform.plan.aws.pools import Region, plan_pool
from rayform.plan.aws.rules.pool import pool_findings
from rayform.plan.kubernetes.pods import pod_template
from tests.aws_rig.bootstrap import Bootstrap
from tests.aws_rig.hardware import MEASURED_MIB, InstanceType, described_types
from tests.aws_rig.workloads import room_beside_daemons

REGION = Region.shipped("us-east-1")
ON_POOL = spec.Stack(target={"kind": "local"}, clusters={"c": {"workers": {"w": {"pool": "p"}}}})
MEASURED = [name for name in MEASURED_MIB if name in described_types()]


def shortfalls(name, efa):
    """By resource: how much more the whole-node pod requests than the node has. None if it is refused."""
    pool = plan_pool("p", ("p",), spec.AwsPool(instance_type=name, efa=efa), REGION, ["use1-az6"])
    if any("no room for Ray" in str(finding) for finding in pool_findings(pool, REGION)):
        return None
    cluster = resolve(ON_POOL, {"p": pool.node_capacity}).clusters[0]
    (container,) = pod_template(cluster, cluster.workers[0])["spec"]["containers"]
    template = {
        "userData": base64.b64encode(pool.machine.user_data().encode()),
        "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": pool.disk_gib}}],
        "networkInterfaces": [{"interfaceType": "efa-only"}] * pool.efas,
    }
    room = room_beside_daemons(Bootstrap(InstanceType(name), template, ami_type(pool.facts)))
    requests = {"pods": 1, **container["resources"]["requests"]}
    missing = {key: parse_quantity(requests[key]) - room[key] for key in room.keys() & requests.keys()}
    assert {"cpu", "memory"} <= missing.keys()
    return {key: amount for key, amount in missing.items() if amount > 0}


@pytest.mark.parametrize(("efa", "at_least"), [(False, 1100), (True, 200)])
def test_every_measured_type_holds_its_whole_node_pod(efa, at_least):
    found = {name: shortfalls(name, efa) for name in MEASURED if InstanceType(name).most_efas or not efa}

    assert {name: missing for name, missing in found.items() if missing} == {}
    refused = [name for name, missing in found.items() if missing is None]
    assert [name for name in refused if InstanceType(name).nominal_mib >= (16384 if efa else 4096)] == []
    assert len(found) - len(refused) >= at_least


def test_a_type_that_hides_more_memory_than_planned_falls_short(monkeypatch):
    monkeypatch.setitem(MEASURED_MIB, "m7i.48xlarge", MEASURED_MIB["g6.48xlarge"])
    assert list(shortfalls("m7i.48xlarge", efa=False)) == ["memory"]
