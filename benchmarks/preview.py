"""`pulumi preview` from an empty state, beside a flat program of the same resources."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks import flat
from benchmarks.measure import in_turns, project, row, seconds
from tests.harness import DEV_CLUSTERS
from tests.targets.aws import stand_in
from tests.targets.aws.recording import shipped
from tests.testbed import rig

# The least that a preview must add for a mistake to fail in it.
CHECK = """
from rayform import checking
from rayform.stackfile.engine import from_engine
checking.valid_plan(from_engine())
"""


def steps_of(made):
    return made.pulumi("preview", "--json").ok().json()["steps"]


def measure(runs):
    with rig.running() as testbed, tempfile.TemporaryDirectory() as plugins:
        programs = (stand_in.install(Path(plugins), "aws"), *testbed.programs)
        stacks = {
            "local": {"clusters": DEV_CLUSTERS},
            "kubernetes": {"clusters": DEV_CLUSTERS, "target": testbed.target},
            "aws": shipped("prod"),
            "slurm": {"clusters": DEV_CLUSTERS, "target": {"kind": "slurm"}},
        }
        for kind, values in stacks.items():
            with project(*programs) as ours, project(*programs) as theirs, project(*programs) as checked:
                ours.configure(**values)
                checked.configure(**values)
                steps = steps_of(ours)
                (theirs.folder / "infra/__main__.py").write_text(flat.program(steps))
                (checked.folder / "infra/__main__.py").write_text(CHECK + flat.program(steps))
                count = len(flat.resources_of(steps))
                assert len(flat.resources_of(steps_of(theirs))) == count
                sides = (partial(seconds, partial(steps_of, made)) for made in (ours, theirs, checked))
                whole, baseline, floor = in_turns(3 * runs, *sides)
                yield row(f"`pulumi preview` on `{kind}`, {count} resources", whole, baseline)
                yield row("the flat program after rayform's check", floor, baseline)
