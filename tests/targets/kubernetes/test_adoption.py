"""A stack adopts a RayCluster that was applied by hand, following the manual."""

import base64

import pytest
import yaml

from tests.harness import QUICK, eventually
from tests.targets.kubernetes.stack import Stack
from tools.images import RAY_IMAGE

pytestmark = [pytest.mark.testbed, pytest.mark.slow]


def group(memory, **more):
    ray = {"name": "ray", "image": RAY_IMAGE, "resources": {"limits": {"cpu": "1", "memory": memory}}}
    ray["env"] = [{"name": "RAY_USAGE_STATS_ENABLED", "value": "0"}]
    pod = {"containers": [ray], "terminationGracePeriodSeconds": 4}
    return {"rayStartParams": {"object-store-memory": "100000000"}, "template": {"spec": pod}, **more}


def test_no_pod_restarts_until_adopt_is_removed(kuberay, new_project):
    stack = Stack(new_project("newest", kuberay.programs), kuberay, "rayform-adopt")
    body = {
        "rayVersion": "2.61.0",
        "authOptions": {"mode": "token"},
        "enableInTreeAutoscaling": True,
        "autoscalerOptions": {"idleTimeoutSeconds": 3600},
        "headGroupSpec": group("4Gi"),
        "workerGroupSpecs": [group("1Gi", groupName="a", replicas=1, minReplicas=0, maxReplicas=2)],
    }
    metadata = {"name": "theirs", "namespace": stack.namespace}
    kuberay.kubectl("create", "namespace", stack.namespace)
    kuberay.apply({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": metadata, "spec": body})
    pods = eventually(lambda: len(found := stack.pods()) == 2 and found)
    stack.kubectl("wait", "--for=condition=Ready", "pods", "--all", "--timeout=170s")
    (secret,) = stack.get("secrets")

    (stack.project.folder / "live.yaml").write_text(
        stack.kubectl("get", "rayclusters,services", "-o", "yaml")
    )
    config = yaml.safe_load(stack.project.rayform("import", "--adopt", "live.yaml").ok().stdout)["config"]
    stack.values = {key.removeprefix("rayform:"): value for key, value in config.items()}
    stack.values["target"]["kubeconfig"] = kuberay.target["kubeconfig"]
    cluster = stack.values["clusters"]["theirs"]

    cluster["workers"]["a"]["memory"] = "2Gi"
    stack.configure(**QUICK)
    assert "Group a restarts 1 node(s)." in stack.project.pulumi("preview").ok().output
    cluster["workers"]["a"]["memory"] = "1Gi"

    assert "restarts" not in stack.up(**QUICK).ok().output
    assert stack.pods() == pods
    (live,) = stack.get("rayclusters")
    assert [ray["name"] for ray in live["spec"]["headGroupSpec"]["template"]["spec"]["containers"]] == [
        "ray-head"
    ]
    assert stack.checks()["nodes"]["seen"] == "a: 1, head: 1"
    token = base64.b64decode(secret["data"]["auth_token"]).decode()
    assert stack.project.outputs()["clusters"]["theirs"]["token"] == token
    assert token not in stack.project.stored_text()
    stack.project.up("--refresh", "--expect-no-changes").ok()

    del cluster["adopt"]
    assert "The head restarts" in stack.up(**QUICK).ok().output
    assert not stack.pods() & pods

    stack.project.destroy().ok()
    eventually(lambda: stack.leftovers() == set())
