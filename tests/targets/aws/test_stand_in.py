"""The stand-in AWS fails where AWS does. These tests run no code of rayform, which could hide a fault."""

import pytest

from tests.aws_rig.account import KINDS, Account
from tests.aws_rig.cloud import AwsError

PROGRAM = """
import pulumi, pulumi_aws as aws

config = pulumi.Config().require_object("clusters")
provider = aws.Provider("aws", region="us-east-1", default_tags={"tags": config["tags"]})
opts = pulumi.ResourceOptions(provider=provider)
template = aws.ec2.LaunchTemplate("nodes", instance_type="m7i.large", user_data=config["data"], opts=opts)
aws.eks.NodeGroup(
    "nodes",
    node_group_name=config["name"],
    cluster_name="theirs",
    node_role_arn="arn:aws:iam::111122223333:role/node",
    subnet_ids=[config["subnet"]],
    launch_template={"id": template.id, "version": template.latest_version.apply(lambda n: str(int(n)))},
    scaling_config={"min_size": 1, "desired_size": 1, "max_size": config["max"]},
    opts=opts.merge(pulumi.ResourceOptions(ignore_changes=["scalingConfig.desiredSize"])),
)
options = pulumi.InvokeOptions(provider=provider)
if names := aws.eks.get_node_groups("theirs", opts=options).names:
    live = aws.eks.get_node_group("theirs", names[0], opts=options)
    data = aws.ec2.get_launch_template(id=live.launch_templates[0].id, opts=options).user_data
    pulumi.export("seen", [live.status, live.scaling_configs[0].desired_size, data])
"""


@pytest.fixture
def account(tmp_path):
    account = Account.new(tmp_path)
    account.create_cluster("theirs")
    return account


def subnet_of(account):
    return account.read().all("Subnet", availabilityZoneId="use1-az6")[0]["id"]


@pytest.mark.engine
@pytest.mark.slow
@pytest.mark.parametrize("cli", ["oldest", "newest"])
def test_a_node_group_under_the_real_engine(account, new_project, cli):
    project, before = new_project(cli, [account.folder]), account.leftovers()
    (project.folder / "infra/__main__.py").write_text(PROGRAM)
    config = {"name": "first", "subnet": subnet_of(account), "max": 4, "data": "b25l", "tags": {}}

    def up(**changes):
        config.update(changes)
        project.configure(config)
        return project.up()

    account.set(capacity={"m7i.large": 0})
    up().failed("CREATE_FAILED", "InsufficientInstanceCapacity")
    account.set(capacity={})
    up().ok()
    assert (account.node_group("first")["status"], account.instances()) == ("CREATE_FAILED", set())

    up(name="second").ok()
    account.scale("second", 3)
    up(max=5).ok()
    assert project.outputs()["seen"] == ["ACTIVE", 3, "b25l"]
    assert [node["reason"] for node in account.stopped] == ["the desired size went down to 1"] * 2

    account.scale("second", 2)
    project.pulumi("refresh", "--yes", "--skip-preview").ok()
    running = account.instances()
    up(max=6, tags={"team": "search"}).ok()
    assert (account.instances(), account.node_group("second")["tagsAll"]) == (running, {"team": "search"})
    project.pulumi("preview", "--expect-no-changes").ok()

    up(data="dHdv").ok()
    assert {node["id"] for node in account.stopped if "launchTemplate" in node["reason"]} == running
    assert len(account.instances()) == 2

    project.destroy().ok()
    assert [kind for kind, _ in set(account.leftovers()) - set(before)] == ["AccessEntry"]


def node_group(account, template=None, **attributes):
    made = account.create("LaunchTemplate", namePrefix="t", instanceType="p5.48xlarge", **(template or {}))
    usual = {
        "clusterName": "theirs",
        "nodeGroupName": "nodes",
        "nodeRoleArn": "arn:aws:iam::111122223333:role/node",
        "subnetIds": [subnet_of(account)],
        "launchTemplate": {"id": made["id"], "version": "1"},
        "scalingConfig": {"minSize": 2, "desiredSize": 2, "maxSize": 2},
    }
    return account.create("NodeGroup", **usual | attributes)


def update(account, kind, resource_id, minutes=0, **changes):
    with account.edit() as cloud:
        KINDS[kind].update(cloud, cloud.get(kind, resource_id), changes, minutes)


def test_duplicates_conflict(account):
    node_group(account)
    account.create("Addon", clusterName="theirs", addonName="coredns")
    creator = account.read().state["caller"]
    for again in (
        lambda: node_group(account),
        lambda: account.create("Addon", clusterName="theirs", addonName="coredns"),
        lambda: account.create("AccessEntry", clusterName="theirs", principalArn=creator),
    ):
        with pytest.raises(AwsError, match="ResourceInUseException"):
            again()


def test_what_is_in_use_cannot_be_deleted(account):
    node_group(account)
    for kind in ("Vpc", "Subnet", "Cluster"):
        with pytest.raises(AwsError, match=r"DependencyViolation|ResourceInUse"), account.edit() as cloud:
            KINDS[kind].delete(cloud, cloud.all(kind)[0])


def test_sizes_and_ranges_are_checked(account):
    group = node_group(account)
    with pytest.raises(AwsError, match="Minimum capacity 3 can't be greater than desired size 2"):
        update(
            account, "NodeGroup", group["id"], scalingConfig={"minSize": 3, "desiredSize": 2, "maxSize": 4}
        )
    network = account.read().get("Cluster", "theirs")["vpcConfig"]
    with pytest.raises(AwsError, match="not allowed in publicAccessCidrs"):
        update(account, "Cluster", "theirs", vpcConfig=network | {"publicAccessCidrs": ["10.0.0.0/8"]})


def test_a_long_roll_needs_a_longer_timeout(account):
    group = node_group(account, scalingConfig={"minSize": 20, "desiredSize": 20, "maxSize": 20})
    with pytest.raises(AwsError, match="timeout"):
        update(account, "NodeGroup", group["id"], releaseVersion="1")
    update(account, "NodeGroup", group["id"], minutes=120, releaseVersion="2")
    assert len(account.stopped) == 40


def test_a_capacity_block_waits_for_no_node_and_updates_only_when_empty(account):
    reserved = {"instanceType": "p5.48xlarge", "instanceCount": 2, "availabilityZone": "us-east-1a"}
    block = account.create("CapacityReservation", state="scheduled", **reserved)
    target = {"capacityReservationTarget": {"capacityReservationId": block["id"]}}
    market = {"marketType": "capacity-block"}
    template = {"capacityReservationSpecification": target, "instanceMarketOptions": market}

    group = node_group(account, template, capacityType="CAPACITY_BLOCK")

    assert (group["status"], account.instances()) == ("ACTIVE", set())
    with pytest.raises(AwsError, match="must be 0"):
        update(account, "NodeGroup", group["id"], releaseVersion="1")
