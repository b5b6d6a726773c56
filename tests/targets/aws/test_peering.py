"""Workers on AWS that join a head in another region."""

import boto3
import pulumi
import pytest

from rayform import Environment
from tests.targets.aws.recording import of_kind, record
from tests.targets.aws.tofu import Tofu
from tools import toolchain

NETWORK = {
    "region": "us-west-2",
    "ranges": ["10.0.0.0/16"],
    "vpc": "v",
    "tables": {"a": "t"},
    "securityGroup": "s",
}
HEAD = {"address": "head:6379", "token": "the-token", "access": {"kind": "kubernetes"}}
PEERING = {
    "Vpc",
    "RouteTable",
    "VpcPeeringConnection",
    "VpcPeeringConnectionAccepter",
    "SecurityGroupIngressRule",
}


def joining(cidr="10.1.0.0/16", network=NETWORK, **head):
    cluster = {
        "join": {"stack": "west", "peering": True},
        "callers": [{"cidr": "10.0.0.0/16"}],
        "workers": {"cpu": {}},
    }
    target = {"kind": "aws", "region": "us-east-1", "network": {"cidr": cidr, "nat": "none"}}
    fleet = {"clusters": {"main": HEAD | head}, "network": network}
    return record({"target": target, "clusters": {"main": cluster}}, outputs={"fleet": fleet})


def test_the_workers_get_the_other_heads_address_and_token_and_wait_for_the_link():
    resources = joining()
    (cluster,) = (r for r in resources.values() if r.token == "kubernetes:ray.io/v1:RayCluster")
    (workers,) = cluster.inputs["spec"]["workerGroupSpecs"]
    assert (workers["rayStartParams"]["address"], list(workers["labels"])) == (
        "head:6379",
        ["rayform.io/site"],
    )
    assert "the-token" in str(of_kind(resources, "Secret")[0].inputs)
    assert "the-token" not in str(cluster.inputs)
    assert {"Route", "SecurityGroupIngressRule"} <= {
        resources[u].kind for u in cluster.needs if u in resources
    }


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"cidr": "10.0.0.0/16"}, "overlaps"),
        ({"network": None}, "no VPC that rayform made"),
        ({"token": None}, "authentication off"),
        ({"closed": "it is suspended"}, "cannot be joined: it is suspended"),
    ],
)
def test_what_cannot_be_joined_fails_at_preview(changes, expected):
    with pytest.raises(pulumi.RunError, match=expected):
        joining(**changes)


def test_a_stack_exports_what_another_needs_to_peer_with_it(monkeypatch):
    exported = {}
    monkeypatch.setattr(
        pulumi,
        "export",
        lambda name, value: pulumi.Output.from_input(value).apply(
            lambda known: exported.update({name: known})
        ),
    )
    stack = {"target": {"kind": "aws", "region": "us-east-1"}, "clusters": {"main": {"workers": {"a": {}}}}}
    record(lambda: Environment("ray", stack).export())
    assert exported["fleet"]["network"].keys() == NETWORK.keys()
    assert exported["fleet"]["network"]["tables"] and not exported["fleet"]["owned"]


@pytest.mark.aws
@pytest.mark.slow
def test_the_real_provider_peers_both_sides(tool, tmp_path, moto):
    west = boto3.client(
        "ec2", "us-west-2", endpoint_url=moto, aws_access_key_id="x", aws_secret_access_key="x"
    )
    vpc = west.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    table = west.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    group = west.create_security_group(GroupName="nodes", Description="nodes", VpcId=vpc)["GroupId"]
    resources = joining(network=NETWORK | {"vpc": vpc, "tables": {"a": table}, "securityGroup": group})
    tofu = Tofu(tool(toolchain.aws_tools), tmp_path, moto)
    tofu.write(resources)
    tofu("validate").ok()

    def routes():
        return west.describe_route_tables(RouteTableIds=[table])["RouteTables"][0]["Routes"][1:]

    # This side's rule is on a group that EKS makes, and moto does not.
    kept = {
        urn: r
        for urn, r in resources.items()
        if r.token == "pulumi:providers:aws"
        or ((r.kind in PEERING or r.kind == "Route") and "aws_eks" not in str(r.inputs))
    }
    tofu.write(kept)
    try:
        tofu("apply", "-auto-approve").ok()
        (link,) = west.describe_vpc_peering_connections()["VpcPeeringConnections"]
        assert link["Status"]["Code"] == "active"
        assert [(r["DestinationCidrBlock"], r["VpcPeeringConnectionId"]) for r in routes()] == [
            ("10.1.0.0/16", link["VpcPeeringConnectionId"])
        ]
        (rule,) = west.describe_security_groups(GroupIds=[group])["SecurityGroups"][0]["IpPermissions"]
        assert rule["IpRanges"][0]["CidrIp"] == "10.1.0.0/16"
    finally:
        tofu("destroy", "-auto-approve", "-refresh=false").ok()
    assert routes() == []
