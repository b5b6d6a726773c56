"""Deploys to a real AWS account, which costs money. It runs only when RAYFORM_TEST_AWS_REGION is set."""

import os

import pytest

from tests.harness import Project, run

REGION = os.environ.get("RAYFORM_TEST_AWS_REGION")


@pytest.mark.skipif(not REGION, reason="RAYFORM_TEST_AWS_REGION is not set")
@pytest.mark.timeout(3 * 3600)
def test_efa_nodes_deploy_verify_and_are_destroyed(tmp_path):
    project = Project(tmp_path, [], [], "aws")
    del project.env["PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION"]
    pools = {
        "efa": {
            "instanceType": os.environ.get("RAYFORM_TEST_AWS_TYPE", "c5n.9xlarge"),
            "nodes": 2,
            "efa": True,
        },
        "burst": {
            "instanceType": "m6i.xlarge",
            "nodes": {"min": 1, "max": 2},
            "capacity": ["spot", "on-demand"],
        },
    }
    target = {
        "kind": "aws",
        "region": REGION,
        "pools": pools,
        "filesystems": {"data": {"kind": "efs", "retain": False}},
    }
    cluster = {"mounts": {"/data": {"claim": "data"}}, "workers": {name: {"pool": name} for name in pools}}
    if image := os.environ.get("RAYFORM_TEST_AWS_IMAGE"):
        cluster["image"] = image
    project.configure({"main": cluster}, target, verify={"timeout": "40m"})

    def pulumi(*arguments):
        return run(["pulumi", *arguments, "--yes", "--stack=aws"], project.folder, project.env, timeout=5400)

    try:
        pulumi("up").ok()
        outcomes = {check["name"]: check["outcome"] for check in project.outputs()["verification"]["checks"]}
        assert [outcomes[name] for name in ("efa", "zones", "mounts", "smoke")] == ["pass"] * 4
        pulumi("up", "--expect-no-changes").ok()
    finally:
        pulumi("destroy").ok()
