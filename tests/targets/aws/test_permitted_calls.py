"""The printed policies against the calls that the real AWS provider makes to moto."""

import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from rayform.cli import main
from rayform.plan.aws.resource_kinds import KINDS
from tests.targets.aws.calls import ACCOUNT, allows, client, recording
from tests.targets.aws.recording import record
from tests.targets.aws.test_peering import HEAD
from tests.targets.aws.test_provider import NOT_IN_MOTO
from tests.targets.aws.tofu import Tofu
from tools import toolchain

pytestmark = [pytest.mark.aws, pytest.mark.slow]

LEFT_OUT = (*NOT_IN_MOTO, "DataRepositoryAssociation")


def lookups(moto):
    """The program's data sources. moto has no answer for some, but it gets their requests."""
    name = client(moto, "eks").list_nodegroups(clusterName="ray")["nodegroups"][0]
    group = client(moto, "eks").describe_nodegroup(clusterName="ray", nodegroupName=name)["nodegroup"]
    (subnet,) = client(moto, "ec2").describe_subnets(SubnetIds=group["subnets"])["Subnets"]
    return {
        "aws_eks_cluster": {"name": "ray"},
        "aws_eks_node_groups": {"cluster_name": "ray"},
        "aws_eks_node_group": {"cluster_name": "ray", "node_group_name": name},
        "aws_launch_template": {"id": group["launchTemplate"]["id"]},
        "aws_autoscaling_group": {"name": "eks-pool"},
        "aws_vpc": {"id": subnet["VpcId"]},
        "aws_subnet": {"id": subnet["SubnetId"]},
        "aws_security_group": {"name": "default", "vpc_id": subnet["VpcId"]},
        "aws_ami": {"owners": ["amazon"]},
        "aws_ssm_parameter": {"name": "/aws/service/eks/optimized-ami/1.36/recommended/image_id"},
        "aws_servicequotas_service_quota": {"service_code": "ec2", "quota_code": "L-1216C47A"},
    }


def every_feature(ami):
    target = {
        "kind": "aws",
        "region": "us-east-1",
        "network": {"cidr": "10.1.0.0/16"},
        "eks": {"allow": ["1.2.3.0/24", "10.9.0.0/16"]},
        "iam": {"path": "/platform/", "permissionsBoundary": f"arn:aws:iam::{ACCOUNT}:policy/boundary"},
        "pools": {
            "h100": {"instanceType": "p5.48xlarge", "zone": "use1-az1", "efa": True, "ami": ami},
            "wide": {"instanceType": "m7i.large", "nodes": {"max": 900}, "zone": "use1-az2"},
            "l40s": {"instanceType": "g6e.2xlarge", "provisioner": "karpenter"},
        },
        "buckets": {
            "lake": {"retain": False, "write": "main", "kmsKey": f"arn:aws:kms:us-east-1:{ACCOUNT}:key/aa"},
            "logs": {"retain": False},
        },
        "filesystems": {"home": {"kind": "efs", "retain": False}},
    }
    cluster = {
        "join": {"stack": "west", "peering": True},
        "callers": [{"cidr": "10.0.0.0/16"}],
        "workers": {"cpu": {}},
    }
    return {"target": target, "clusters": {"main": cluster}, "logs": {"bucket": "logs"}}


def printed(stack, folder):
    file = folder / "Pulumi.every.yaml"
    file.write_text(json.dumps({"config": {f"rayform:{key}": value for key, value in stack.items()}}))
    result = CliRunner().invoke(main, ["render", str(file), "--permissions", "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def other_side(moto):
    """The outputs of a stack in another region, with a VPC that moto has."""
    ec2 = client(moto, "ec2", "us-west-2")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    group = ec2.create_security_group(GroupName="nodes", Description="Nodes", VpcId=vpc)["GroupId"]
    network = {"region": "us-west-2", "ranges": ["10.0.0.0/16"], "vpc": vpc, "tables": {"a": table}}
    return {"fleet": {"clusters": {"main": HEAD}, "network": network | {"securityGroup": group}}}


def fit_to_moto(file):
    """Puts references in the place of the values that neither the recording nor moto has."""
    text = file.read_text()
    for recorded, real in {
        "eks_cluster.ray.vpc_config[0].cluster_security_group_id": "vpc.ray.default_security_group_id",
        '"vpc-1"': "aws_vpc.ray.id",
        'role = "${aws_iam_role.ray_karpenter_node.arn}"': "role = aws_iam_role.ray_karpenter_node.name",
    }.items():
        assert recorded in text
        text = text.replace(recorded, real)
    file.write_text(text)


@pytest.fixture(scope="module")
def life(tool, tmp_path_factory, moto):
    """The printed policies, and the calls of each stage of a stack's life."""
    folder = tmp_path_factory.mktemp("tofu")
    stack = every_feature(client(moto, "ec2").describe_images(Owners=["amazon"])["Images"][0]["ImageId"])
    resources, calls = record(stack, outputs=other_side(moto)), {}

    def tag_everything(**tags):
        override = {"provider": {"aws": {"default_tags": {"tags": tags}}}}
        (folder / "tags_override.tf.json").write_text(json.dumps(override))

    with recording(moto) as recorder:
        tofu = Tofu(tool(toolchain.aws_tools), folder, recorder.url)
        tofu.write(resources, without=LEFT_OUT)
        fit_to_moto(folder / "main.tf")
        tag_everything(stack="every", team="ml")
        tofu("apply", "-auto-approve", "-parallelism=30").ok()
        calls["create"] = recorder.take()

        tofu("plan", "-parallelism=30").ok()
        calls["refresh"] = recorder.take()

        sources = {kind: {"a": arguments} for kind, arguments in lookups(moto).items()}
        (folder / "lookups.tf.json").write_text(json.dumps({"data": sources}))
        tofu("plan", "-refresh=false", *(f"-target=data.{kind}.a" for kind in sources))
        calls["lookups"] = recorder.take()
        (folder / "lookups.tf.json").unlink()

        tag_everything(stack="renamed")
        tofu("apply", "-auto-approve", "-refresh=false", "-parallelism=30").ok()
        calls["update"] = recorder.take()

        client(moto, "s3").put_object(Bucket="lake", Key="a", Body=b"a")
        tofu("destroy", "-auto-approve", "-refresh=false", "-parallelism=30").ok()
        calls["destroy"] = recorder.take()
    return SimpleNamespace(**printed(stack, folder), calls=calls, every=set().union(*calls.values()))


def refused(policy, calls):
    return sorted(call for call in calls if not allows([policy], call))


def test_the_stack_has_every_kind_that_moto_has(life):
    made = {call.action for call in life.calls["create"]}
    assert [k.name for k in KINDS if k.name not in LEFT_OUT and k.creates.actions not in made] == []


@pytest.mark.parametrize("stage", ["create", "refresh", "lookups", "update", "destroy"])
def test_the_deploy_policy_allows_every_call(life, stage):
    assert len(life.calls[stage]) > 10
    assert refused(life.deploy, life.calls[stage]) == []


def test_the_preview_policy_allows_a_refresh_and_the_lookups(life):
    asked = {call.action for call in life.calls["lookups"]}
    assert {"eks:ListNodegroups", "ssm:GetParameter", "autoscaling:DescribeAutoScalingGroups"} <= asked
    assert refused(life.preview, life.calls["refresh"] | life.calls["lookups"]) == []


def test_the_preview_policy_allows_no_write(life):
    writes = {call for call in life.every if call.is_a_write}
    assert len({call.action for call in writes}) > 70
    assert refused(life.preview, writes) == sorted(writes)


@pytest.mark.parametrize(
    ("right", "wrong", "action"),
    [
        ("ec2:DeleteNatGateway", "ec2:DeleteNothing", "ec2:DeleteNatGateway"),
        ("iam:PassRole", "iam:PassNothing", "iam:PassRole"),
        ("role/platform/rayform-", "role/rayform-", "iam:CreateRole"),
        ("policy/boundary", "policy/other", "iam:AttachRolePolicy"),
        ("s3:::lake/", "s3:::pond/", "s3:DeleteObjectVersion"),
        ('"us-east-1"', '"us-east-2"', "eks:CreateCluster"),
        ("ec2:*:", "ec2:us-east-1:", "ec2:AcceptVpcPeeringConnection"),
    ],
)
def test_a_policy_with_a_fault_is_caught(life, right, wrong, action):
    faulty = json.loads(json.dumps(life.deploy).replace(right, wrong))
    assert action in {call.action for call in refused(faulty, life.every)}
