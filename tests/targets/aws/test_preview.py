"""The manual's example under the real engine, from an empty state, where every ID is unknown."""

import re
from collections import Counter

import pytest
import yaml

from tests.aws_rig.account import Account
from tests.harness import ROOT
from tests.targets.aws.recording import record
from tools import toolchain

pytestmark = pytest.mark.engine

EXAMPLE = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/aws.md").read_text(), re.DOTALL)[1]


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    return Account.new(tmp_path_factory.mktemp("account"))


@pytest.fixture(scope="module", params=["oldest", "newest"])
def project(request, new_project, tool, account):
    return new_project(request.param, [account.folder, tool(toolchain.kubernetes_provider)])


def test_the_preview_shows_every_resource(project, account):
    project.write(EXAMPLE)
    account.set(quotas={"*": 1000})

    steps = project.pulumi("preview", "--json").ok().json()["steps"]

    previewed = Counter(
        s["newState"]["type"] for s in steps if s["op"] == "create" and s["newState"]["custom"]
    )
    values = {key.removeprefix("rayform:"): value for key, value in yaml.safe_load(EXAMPLE)["config"].items()}
    del previewed["pulumi:providers:pulumi-python"], previewed["pulumi:providers:pulumi"]
    assert previewed == Counter(resource.token for resource in record(values).values())
    assert previewed["aws:eks/nodeGroup:NodeGroup"] == 8


@pytest.mark.parametrize("project", ["newest"], indirect=True)
def test_a_quota_or_a_budget_fails_the_preview(project, account):
    project.write(EXAMPLE)
    account.set(quotas={"*": 100})
    project.pulumi("preview").failed(
        "target.pools.h100\n",
        "need 384 to 384 on-demand vCPUs (quota L-417A185B of ec2)",
        "the account has 100",
    )

    project.write(EXAMPLE.replace("hourly: 150", "hourly: 100"))
    project.pulumi("preview").failed("target.budget.hourly", "over the budget of $100.00")


def test_the_example_of_an_efa_pool_on_another_cluster(new_project, tmp_path):
    account = Account.new(tmp_path)
    network = account.create_cluster("theirs")["vpcConfig"]
    project = new_project("newest", [account.folder], example="2-efa-pool")
    theirs = {
        "cluster": "theirs",
        "vpc": network["vpcId"],
        "securityGroup": network["clusterSecurityGroupId"],
        "nodeRole": "arn",
        "subnet": network["subnetIds"][1],
    }
    project.set(**theirs, zoneId="use1-az6", zoneName="us-east-1a")

    assert "aws:eks:NodeGroup h100.h100-az6-reservation create" in project.pulumi("preview").ok().output
    project.up().ok()

    (template,) = (item["inputs"] for item in project.resources(":LaunchTemplate"))
    (reservation,) = project.resources(":CapacityReservation")
    assert len(account.instances("h100")) == 2
    assert template["capacityReservationSpecification"] == {
        "capacityReservationTarget": {"capacityReservationId": reservation["id"]}
    }
    assert (len(template["networkInterfaces"]), project.outputs()["efasPerNode"]) == (33, 32)
