"""A company's own roles, keys, AMIs and storage: what is declared, and what `render --cloud` shows of it."""

import base64
import email
import json

import pytest
import yaml
from click.testing import CliRunner

from rayform.cli import main
from tests.targets.aws import company
from tests.targets.aws.recording import of_kind, record


@pytest.fixture(scope="module")
def resources():
    return record(company.stack())


def named(resources, kind, name):
    (found,) = (each.inputs for each in of_kind(resources, kind) if each.name.startswith(name))
    return found


def user_data(template):
    parts = email.message_from_bytes(base64.b64decode(template["userData"])).get_payload()
    return [part.get_payload(decode=True).decode() for part in parts]


def test_every_role_has_the_boundary_and_the_path_and_an_existing_one_is_not_touched(resources):
    roles = {
        role.name: (role.inputs["permissionsBoundary"], role.inputs["path"])
        for role in of_kind(resources, "Role")
        if role.token.startswith("aws:")
    }
    names = ("-train", ".cluster", ".node", ".ebs", ".cluster-autoscaler", ".amazon-cloudwatch-observability")
    names += (".karpenter", ".karpenter.node", ".team.search")
    assert roles == {f"ray{name}": (company.BOUNDARY, "/platform/") for name in names}
    assert named(resources, "PodIdentityAssociation", "ray-other")["roleArn"] == company.POD_ROLE
    assert named(resources, "RolePolicyAttachment", "ray-train")["policyArn"].endswith("team/queues")
    assert named(resources, "RolePolicyAttachment", "ray.node.AmazonSSM")


def test_a_role_gets_one_entry_for_all_its_teams_and_no_right_beyond_their_namespaces(resources):
    entries = {
        each.inputs["principalArn"]: each.inputs["kubernetesGroups"]
        for each in of_kind(resources, "AccessEntry")
        if "kubernetesGroups" in each.inputs
    }
    assert entries == {
        company.SEARCHER: ["rayform:search"],
        company.AUDITOR: ["rayform:ads", "rayform:search"],
    }
    assert of_kind(resources, "AccessPolicyAssociation") == of_kind(resources, "ClusterRoleBinding") == []
    association = named(resources, "PodIdentityAssociation", "ray.team.search")
    assert (association["namespace"], association["serviceAccount"]) == ("search", "ray")


def test_a_grant_reaches_only_its_folder_and_its_key(resources):
    statements = json.loads(named(resources, "RolePolicy", "ray-train")["policy"])["Statement"]

    def allowed(action):
        return sorted(
            (arn.removeprefix("arn:aws:s3:::"), *each.get("Condition", {}).get("StringLike", {}).values())
            for each in statements
            for arn in each["Resource"]
            if action in each["Action"]
        )

    folders = ("lake/raw", "lake/runs/train", "weights/llama")
    assert allowed("s3:GetObject") == [(folder + end,) for folder in folders for end in ("", "/*")]
    assert allowed("s3:PutObject") == allowed("s3:DeleteObject") == [("lake/runs/train/*",)]
    assert allowed("s3:ListBucket") == [
        ("lake", ["raw", "raw/*"]),
        ("lake", ["runs/train", "runs/train/*"]),
        ("weights", ["llama", "llama/*"]),
    ]
    assert allowed("kms:Decrypt") == allowed("kms:GenerateDataKey") == [(company.DATA, "s3.*.amazonaws.com")]
    assert [bucket.inputs["bucket"] for bucket in of_kind(resources, "Bucket")] == ["lake"]


def test_own_keys_encrypt_the_secrets_and_every_disk(resources):
    assert of_kind(resources, "Key") == []
    assert named(resources, "Cluster", "ray")["encryptionConfig"]["provider"]["keyArn"] == company.SECRETS
    disks = (each.inputs["blockDeviceMappings"][0]["ebs"] for each in of_kind(resources, "LaunchTemplate"))
    assert {disk["kmsKeyId"] for disk in disks} == {company.DISKS}
    assert named(resources, "StorageClass", "ray")["parameters"]["kmsKeyId"] == company.DISKS
    assert company.DISKS in named(resources, "RolePolicy", "ray.ebs")["policy"]


def test_an_own_ami_is_told_its_cluster_and_its_taints_and_runs_the_users_script(resources):
    template = named(resources, "LaunchTemplate", "ray-h100")
    config, _, script = user_data(template)
    node = yaml.safe_load(config)["spec"]

    assert set(node["cluster"]) == {"name", "apiServerEndpoint", "certificateAuthority", "cidr"}
    assert (
        "--register-with-taints=nvidia.com/gpu=true:NoSchedule,rayform.io/pool=h100:NoSchedule"
        in node["kubelet"]["flags"]
    )
    assert script == "#!/bin/sh\necho 'é\n--rayform--'\n"
    assert all("sg-0b" in each["securityGroups"] for each in template["networkInterfaces"])
    amis = {
        (each.name.startswith("ray-arm"), each.inputs.get("imageId"))
        for each in of_kind(resources, "LaunchTemplate")
    }
    assert amis == {(True, None), (False, "ami-0a"), (False, "ami-0b")}


def test_existing_storage_is_mounted_and_never_changed(resources):
    volumes = {each.name: each.inputs["spec"] for each in of_kind(resources, "PersistentVolume")}
    assert volumes["ray-home"]["csi"]["volumeHandle"] == "fs-01::fsap-01"
    assert volumes["ray-old"]["csi"]["volumeAttributes"] == {
        "dnsname": "fs-02.fsx.us-east-1.amazonaws.com",
        "mountname": "abcd",
    }
    assert volumes["ray-models"]["csi"]["volumeAttributes"]["authenticationSource"] == "pod"
    assert "prefix llama/" in volumes["ray-models"]["mountOptions"]
    assert of_kind(resources, "FileSystem") == of_kind(resources, "MountTarget") == []
    assert [each.name for each in of_kind(resources, "LustreFileSystem")] == ["ray-fast"]
    head = named(resources, "RayCluster", "ray-train")["spec"]["headGroupSpec"]["template"]["spec"]
    assert [each["command"] for each in head["initContainers"]] == [["chmod", "1777", "/lustre/fast"]]


def test_a_driver_that_the_cluster_has_is_not_installed_again():
    stack = company.stack()
    stack["target"]["charts"] = {"aws-fsx-csi-driver": {"install": False}}
    stack["target"]["eks"]["extraAddons"] = {"aws-efs-csi-driver": {}}
    charts = {release.inputs["chart"] for release in of_kind(record(stack), "Release")}
    assert {chart for chart in charts if "csi" in chart} == {"aws-mountpoint-s3-csi-driver"}


def test_render_cloud_shows_every_role_group_and_template_that_is_deployed(resources, tmp_path):
    file = tmp_path / "Pulumi.test.yaml"
    values = json.loads(json.dumps(company.stack()))
    file.write_text(yaml.safe_dump({"config": {f"rayform:{key}": value for key, value in values.items()}}))

    result = CliRunner().invoke(main, ["render", str(file), "--cloud"], catch_exceptions=False)

    shown = {(each["kind"], each["name"]): each["properties"] for each in yaml.safe_load_all(result.stdout)}
    is_reviewed = ("aws:iam/", "aws:ec2/securityGroup", "aws:vpc/", "aws:ec2/launchTemplate")
    assert {(r.kind, r.name) for r in resources.values() if r.token.startswith(is_reviewed)} <= shown.keys()
    assert shown["RolePolicy", "ray-train"]["policy"] == json.loads(
        named(resources, "RolePolicy", "ray-train")["policy"]
    )
    assert (
        "apiServerEndpoint: <endpoint of"
        in shown["LaunchTemplate", "ray-h100.h100-az6-on-demand"]["userData"][0]
    )
    assert all(list(properties) == sorted(properties) for properties in shown.values())
    refused = CliRunner().invoke(main, ["render", "dev", "--cloud"])
    assert (refused.exit_code, "is for the aws target" in refused.output) == (2, True)
