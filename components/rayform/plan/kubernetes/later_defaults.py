"""Settings of pods that the first release did not make. No running pod is restarted to get them."""

from rayform.catalog import images
from rayform.nested import Json
from rayform.plan.kubernetes.objects import CLUSTER_LABEL
from rayform.plan.model import ClusterPlan, GroupPlan

_DOMAINS = ("kubernetes.io/hostname", "topology.kubernetes.io/zone")


def identity(cluster: ClusterPlan, group: GroupPlan) -> Json:
    if cluster.has_plain_pods:
        return {}
    settings: Json = {}
    if any(mount.create for mount in cluster.spec.mounts.values()):  # A new volume belongs to root.
        settings |= {"fsGroup": images.GROUP_ID, "fsGroupChangePolicy": "OnRootMismatch"}
    stock = images.StockImage.parse(group.image)
    if group.restricted and stock and (stock.extra or stock.name != "ray"):  # These may end in `USER ray`.
        settings["runAsUser"] = images.USER_ID
    return settings


def spread(cluster: ClusterPlan, group: GroupPlan) -> list[Json]:
    """Prefers other nodes and zones for each of a service's workers. It never keeps a pod from starting."""
    if cluster.has_plain_pods or not cluster.service or group.replicas.max < 2:
        return []
    return [
        {
            "maxSkew": 1,
            "topologyKey": domain,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": {CLUSTER_LABEL: cluster.name, "ray.io/group": group.name}},
            # During an upgrade, the old cluster's pods do not count.
            "matchLabelKeys": ["ray.io/cluster"],
        }
        for domain in _DOMAINS
    ]


def apply_to(cluster: ClusterPlan) -> bool:
    return any(identity(cluster, group) or spread(cluster, group) for group in cluster.groups)
