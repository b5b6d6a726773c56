"""A real policy pack judges the blocks that rayform's components pass to Pulumi."""

import pytest

pytestmark = pytest.mark.engine

PACK = """\
from pulumi_policy import EnforcementLevel, PolicyPack, ResourceValidationPolicy

def judge(resource, report):
    if resource.resource_type == "rayform:index:LocalRayCluster":
        spec = resource.props["spec"]
        if spec["workers"]["cpu"]["replicas"]["max"] > 2:
            report(f"Too many workers, with the key {spec['env']['KEY']}.")

PolicyPack("team", [ResourceValidationPolicy("size", "Limits workers.", judge)], EnforcementLevel.MANDATORY)
"""


def test_a_policy_pack_refuses_a_cluster_by_its_block_and_sees_no_secret(new_project, tmp_path):
    project = new_project()
    (tmp_path / "__main__.py").write_text(PACK)
    (tmp_path / "PulumiPolicy.yaml").write_text(
        f"runtime: {{name: python, options: {{virtualenv: {project.folder / '.venv'}}}}}"
    )

    def preview(replicas):
        project.configure({"main": {"workers": {"cpu": {"replicas": replicas}}}})
        key = "rayform:clusters.main.env.KEY"
        project.pulumi("config", "set", "--secret", "--path", key, "open-sesame").ok()
        return project.pulumi("preview", "--policy-pack", str(tmp_path))

    preview(2).ok()
    preview(3).failed("Too many workers, with the key [secret].")
