"""The shipped stacks for Mars and Curator, with the real frameworks."""

import pytest

from tests.harness import ONE_NODE, QUICK, ROOT
from tools import toolchain

pytestmark = [pytest.mark.engine, pytest.mark.slow]


@pytest.mark.parametrize(
    ("profile", "ray", "pipelines"),
    [("mars", "2.3.1", ["mars"]), ("curator", "2.", ["curator:batch", "curator:streaming"])],
)
def test_the_gate_runs_its_smoke_pipeline(new_project, tool, profile, ray, pipelines):
    project = new_project()
    (project.folder / ".tools").mkdir()
    (project.folder / ".tools" / profile).symlink_to(tool(getattr(toolchain, profile)).parents[1])
    project.write((ROOT / f"stacks/Pulumi.{profile}.yaml").read_text())
    print(project.up().ok().output)
    checks = {check["name"]: check for check in project.outputs()["verification"]["checks"]}
    assert checks["versions"]["seen"].startswith(f"Ray {ray}")
    assert {checks[name]["outcome"] for name in ("settings", "transfer", "smoke", *pipelines)} == {"pass"}
    project.destroy().ok()


def test_a_cluster_without_the_framework_fails(new_project):
    project = new_project()
    project.configure({"main": {**ONE_NODE, "curator": True}}, verify=QUICK)
    project.up().failed("FAIL main/curator:batch", "No module named 'nemo_curator'")
