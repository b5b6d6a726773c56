"""Holds back a change that stops nodes, for the Ray clusters that run jobs on them."""

from dataclasses import dataclass
from functools import partial

import pulumi

from rayform.late import known
from rayform.plan.aws.pools import POOL_LABEL, SHARED_POOLS
from rayform.plan.aws.resolve import AwsPlan
from rayform.plan.objects import dig
from rayform.targets.changes import wait_until_idle
from rayform.targets.kubernetes.base import access_to
from rayform.targets.kubernetes.live import LiveCluster
from rayform.targets.kubernetes.way_in import WayIn


@dataclass(frozen=True)
class JobGuard:
    plan: AwsPlan
    kubeconfig: pulumi.Output[str]
    owner: pulumi.Resource

    def before_stopping(self, pool: str) -> None:
        """Returns once each cluster's `whenBusy` lets the pool's nodes stop, or raises."""
        for cluster in self.plan.clusters:
            connection: WayIn = {"kubeconfig": self.kubeconfig}
            if access := known(access_to(cluster, self.plan.target.namespace, connection, True)):
                live = LiveCluster.model_validate(access)
                known(wait_until_idle(self.owner, cluster, live, partial(_effects, live, pool)))


def _effects(live: LiveCluster, pool: str) -> list[str]:
    """It goes by the pods that run, since the same update may move a group to another pool."""
    pools = {dig(pod, "spec", "nodeSelector", POOL_LABEL) for pod in live.api.pods(live.name)}
    if pools and pool in SHARED_POOLS:
        return [f"Nodes of pool {pool} stop, and with them its DNS servers, operator or Valkey."]
    return [f"It has pods in pool {pool}, where nodes stop."] if pool in pools else []
