"""`pulumi up` of an unchanged stack, beside the same without the gate, and so without its look."""

from functools import partial

from benchmarks.measure import in_turns, project, row, seconds
from tests.harness import DEV_CLUSTERS, UNGATED, eventually
from tests.testbed import rig


def unchanged(made):
    return seconds(lambda: made.pulumi("up", "--yes", "--expect-no-changes").ok())


def compare(runs, name, targets, programs=()):
    with project(*programs) as ours, project(*programs) as theirs:
        ours.configure(DEV_CLUSTERS, targets[0])
        theirs.configure(DEV_CLUSTERS, targets[1], verify=UNGATED)
        for made in (ours, theirs):
            made.up().ok()
        # An update without the gate ends before the pods are ready.
        eventually(lambda: not theirs.pulumi("preview", "--expect-no-changes").status, 300, every=5)
        sides = in_turns(runs, partial(unchanged, ours), partial(unchanged, theirs))
    return row(f"an unchanged `pulumi up` on {name}", *sides)


def measure(runs):
    yield compare(runs, "`local`", (None, None))
    with rig.running() as testbed:
        targets = [testbed.target | {"namespace": name} for name in ("looked-at", "ungated")]
        yield compare(runs, "the testbed", targets, testbed.programs)
