"""A job as the runner takes it."""

import shlex

from rayform.plan.expectation import Expectation, expect
from rayform.plan.gate import GateConfig
from rayform.plan.model import JobPlan
from rayform.plan.serve import archive_name
from rayform.runner.record import Order
from rayform.support.nested import Json, compact
from rayform.support.text import digest


def _checks(job: JobPlan) -> Json:
    """The payload's plan, with only what the checks of GPUs and fabrics read."""
    groups = {
        name: group.model_copy(update={"env": {}, "secret_env": [], "start_params": {}, "labels": {}})
        for name, group in expect(job.cluster).groups.items()
    }
    plan = GateConfig.of(job.cluster.name, Expectation(groups=groups), job.verify).payload_plan()
    # A run must hear of every node that has died, so no node is left out of a sample.
    return plan | {"thresholds": plan["thresholds"] | {"sample": 10**6}}


def request(job: JobPlan, code: str | None = None) -> Json:
    """The job as Ray's Jobs API takes it. `code` is a URL of its archive. Without one the runner has that."""
    source = (code or archive_name(job.archive)) if job.archive else job.spec.working_dir
    environment = job.spec.runtime_env | compact(working_dir=source)
    return compact(entrypoint=f"bash -c {shlex.quote(job.spec.entrypoint)}", runtime_env=environment or None)


def order(job: JobPlan) -> Order:
    return Order(
        request(job),
        job.name,
        revision(job),
        **job.spec.model_dump(include={"retries", "deadline", "checkpoints", "hang_timeout"}, by_alias=False),
        owns=job.owns,
        groups={group.name: group.replicas.min for group in job.cluster.members},
        checks=_checks(job),
        is_gated=job.verify.when != "never",
    )


def revision(job: JobPlan) -> str:
    """Hashes only what the user wrote, because a new revision runs the job again."""
    left_out: Json = dict.fromkeys(("wait", "priority", "when_busy"), True)
    left_out["cluster"] = {"when_busy"} if job.owns else True
    own = job.spec.model_dump(exclude_defaults=True, exclude=left_out)
    return digest([own, job.cluster.name, digest(job.archive)])
