"""`rayform status` of the dev stack, beside `ray status` on the same cluster."""

import json
from functools import partial

from benchmarks.measure import in_turns, project, row, seconds
from tests.harness import BIN, DEV_CLUSTERS, QUICK, run

ENV = "import json, os; print(json.dumps(dict(os.environ)))"


def measure(runs):
    with project() as made:
        made.configure(DEV_CLUSTERS, verify=QUICK)
        made.up().ok()
        # `ray status` gets the variables of `rayform connect`, without the time that they take to find.
        env = json.loads(made.rayform("connect", made.stack, "--", BIN / "python", "-c", ENV).ok().stdout)
        ours = partial(seconds, lambda: made.rayform("status", made.stack).ok())
        theirs = partial(seconds, lambda: run([BIN / "ray", "status"], made.folder, env).ok())
        yield row("`rayform status`", *in_turns(runs, ours, theirs))
