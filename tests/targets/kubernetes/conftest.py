import pytest

OPERATOR_ALONE = """
import pulumi, pulumi_kubernetes
from rayform import KubeRayOperator, spec

target = spec.KubernetesTarget.model_validate(pulumi.Config().require_object("target"))
provider = pulumi_kubernetes.Provider("theirs", kubeconfig=target.kubeconfig)
KubeRayOperator("operator", target.operator, pulumi.ResourceOptions(providers=[provider]))
"""


@pytest.fixture(scope="module")
def operator(testbed, new_project):
    """An operator that another program installed, with the component on its own."""
    project = new_project("oldest", testbed.programs)
    (project.folder / "infra/__main__.py").write_text(OPERATOR_ALONE)
    project.configure({}, testbed.target)
    project.up().ok()
    testbed.kubectl("-n", "kuberay-system", "rollout", "status", "deployment/kuberay-operator")
