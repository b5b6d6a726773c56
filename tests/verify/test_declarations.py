"""The declarations of the payload's checks, and the types that it repeats from the models."""

import importlib
import os
import pkgutil
from dataclasses import asdict
from typing import get_type_hints

from rayform import spec
from rayform.dashboard.endpoint import Endpoint, Route
from rayform.plan.expectation import Expectation, GroupExpectation
from rayform.plan.gate import GateConfig
from rayform.support.bundle import payload_command
from rayform.verify import payload
from rayform.verify.payload import plan
from rayform.verify.payload.checks import CHECKS
from tests.harness import BIN, ROOT, run


def types_of(model, without=()):
    return {name: field.annotation for name, field in model.model_fields.items() if name not in without}


def test_the_payloads_types_match_the_models():
    """A new field goes into verify/payload/plan.py too, or is listed here if no check there reads it."""
    read_outside = ("auth", "suspended", "exposed", "guarded", "profiles")
    added = {
        "groups": dict[str, plan.Group],
        "thresholds": plan.Thresholds,
        "smoke": types_of(GateConfig)["smoke"],
        "check_timeout": float,
        "all_reduce_timeout": float,
        "tolerate": types_of(GateConfig)["tolerate"],
        "routes": list[plan.Route],
        "serve_url": get_type_hints(Endpoint)["serve_url"],
    }

    assert get_type_hints(plan.Plan) == types_of(Expectation, read_outside) | added
    assert get_type_hints(plan.Group) == types_of(GroupExpectation, ("zones", "zone_label"))
    assert get_type_hints(plan.Route) == get_type_hints(Route)
    assert get_type_hints(plan.Thresholds).keys() == spec.Thresholds.model_fields.keys()


def test_the_payload_reads_what_the_gate_sends():
    groups = {"gpu": GroupExpectation(min=1, max=2, resources={"GPU": 8})}
    config = GateConfig(expectation=Expectation(groups=groups), timeout=60, thresholds={"memory": 0.5})

    read = plan.read_plan(config.payload_plan([asdict(Route("serve", "10.0.0.1", 8000))]))

    assert (read.groups["gpu"].max, read.routes[0].port, read.check_timeout) == (2, 8000, 10)
    assert (read.thresholds.memory, read.thresholds.object_store) == (0.5, 0.8)


def test_each_check_has_its_own_name_and_position_and_needs_only_earlier_checks():
    for module in pkgutil.iter_modules(payload.__path__):
        importlib.import_module(f"{payload.__name__}.{module.name}")
    positions = {check.name: check.position for check in CHECKS}

    assert len(set(positions.values())) == len(CHECKS) > 20
    assert positions.keys() <= set(spec.verify.CHECKS), "`require` and `tolerate` could not name it"
    assert all(positions[needed] < check.position for check in CHECKS for needed in check.needs)


PICKLE_ALL = """
from ray import cloudpickle
for module in modules.values():
    for name, value in vars(module).items():
        if callable(value) and getattr(value, "__module__", "") == module.__name__:
            print(name)
            cloudpickle.loads(cloudpickle.dumps(value))
"""


def test_ray_can_send_every_part_of_the_payload_to_a_node():
    """Ray pickles them by value, with every global that they use. Tests that import them would not notice."""
    command = payload_command({}).replace('modules["rayform_gate." + sys.argv[2]].main(request)', PICKLE_ALL)

    pickled = run(["bash", "-c", command], ROOT, {"PATH": f"{BIN}:{os.environ['PATH']}"}).ok().stdout.split()

    assert {"Rank", "GpuBenchmark", "describe"} <= set(pickled)
