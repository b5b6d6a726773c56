"""`pulumi up` of the dev clusters on Kubernetes, beside Helm, kubectl and the smoke job."""

import time
from functools import partial

from benchmarks import by_hand
from benchmarks.local import by_rayform, report
from benchmarks.measure import in_turns, project, row
from tests.harness import DEV_CLUSTERS, UNGATED, eventually
from tests.testbed import rig


def by_commands(testbed):
    objects = by_hand.manifests(DEV_CLUSTERS, "by-hand")
    eventually(
        lambda: (
            not testbed.get("pods", "--all-namespaces", "--field-selector=metadata.namespace!=kube-system")
        )
    )
    start = time.perf_counter()
    with by_hand.operator(testbed), by_hand.cluster(testbed, objects) as on_head:
        on_head(by_hand.submit(by_hand.job()))
        return time.perf_counter() - start


def without_checks(testbed):
    """The least that a verified deploy could take: one without a gate, and then the baseline's smoke job."""
    with project(*testbed.programs) as made:
        made.configure(DEV_CLUSTERS, testbed.target | {"namespace": "unchecked"}, verify=UNGATED)
        start = time.perf_counter()
        made.up().ok()
        by_hand.head_when_ready(testbed, "unchecked")(by_hand.submit(by_hand.job()))
        return time.perf_counter() - start


def measure(runs):
    with rig.running() as testbed:
        ours, baseline, floor = in_turns(
            runs,
            partial(by_rayform, testbed.target, testbed.programs),
            partial(by_commands, testbed),
            partial(without_checks, testbed),
        )
        yield from report("`pulumi up` on the testbed", ours, baseline)
        yield row("the same with the smoke job in place of the gate", floor, baseline)
