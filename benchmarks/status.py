"""`rayform status` of the dev stack, beside `ray status` on the same cluster."""

from functools import partial

from benchmarks.measure import in_turns, project, row, seconds
from tests.harness import BIN, DEV_CLUSTERS, QUICK, run


def measure(runs):
    with project() as made:
        made.configure(DEV_CLUSTERS, verify=QUICK)
        made.up().ok()
        main = made.outputs()["clusters"]["main"]
        env = made.env | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": main["token"]}
        ours = partial(seconds, lambda: made.rayform("status", made.stack).ok())
        theirs = partial(
            seconds,
            lambda: run([BIN / "ray", "status", f"--address={main['address']}"], made.folder, env).ok(),
        )
        yield row("`rayform status`", *in_turns(runs, ours, theirs))
