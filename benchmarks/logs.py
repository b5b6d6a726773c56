"""`logs --tail` of a job that has printed 100 MB, beside one that has printed 1 kB."""

from functools import partial

from benchmarks.measure import in_turns, of_command, project, time_and_memory
from tests.harness import DEV_CLUSTERS, UNGATED
from tests.testbed import rig

JOBS = {
    name: {"entrypoint": f"yes $(seq -s ' ' 36) | head -c {size}", "wait": True}
    for name, size in (("long", 10**8), ("short", 10**3))
}


def compared(runs, where, target=None, programs=()):
    with project(*programs) as made:
        made.configure(DEV_CLUSTERS, target, jobs=JOBS, verify=UNGATED)
        made.up().ok()
        sides = (partial(of_command, made, "logs", made.stack, job, "--tail", "3") for job in JOBS)
        yield time_and_memory(f"`logs --tail` of 100 MB on {where}", *in_turns(runs, *sides))


def measure(runs):
    yield from compared(runs, "`local`")
    with rig.running() as testbed:
        yield from compared(runs, "the testbed", testbed.target, testbed.programs)
