"""The shipped stacks on the real AWS provider: validated whole, and deployed for as much as moto has."""

import copy
import json
import re

import boto3
import pytest

from tests.harness import ROOT, run
from tests.targets.aws import company
from tests.targets.aws.recording import of_kind, record, shipped
from tests.targets.aws.tofu import Tofu
from tools import toolchain

pytestmark = pytest.mark.aws

NOT_IN_MOTO = (
    "AccessEntry",
    "AccessPolicyAssociation",
    "Addon",
    "LustreFileSystem",
    "PlacementGroup",
    "PodIdentityAssociation",
    "Tag",
)


@pytest.fixture(scope="module")
def tofu(tool, tmp_path_factory, moto):
    return Tofu(tool(toolchain.aws_tools), tmp_path_factory.mktemp("tofu"), moto)


def every_option():
    stack = shipped("prod")
    reserved = {"instanceType": "p5.48xlarge", "zone": "use1-az6", "efa": True, "reservation": "cr-0123"}
    stack["target"] |= {
        "budget": {},
        "network": {"nat": "none"},
        "eks": {"allow": []},
        "tags": {"team": "ml"},
    }
    stack["target"]["pools"] |= {
        "block": {**reserved, "capacity": "capacity-block"},
        "odcr": {**reserved, "capacity": ["reservation", "on-demand"], "placementGroup": {"existing": "pg"}},
        "arm": {
            "instanceType": "g5g.4xlarge",
            "placementGroup": {"strategy": "partition"},
            "taints": {"a": {}},
        },
        "inf": {"instanceType": "inf2.xlarge"},
        "wide": {"instanceType": "m7i.large", "nodes": {"max": 900}, "zone": "use1-az1"},
        "hpc": {"instanceType": "c6in.32xlarge", "efa": True, "placementGroup": {"strategy": "spread"}},
    }
    stack["clusters"]["train"]["faultTolerance"] = {"storage": {"size": "1Gi"}}
    service = {"cluster": {"workers": {"a": {}}}, "applications": {"a": {"importPath": "a:b"}}}
    stack["logs"] = {"bucket": "example-logs"}
    return stack | {"services": {"chat": service | {"expose": {"ingress": {}}}}}


def grown(stack):
    """The stack with one pool resized, another pool added and a zone added."""
    stack = copy.deepcopy(stack)
    target, (cluster,) = stack["target"], stack["clusters"].values()
    target["budget"] = {}
    next(iter(target["pools"].values()))["nodes"] = 12
    target["pools"]["added"] = {"instanceType": "r6i.xlarge", "nodes": {"max": 200}}
    cluster["workers"]["added"] = {"pool": "added"}
    zones = target["network"]["zones"]
    target["network"]["zones"] = [*zones, "use1-az6"] if isinstance(zones, list) else [zones, "use1-az4"]
    return stack


@pytest.mark.parametrize("stack", [every_option, company.stack])
def test_every_option_is_valid(tofu, stack):
    tofu.write(record(stack()))
    tofu("validate").ok()


def test_validation_can_fail(tofu):
    resources = record(shipped("prod"))
    of_kind(resources, "NodeGroup")[0].inputs["capacityType"] = "RESERVED"
    tofu.write(resources)
    tofu("validate").failed("capacity_type")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["prod", "staging"])
def test_a_stack_deploys_grows_without_replacing_and_is_destroyed(tofu, moto, name):
    def client(service):
        return boto3.client(
            service, "us-east-1", endpoint_url=moto, aws_access_key_id="x", aws_secret_access_key="x"
        )

    stack = shipped(name) | ({"logs": {"bucket": "example-logs"}} if name == "staging" else {})
    before, after = record(stack), record(grown(stack))
    tofu.write(before)
    tofu("validate").ok()
    tofu.write(before, without=NOT_IN_MOTO)
    try:
        tofu("apply", "-auto-approve", "-parallelism=30").ok()

        (cluster,) = client("eks").list_clusters()["clusters"]
        groups = client("eks").list_nodegroups(clusterName=cluster)["nodegroups"]
        assert sorted(groups) == sorted(
            group.inputs["nodeGroupName"] for group in of_kind(before, "NodeGroup")
        )
        subnets = client("ec2").describe_subnets(Filters=[{"Name": "tag-key", "Values": ["Name"]}])["Subnets"]
        assert {subnet["CidrBlock"] for subnet in subnets} == {
            s.inputs["cidrBlock"] for s in of_kind(before, "Subnet")
        }

        # moto returns some fields differently from AWS. That drift must not be blamed on the edit.
        drift = tofu.changes()
        tofu.write(after, without=NOT_IN_MOTO)
        changes = tofu.changes()
        replaced = {
            address: change.get("replace_paths")
            for address, change in changes.items()
            if "delete" in change["actions"]
            and change.get("replace_paths") != drift[address].get("replace_paths", [])
        }
        assert replaced == {}
        assert {"create", "update"} <= {action for change in changes.values() for action in change["actions"]}
        for urn, resource in before.items():
            if resource.kind in NOT_IN_MOTO:
                assert after[urn].inputs == resource.inputs
    finally:
        tofu("destroy", "-auto-approve", "-refresh=false", "-parallelism=30").ok()
    assert client("eks").list_clusters()["clusters"] == []
    assert [vpc["IsDefault"] for vpc in client("ec2").describe_vpcs()["Vpcs"]] == [True]


def test_the_scanner_finds_nothing_high_but_what_the_manual_explains(tofu):
    def scan(resources):
        tofu.write(resources)
        options = (
            "--skip-check-update",
            "--skip-version-check",
            "--disable-telemetry",
            "--quiet",
            "--format=json",
        )
        command = [
            tofu.prefix / "bin/trivy",
            "config",
            *options,
            "--severity=HIGH,CRITICAL",
            "--skip-dirs=.terraform",
            ".",
        ]
        results = json.loads(run(command, tofu.folder, tofu.env).ok().stdout)["Results"]
        return {found["ID"] for result in results for found in result.get("Misconfigurations") or []}

    explained = set(re.findall(r"`(AWS-\d+)`", (ROOT / "docs/aws.md").read_text()))
    defaults = shipped("staging")
    del defaults["target"]["eks"]
    prod = record(shipped("prod"))
    assert scan(record(defaults)) | scan(prod) == explained

    of_kind(prod, "LaunchTemplate")[0].inputs["metadataOptions"]["httpTokens"] = "optional"
    assert scan(prod) - explained
