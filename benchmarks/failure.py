"""From a fault's first sign to the end of `pulumi up`, beside `kubectl wait` on a cluster with that fault."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import by_hand
from benchmarks.measure import project, row, seconds
from tests.harness import UNSEEN, eventually
from tests.testbed import rig
from tests.testbed.node import EMPTY_REGISTRY

# Each with its head, its first sign in the pod, and the words of the message.
FAULTS = {
    "an image that does not exist": (
        {"image": f"{EMPTY_REGISTRY}/absent:1"},
        "ErrImagePull",
        "cannot be pulled",
    ),
    "a crash loop": ({"rayStartParams": {"no-such": "1"}, "accept": UNSEEN}, '"terminated"', "keeps exiting"),
    "a pod that no node holds": ({"cpu": 500}, "Unschedulable", "no node can hold it"),
}


def clusters(head):
    return {"main": {"head": {"runTasks": True, **head}, "gracefulStop": "1s"}}


def by_rayform(testbed, head, sign, words):
    with project(*testbed.programs) as made:
        made.configure(clusters(head), {**testbed.target, "operator": {"install": False}})
        eventually(lambda: not testbed.get("pods", "-n", "ray"))
        update = made.start_up()
        eventually(lambda: re.search(sign, testbed.kubectl("get", "pods", "-n", "ray", "-o", "json")), 120)
        seen = time.time()
        return update.finish().failed(words).ended - seen


def by_kubectl(testbed, namespace):
    wait = ("wait", "-n", namespace, "--for=condition=RayClusterProvisioned", "raycluster/main")
    return seconds(lambda: testbed.kubectl(*wait, "--timeout=10m", check=False, timeout=None))


def measure(runs):
    with rig.running() as testbed, by_hand.operator(testbed), ThreadPoolExecutor(len(FAULTS) * runs) as pool:
        waits = {}
        for number, (what, (head, *_)) in enumerate(FAULTS.items()):
            testbed.apply(*by_hand.manifests(clusters(head), f"by-hand-{number}"))
            # They only wait, so they run all at once.
            waits[what] = [pool.submit(by_kubectl, testbed, f"by-hand-{number}") for _ in range(runs)]
        ours = {what: [by_rayform(testbed, *fault) for _ in range(runs)] for what, fault in FAULTS.items()}
        for what in FAULTS:
            yield row(f"{what}, to its message", ours[what], [wait.result() for wait in waits[what]])
