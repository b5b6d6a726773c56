"""From a fault's first sign to the end of `pulumi up`, beside a whole `pulumi up` without the fault."""

import contextlib
import re
import time
from functools import partial

from benchmarks import by_hand
from benchmarks.measure import in_turns, project, row, seconds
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


@contextlib.contextmanager
def configured(testbed, head):
    """A project for this head, once the last one's pods are gone."""
    with project(*testbed.programs) as made:
        made.configure(clusters(head), {**testbed.target, "operator": {"install": False}})
        eventually(lambda: not testbed.get("pods", "-n", "ray"))
        yield made


def by_rayform(testbed, head, sign, words):
    with configured(testbed, head) as made:
        update = made.start_up()
        eventually(lambda: re.search(sign, testbed.kubectl("get", "pods", "-n", "ray", "-o", "json")), 120)
        seen = time.time()
        return update.finish().failed(words).ended - seen


def healthy(testbed):
    with configured(testbed, {}) as made:
        return seconds(lambda: made.up().ok())


def measure(runs):
    with rig.running() as testbed, by_hand.operator(testbed):
        faulty = (partial(by_rayform, testbed, *fault) for fault in FAULTS.values())
        *ours, baseline = in_turns(runs, *faulty, partial(healthy, testbed))
        for what, times in zip(FAULTS, ours, strict=True):
            yield row(f"{what}, to its message", times, baseline)
