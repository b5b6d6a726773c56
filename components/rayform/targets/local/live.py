"""A running local cluster, as an update finds it."""

from collections import Counter
from dataclasses import dataclass

from rayform.dashboard.endpoint import Endpoint
from rayform.spec import HEAD
from rayform.targets.common.effects import DesiredState
from rayform.targets.local import node, processes


@dataclass(frozen=True)
class LiveCluster:
    cluster_id: str

    def effects(self, desired: DesiredState) -> list[str]:
        nodes = (raylet.info["environ"] for raylet in processes.raylets(self.cluster_id))
        return desired.effects(Counter((env["RAY_NODE_TYPE_NAME"], env.get(node.REVISION)) for env in nodes))

    def running_jobs(self) -> list[str]:
        from rayform.dashboard.client import DashboardClient  # Most previews never need it.

        for raylet in processes.raylets(f"{self.cluster_id}/{HEAD}"):
            env = raylet.info["environ"]
            if url := env.get(node.DASHBOARD):
                return DashboardClient(Endpoint(url), env.get("RAY_AUTH_TOKEN")).running()
        return []
