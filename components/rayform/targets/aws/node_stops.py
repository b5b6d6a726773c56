"""Holds back a change that stops nodes, for the Ray clusters that run jobs on them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import pulumi

from rayform.findings import Finding, InvalidStack
from rayform.inputs.deferred import known
from rayform.plan import ClusterPlan
from rayform.plan.aws.pools import SHARED_POOLS
from rayform.plan.aws.resolve import AwsPlan
from rayform.targets.aws.draining import nodes_of
from rayform.targets.common.changes import is_mocked, wait_until_idle
from rayform.targets.kubernetes.api import Api
from rayform.targets.kubernetes.base import access_to
from rayform.targets.kubernetes.live import LiveCluster


@dataclass(frozen=True)
class JobGuard:
    plan: AwsPlan
    kubeconfig: pulumi.Output[str]
    owner: pulumi.Resource

    def before_stopping(self, pool: str, node_groups: Collection[str], nodes: Collection[str] = ()) -> None:
        """Returns once each cluster's `whenBusy` lets these groups and further `nodes` stop, or raises."""
        self._spare_teams(pool, node_groups, nodes)
        effects = partial(_effects, pool, node_groups, nodes)
        # While one cluster is waited for, another can start a job, so all are asked again after a wait.
        while any(self._waited_for(cluster, effects) for cluster in self.plan.clusters):
            pass

    def _spare_teams(self, pool: str, node_groups: Collection[str], further: Collection[str]) -> None:
        if not self.plan.teams or is_mocked() or not (kubeconfig := known(self.kubeconfig)):
            return
        api = Api(kubeconfig, None, "")
        nodes = nodes_of(api, node_groups).union(further)
        pods = api.items("/api/v1/pods", fieldSelector="status.phase!=Succeeded,status.phase!=Failed")
        there = {pod["metadata"]["namespace"] for pod in pods if pod["spec"].get("nodeName") in nodes}
        if teams := sorted(there & self.plan.teams.keys()):
            message = f"Nodes of pool {pool} stop, and with them pods of {', '.join(teams)}."
            fix = "Wait until those teams' work there has ended, or accept `stops-teams` for this update."
            if found := self.plan.unaccepted([Finding("stops-teams", ("teams", teams[0]), message, fix)]):
                raise InvalidStack(found)
            pulumi.log.warn(message, self.owner)

    def _waited_for(self, cluster: ClusterPlan, effects: Callable[[LiveCluster], list[str]]) -> bool:
        access = known(access_to(cluster, self.plan.target.namespace, {"kubeconfig": self.kubeconfig}, True))
        if not access:
            return False
        live = LiveCluster.model_validate(access)
        return bool(known(wait_until_idle(self.owner, cluster, live, partial(effects, live))))


def _effects(
    pool: str, node_groups: Collection[str], further: Collection[str], live: LiveCluster
) -> list[str]:
    """Looks at the nodes and pods of this moment, since the autoscalers go on working during an update."""
    nodes, pods = nodes_of(live.api, node_groups).union(further), live.api.pods(live.name)
    if nodes and pods and pool in SHARED_POOLS:
        return [f"Nodes of pool {pool} stop, and with them its DNS servers, operator or Valkey."]
    is_affected = any(pod["spec"].get("nodeName") in nodes for pod in pods)
    return [f"It has pods in pool {pool}, where nodes stop."] if is_affected else []
