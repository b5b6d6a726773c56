"""The components in someone else's program, on an operator that is already there."""

import json
from pathlib import Path

import pytest

from tests.harness import BIN, FAST_STOP, QUICK
from tools import toolchain

pytestmark = pytest.mark.testbed


@pytest.mark.slow
def test_the_example_on_its_own_provider_with_outputs_unknown_at_preview(kuberay, new_project):
    project = new_project("oldest", kuberay.programs, example="1-own-provider")
    project.set(verify=QUICK)
    project.pulumi(
        "config", "set", "--secret", "kubeconfig", Path(kuberay.target["kubeconfig"]).read_text()
    ).ok()

    assert "kubernetes:ray.io/v1:RayCluster main create" in project.pulumi("preview").ok().output
    project.up().ok()

    outputs = project.outputs()
    checks = {check["name"]: check for check in outputs["verification"]["checks"]}
    assert (checks["settings"]["outcome"], outputs["job"]) == ("pass", "succeeded")
    admin = json.loads(kuberay.kubectl("config", "view", "--raw", "-o", "json"))["users"][0]["user"]
    assert not [secret for secret in admin.values() if secret in project.stored_text()]
    project.pulumi("preview", "--expect-no-changes").ok()


@pytest.mark.slow
def test_a_cluster_without_a_dashboard_from_pulumi_yaml(kuberay, new_project, tool):
    project = new_project("newest", [*kuberay.programs, tool(toolchain.pulumi_yaml), BIN], example="3-yaml")
    kuberay.kubectl("create", "namespace", "rayform-yaml")
    project.pulumi("config", "set", "kubernetes:kubeconfig", kuberay.target["kubeconfig"]).ok()
    block = {"head": {"dashboard": False, "runTasks": True}, **FAST_STOP}
    cluster = {"spec": block, "namespace": "rayform-yaml", "verify": QUICK}
    resources = {"main": {"type": "rayform:RayCluster", "properties": cluster}}
    program = {
        "name": project.name,
        "runtime": "yaml",
        "resources": resources,
        "outputs": {"gate": "${main.verification}"},
    }
    (project.folder / "Pulumi.yaml").write_text(json.dumps(program))

    assert "kubernetes:ray.io/v1:RayCluster main create" in project.pulumi("preview").ok().output
    project.up().ok()

    checks = {check["name"]: check for check in project.outputs()["gate"]["checks"]}
    assert (checks["auth"]["outcome"], checks["nodes"]["seen"]) == ("pass", "head: 1")
