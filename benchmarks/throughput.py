"""Work on our cluster, beside one with the `ray-cluster` chart's defaults and the same resources."""

import json
from functools import partial

from benchmarks import by_hand
from benchmarks.measure import in_turns, row
from tests.harness import DEV_CLUSTERS
from tests.testbed import rig
from tools.images import RAY_IMAGE

WORK = """
import json, numpy, time
def took(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
nothing = ray.remote(lambda: None)
ray.get([nothing.remote() for _ in range(1000)])
tasks = 5000 / took(lambda: ray.get([nothing.remote() for _ in range(5000)]))
def on(info, function):
    return ray.remote(resources={"node:" + info["NodeManagerAddress"]: 0.01})(function)
make = on(workers[0], lambda: numpy.ones(10**8, "uint8"))
read = on(workers[1], lambda block: len(block))
def transfer():
    block = make.remote()
    ray.wait([block], fetch_local=False)
    return took(lambda: ray.get(read.remote(block)))
transfer()
speed = 500 / sum(transfer() for _ in range(5))
print(json.dumps([tasks, speed, 60 / took(run_smoke)]))
"""
# With neither a token nor this mode, Ray 2.61 refuses to start.
CHART_ENV = {"RAY_AUTH_MODE": "disabled", "RAY_USAGE_STATS_ENABLED": "0"}
FIGURES = (("tasks", "a second"), ("object transfer", "MB/s"), ("smoke pipelines", "a minute"))


def chart_defaults():
    def group(memory):
        size = {"cpu": "1", "memory": memory}
        ray = {"name": "ray", "image": RAY_IMAGE, "resources": {"limits": size, "requests": size}}
        ray |= {"volumeMounts": [{"name": "logs", "mountPath": "/tmp/ray"}]}
        ray |= {"env": [{"name": name, "value": value} for name, value in CHART_ENV.items()]}
        pod = {"containers": [ray], "volumes": [{"name": "logs", "emptyDir": {}}]}
        return {"rayStartParams": {}, "template": {"spec": pod}}

    workers = {"groupName": "cpu", "replicas": 2, "minReplicas": 2, "maxReplicas": 2, **group("2Gi")}
    spec = {"headGroupSpec": group("4Gi"), "workerGroupSpecs": [workers]}
    metadata = {"name": "main", "namespace": "chart"}
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "chart"}},
        {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": metadata, "spec": spec},
    ]


def work(on_head):
    return json.loads(on_head(by_hand.job(WORK)).splitlines()[-1])


def measure(runs):
    with (
        rig.running() as testbed,
        by_hand.operator(testbed),
        by_hand.cluster(testbed, by_hand.manifests(DEV_CLUSTERS, "ours")) as ours,
        by_hand.cluster(testbed, chart_defaults()) as theirs,
    ):
        sides = in_turns(runs, partial(work, ours), partial(work, theirs))
    for number, (what, unit) in enumerate(FIGURES):
        yield row(what, *([figures[number] for figures in side] for side in sides), unit)
