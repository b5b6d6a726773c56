"""Waits for the nodes that an update adds, and moves a cluster's pods off those that it removes."""

import json
import time
from collections import Counter
from collections.abc import Collection

from rayform.findings import failure
from rayform.steps.provider import Props, log
from rayform.support.polling import poll, without_repeats
from rayform.targets.aws.aws_cli import Login
from rayform.targets.aws.karpenter import node_claims
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.api import Api, Refused
from rayform.targets.kubernetes.diagnosis import is_head
from rayform.targets.kubernetes.rolling import restart_with_workers

GROUP_LABEL = "eks.amazonaws.com/nodegroup"
# This label marks the nodes that the step has cordoned, so that it can uncordon them if the change is undone.
_LEAVING_LABEL = "rayform.io/leaving"


def nodes_of(api: Api, node_groups: Collection[str], *selectors: str) -> set[str]:
    if not node_groups:
        return set()
    selector = ",".join([f"{GROUP_LABEL} in ({','.join(node_groups)})", *selectors])
    return {node["metadata"]["name"] for node in api.items("/api/v1/nodes", labelSelector=selector)}


def _cordon(api: Api, node: str, cordoned: bool) -> None:
    changes = {
        "metadata": {"labels": {_LEAVING_LABEL: "true" if cordoned else None}},
        "spec": {"unschedulable": cordoned},
    }
    try:
        api.call("PATCH", f"/api/v1/nodes/{node}", changes, "merge-patch+json")
    except Refused as error:
        if error.status != 404:  # Karpenter removes an empty node within seconds.
            raise


def refill(props: Props) -> None:
    """Pulumi's provider does not know that a cluster has emptied its node groups, so it sends no size."""
    emptied = json.loads(props.get("emptied") or "{}")
    for name, least in emptied.get("groups", {}).items():
        login, which = (
            Login(**emptied["login"]),
            ("--cluster-name", emptied["cluster"], "--nodegroup-name", name),
        )
        if login.call("eks", "describe-nodegroup", *which)["nodegroup"]["scalingConfig"]["minSize"] < least:
            log(f"Node group {name} was empty, and gets {least} node(s).")
            sizes = json.dumps({"minSize": least, "desiredSize": least})
            login.call("eks", "update-nodegroup-config", *which, "--scaling-config", sizes)


def await_sizes(props: Props) -> None:
    """EKS reports a new size as done before the instances have joined or left."""
    api, sizes = KubernetesAccess.model_validate_json(props["access"]).api, json.loads(props["sizes"])
    report, wrong = without_repeats(log), ""
    for _ in poll(3, timeout=props["timeout"]):
        nodes = api.items("/api/v1/nodes", labelSelector=GROUP_LABEL)
        have = Counter(node["metadata"]["labels"][GROUP_LABEL] for node in nodes)
        wrong = "; ".join(
            f"node group {name} has {have[name]} node(s), and must have {least}"
            for name, (least, most) in sizes.items()
            if have[name] < least or (most is not None and have[name] > most)
        )
        if not wrong:
            return
        report(wrong)
    fix = "EC2 may lack the capacity. `aws eks describe-nodegroup` gives the reason under `health`."
    raise failure("The nodes have not come or gone in time.", wrong, fix)


def drain(props: Props) -> None:
    access = KubernetesAccess.model_validate_json(props["access"])
    api, deadline = access.api, time.monotonic() + props["timeout"]
    for node in nodes_of(api, props["staying"], _LEAVING_LABEL):
        _cordon(api, node, False)
    leaving = nodes_of(api, props["leaving"])
    if props.get("claims"):
        leaving |= node_claims.end_outdated(api, **json.loads(props["claims"]))
    for node in leaving:
        _cordon(api, node, True)
    if not leaving or props.get("keeps_pods"):
        return
    if moving := [pod for pod in access.all_pods() if pod["spec"].get("nodeName") in leaving]:
        log(f"{access.name}: moving {len(moving)} pod(s) off the nodes that are removed")
        for pod in (pod for pod in moving if not is_head(pod)):
            api.delete_pod(pod)
        if heads := list(filter(is_head, moving)):
            restart_with_workers(api, heads, access.all_pods, deadline)
