"""What cannot work when every node shares this machine."""

from collections.abc import Iterator
from typing import cast

from rayform.findings import Finding
from rayform.plan import ClusterPlan, Plan
from rayform.plan.rules.cluster import fixed_replicas, open_to_others
from rayform.spec.target import LOOPBACK, LocalTarget


def findings(plan: Plan) -> Iterator[Finding]:
    owners: dict[int, str] = {}
    for cluster in plan.all_clusters:
        for group in cluster.members:
            here = f"{group.name} of cluster {cluster.name}"
            for key, port in group.fixed_ports.items():
                path = (*group.path, "ports", key)
                fix = "Leave it out to get a free port."
                if group.replicas.min > 1:
                    message = f"{group.replicas.min} replicas on one machine cannot share port {port}."
                    yield Finding("port-clash", path, message, fix)
                elif (owner := owners.setdefault(port, here)) != here:
                    yield Finding("port-clash", path, f"Group {owner} uses port {port} too.", fix)
        yield from fixed_replicas(cluster)
        if address_of(cluster) != LOOPBACK:
            yield from open_to_others(cluster)


def address_of(cluster: ClusterPlan) -> str:
    return cast(LocalTarget, cluster.target).address
