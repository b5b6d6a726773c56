"""`status` of a cluster with 50,000 finished runs, beside the same cluster with 50."""

from benchmarks.measure import of_command, project, seconds, spread, time_and_memory
from rayform.targets.kubernetes.api import Api
from tests.harness import DEV_CLUSTERS
from tests.targets.kubernetes.stack import Stack
from tests.testbed import rig


def measure(runs):
    with rig.running() as testbed, project(*testbed.programs) as made:
        stack, results = Stack(made, testbed, "bench", clusters=DEV_CLUSTERS), []
        # The operator keeps every RayJob in its memory.
        stack.values["target"]["operator"]["values"] = {"resources": {"limits": {"memory": "4Gi"}}}
        stack.up(when="never").ok()
        stack.wait_for_pods()
        for numbers in (range(50), range(50, 50_000)):
            stack.add_finished_runs(numbers)
            results.insert(0, [of_command(made, "status", made.stack) for _ in range(runs)])
        yield time_and_memory("`status` with 50,000 finished runs", *results)
        api = Api(testbed.target["kubeconfig"], None, stack.namespace)
        lists = [seconds(lambda: sum(1 for _ in api.rows(api.path("rayjobs")))) for _ in range(runs)]
        yield f"  the list alone: {spread(lists)}"
