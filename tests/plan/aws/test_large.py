"""Plans of thousands of nodes."""

import re

from hypothesis import given
from hypothesis import strategies as st

from rayform import checking, spec
from rayform.plan.aws.node_groups.groups import node_groups
from rayform.plan.aws.pools import Region, plan_pool
from rayform.stackfile.project import from_values
from rayform.targets.aws import target as aws
from tests.stacks import large
from tests.targets.aws.recording import of_kind, record


def review(values):
    return checking.review(from_values(values))


def groups_of(least, most):
    pool = spec.AwsPool(instance_type="m7i.large", nodes={"min": least, "max": most})
    planned = plan_pool("p", ("p",), pool, Region.shipped("us-east-1"), ["use1-az1", "use1-az2"])
    return {group.name: group for group in node_groups(planned)}


@given(st.integers(0, 5000), st.integers(1, 5000), st.integers(0, 5000))
def test_a_pool_is_split_at_the_limit_and_growing_only_adds_groups(least, more, growth):
    before, after = groups_of(least, least + more), groups_of(least, least + more + growth)
    assert sum(group.min for group in before.values()) == least
    assert sum(group.max for group in before.values()) == least + more
    assert all(group.min <= group.max <= 450 for group in before.values())
    assert all((after[name].zone, after[name].min) == (old.zone, old.min) for name, old in before.items())


def test_ten_thousand_nodes_are_told_their_quotas_and_pointed_to_a_fleet():
    plan, findings = review(large(10_000, 4))

    assert {finding.rule for finding in findings} == {"default-quota", "large-cluster"}
    assert "rayform submit" in next(f.fix for f in findings if f.rule == "large-cluster")
    assert re.findall(r"it needs (.*?) \(quota", " ".join(aws.cost(plan).notes)) == [
        "160,112 on-demand vCPUs",
        "977 TiB of gp3",
        "120,036 units of network address usage",
        "10,004 network interfaces in a zone",
    ]
    assert (plan.clusters[0].head.cpu, plan.clusters[0].head.memory) == (32, 128 * 2**30)


def test_ten_thousand_nodes_get_addresses_and_controllers_that_hold_them():
    resources = record(large(10_000, 4), quota=10**6)

    sizes = [group.inputs["scalingConfig"]["maxSize"] for group in of_kind(resources, "NodeGroup")]
    assert (sum(sizes), max(sizes)) == (10_003, 450)
    subnets = {s.inputs["cidrBlock"]: s.inputs["tags"] for s in of_kind(resources, "Subnet")}
    assert {
        cidr: tags.get("kubernetes.io/role/cni") for cidr, tags in subnets.items() if "/22" not in cidr
    } == {
        "10.0.0.0/19": "0",
        "10.0.32.0/19": "0",
        "100.64.0.0/16": "1",
        "100.65.0.0/16": "1",
    }
    (dns,) = (addon for addon in of_kind(resources, "Addon") if "coredns" in addon.name)
    assert dns.inputs["configurationValues"] == '{"replicaCount": 64}'
    (operator,) = of_kind(resources, "Release")
    assert operator.inputs["values"]["resources"]["limits"] == {"cpu": "8000m", "memory": "16896Mi"}
    system = {t.inputs["instanceType"] for t in of_kind(resources, "LaunchTemplate") if "system" in t.name}
    assert system == {"m7i.8xlarge"}


def test_more_nodes_than_two_zones_have_addresses_for_need_a_third():
    values = large(13_000, 4)
    assert "addresses for 5954 nodes" in " ".join(finding.message for finding in review(values)[1])
    values["target"]["network"] = {"zones": ["use1-az1", "use1-az2", "use1-az4"]}
    assert review(values)[0]


def test_a_type_with_no_interface_to_spare_cannot_use_the_range_for_pods():
    values = large(700, 1)
    values["target"]["pools"]["g0"] |= {"instanceType": "p5.48xlarge", "zone": "use1-az6", "efa": True}
    (error,) = (finding for finding in review(values)[1] if finding.severity == "error")
    assert "p5.48xlarge has none to spare" in error.message
