"""A whole stack as one component."""

from collections.abc import Mapping
from typing import Any

import pulumi

from rayform import spec, stackfile, targets
from rayform.findings import InvalidStack, RayformError, errors
from rayform.stackfile.engine import from_engine
from rayform.stackfile.project import from_values
from rayform.targets.deployed import DeployedCluster
from rayform.verify.resource import Verification


class Environment(pulumi.ComponentResource):
    """The target's infrastructure, the clusters on it, and the gate.

    Without `stack`, it reads the `rayform:` keys of the Pulumi stack's configuration. A mapping has the keys
    of a stack file, without that prefix. Every mistake is reported before any resource is registered.
    """

    clusters: dict[str, DeployedCluster]
    verification: Verification

    def __init__(
        self,
        name: str,
        stack: spec.Stack | Mapping[str, Any] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        try:
            source = from_engine() if stack is None else from_values(dict(stack))
            plan, findings = stackfile.review(source)
            if plan is None:
                raise RayformError(
                    f"The stack has {len(errors(findings))} error(s).\n\n" + "\n\n".join(map(str, findings))
                )
            for warning in findings:
                pulumi.log.warn(str(warning))
            super().__init__("rayform:index:Environment", name, None, opts)
            try:
                self.clusters = targets.of(plan.target.kind).declare(name, plan, source.root, self)
            except InvalidStack as error:  # What only the account can show.
                raise InvalidStack(map(source.locate, error.findings)) from None
            self.verification = Verification(
                name, self.clusters, plan.verify, pulumi.ResourceOptions(parent=self)
            )
        except RayformError as error:
            raise pulumi.RunError(str(error)) from None
        self.register_outputs({})

    def export(self) -> None:
        """Exports `clusters`, `verification` and, on AWS, `kubeconfig` as outputs of the stack."""
        pulumi.export("clusters", {name: cluster.outputs() for name, cluster in self.clusters.items()})
        if (kubeconfig := next(iter(self.clusters.values())).kubeconfig) is not None:
            pulumi.export("kubeconfig", kubeconfig)
        pulumi.export("verification", self.verification.report)
