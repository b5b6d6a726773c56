"""The step between a change to a cluster's node groups and its gate.

Pulumi deletes a removed node group only after the whole update, and so after the gate. This step first moves
the cluster's pods off such a group, so that the gate proves the nodes that stay.
"""

import time
from collections.abc import Collection, Sequence

from pulumi import Input, Output, Resource, ResourceOptions

from rayform.dynamic import Props, Provider, Step, encode, log
from rayform.nested import Json
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.api import Api
from rayform.targets.kubernetes.diagnosis import is_head
from rayform.targets.kubernetes.rolling import restart_with_workers

_GROUP_LABEL = "eks.amazonaws.com/nodegroup"
# This label marks the nodes that the step has cordoned, so that it can uncordon them if the change is undone.
_LEAVING_LABEL = "rayform.io/leaving"


def nodes_of(api: Api, node_groups: Collection[str], *selectors: str) -> set[str]:
    if not node_groups:
        return set()
    selector = ",".join([f"{_GROUP_LABEL} in ({','.join(node_groups)})", *selectors])
    return {node["metadata"]["name"] for node in api.items("/api/v1/nodes", labelSelector=selector)}


def _cordon(api: Api, node: str, cordoned: bool) -> None:
    changes = {
        "metadata": {"labels": {_LEAVING_LABEL: "true" if cordoned else None}},
        "spec": {"unschedulable": cordoned},
    }
    api.call("PATCH", f"/api/v1/nodes/{node}", changes, "merge-patch+json")


class NodeChangeProvider(Provider):
    inputs = ("access", "machines")

    def make(self, props: Props) -> Props:
        access = KubernetesAccess.model_validate_json(props["access"])
        api, deadline = access.api, time.monotonic() + props["timeout"]
        for node in nodes_of(api, props["staying"], _LEAVING_LABEL):
            _cordon(api, node, False)
        for node in (leaving := nodes_of(api, props["leaving"])):
            _cordon(api, node, True)

        moving = (
            [pod for pod in access.all_pods() if pod["spec"].get("nodeName") in leaving] if leaving else []
        )
        if moving:
            log(f"{access.name}: moving {len(moving)} pod(s) off the nodes that are removed")
        for pod in (pod for pod in moving if not is_head(pod)):
            api.delete_pod(pod)
        if heads := list(filter(is_head, moving)):
            restart_with_workers(api, heads, access.all_pods, deadline)
        return {}


class NodeChange(Step, module="rayform", name="NodeChange"):
    """Its `run` changes whenever one of the `machines` does, which is what makes the gate run again."""

    def __init__(
        self,
        name: str,
        access: Output[Json],
        machines: dict[str, Input[str]],
        leaving: Sequence[str],
        timeout: float,
        needs: Sequence[Resource],
        parent: Resource,
    ) -> None:
        """`machines` has a revision of each node group that stays, by its name in EKS."""
        props = {
            "access": access.apply(encode),
            "machines": Output.from_input(machines).apply(encode),
            "staying": sorted(machines),
            "leaving": list(leaving),
            "timeout": timeout,
        }
        super().__init__(NodeChangeProvider(), name, props, ResourceOptions(parent=parent, depends_on=needs))
