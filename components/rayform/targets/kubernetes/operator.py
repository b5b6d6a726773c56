"""The KubeRay operator, from its Helm chart."""

from pathlib import Path

import pulumi
from pulumi_kubernetes.helm import v3 as helm

from rayform import spec
from rayform.plan.merge import merge
from rayform.stackfile.project import project_root


class KubeRayOperator(pulumi.ComponentResource):
    """A Helm release, which keeps the CRDs out of the state and leaves them in place when it is destroyed."""

    def __init__(
        self, name: str, operator: spec.Operator | None = None, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("rayform:index:KubeRayOperator", name, None, opts)
        operator = operator or spec.Operator()
        is_path = operator.chart.startswith((".", "/", "~"))
        in_repository = not is_path and "://" not in operator.chart
        repository, _, tag = (operator.image or "").rpartition(":")
        values = {"image": {"repository": repository, "tag": tag}} if operator.image else {}
        helm.Release(
            name,
            name="kuberay-operator",
            namespace=operator.namespace,
            create_namespace=True,
            chart=str(project_root() / Path(operator.chart).expanduser()) if is_path else operator.chart,
            version=None if is_path else operator.version,
            repository_opts=helm.RepositoryOptsArgs(repo=operator.repository) if in_repository else None,
            values=merge(values, operator.values),
            # The gate waits instead, and says why when the operator does not start.
            skip_await=True,
            opts=pulumi.ResourceOptions(parent=self),
        )
        self.register_outputs({})
