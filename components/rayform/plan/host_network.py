"""Completes a worker that `podTemplate` or an override puts on its node's network."""

from rayform.plan.objects import Json
from rayform.plan.patches import PodPatch

LABEL = "rayform.io/host-network"
CLUSTER_DNS = "ClusterFirstWithHostNet"
# A node has no eth0, and its own interface's name depends on the instance type. So this names the
# interfaces to pass over: loopback, bridges, the VPC CNI's veths and the Pod Identity agent's link.
_NODE_INTERFACES = "^lo,docker,veth,eni,pod-id-link"


def completion(patch: PodPatch) -> Json:
    """A pod template's part. A user who chose a `dnsPolicy` has set the pod up already, and gets none."""
    if not patch.host_network or "dnsPolicy" in patch.pod:
        return {}
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {LABEL: "true"}}}
    return {
        "metadata": {"labels": {LABEL: "true"}},
        "spec": {
            # By default such a pod gets the node's resolver, which does not know the head's Service.
            "dnsPolicy": CLUSTER_DNS,
            # Two Ray nodes with one address would want the same ports.
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
        },
    }


def env(patch: PodPatch, derived: dict[str, str]) -> dict[str, str]:
    """The changes to the variables that rayform derived for a pod with a network of its own."""
    is_wrong = patch.host_network and derived.get("NCCL_SOCKET_IFNAME") == "eth0"
    return {"NCCL_SOCKET_IFNAME": _NODE_INTERFACES} if is_wrong else {}
