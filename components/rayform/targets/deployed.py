"""What every target's cluster component offers."""

from typing import Any

import pulumi

from rayform.plan.expectation import Expectation


class DeployedCluster(pulumi.ComponentResource):
    address: pulumi.Output[str]
    """The head's host:port, as nodes and drivers beside the cluster reach it."""
    dashboard_url: pulumi.Output[str] | None
    token: pulumi.Output[str] | None
    access: pulumi.Output[dict[str, Any]]
    """What `targets.access` needs to get into the cluster from the deploying machine."""
    revision: pulumi.Output[str]
    """Changes whenever nodes were started or replaced."""
    expectation: Expectation
    kubeconfig: pulumi.Output[str] | None = None
    """Of the Kubernetes that the stack itself made for it."""

    def outputs(self) -> dict[str, Any]:
        return {"address": self.address, "dashboardUrl": self.dashboard_url, "token": self.token}

    def record(self, cluster: str) -> None:
        """Stores in the state what `rayform verify` and `rayform connect` need."""
        self.register_outputs({"cluster": cluster, "access": self.access, "token": self.token})
