"""The stand-alone components on a provider of the user's own."""

from pathlib import Path

import pulumi
import pulumi_kubernetes as k8s

from rayform import KubeRayOperator, RayCluster, RayJob, Verification

provider = k8s.Provider("ours", kubeconfig=str(Path(__file__).parents[1] / "kubeconfig"))
on_ours = pulumi.ResourceOptions(provider=provider)


def after(*resources):
    return on_ours.merge(pulumi.ResourceOptions(depends_on=resources))


operator = KubeRayOperator("kuberay", {"chart": "./chart", "image": "testbed/kuberay-operator:1"}, on_ours)
namespace = k8s.core.v1.Namespace("team", metadata={"name": "rayform-released"}, opts=on_ours)
cluster = RayCluster(
    "main",
    {"gracefulStop": "4s", "head": {"runTasks": True, "objectStore": {"size": "100Mi"}}},
    namespace="rayform-released",
    opts=after(operator, namespace),
)
gate = Verification("main", {"main": cluster}, {"smoke": False, "thresholds": {"spillLimit": "10Mi"}})
RayJob(
    "once", {"entrypoint": "true", "wait": True}, on=cluster, namespace="rayform-released", opts=after(gate)
)
