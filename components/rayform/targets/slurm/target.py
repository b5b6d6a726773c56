"""The functions of the `Target` protocol for `kind: slurm`."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from rayform import plan as planning
from rayform import spec
from rayform.plan import ClusterPlan, JobPlan, Plan
from rayform.plan.pools.sizing import Demand, Fit
from rayform.plan.rules.unsupported import PEERING, POD_KEYS, PRIORITY, TEAMS, TLS, Unsupported
from rayform.plan.slurm import batch
from rayform.plan.slurm.rules import findings
from rayform.targets.common.condition import Condition
from rayform.targets.local.target import cost, expectation, machine_prices

if TYPE_CHECKING:
    from rayform.plan.changes.model import Footprint, Observation
    from rayform.targets.common.deployed import Declared, Setup
    from rayform.targets.common.guard import Guard
    from rayform.targets.common.runs import Runs, Write
    from rayform.targets.common.stored import Stored
    from rayform.targets.slurm.allocation import Allocation
    from rayform.verify.access import Access, Progress
    from rayform.verify.report import NodeResult

# These functions of the protocol are defined elsewhere.
__all__ = ["cost", "expectation", "findings", "machine_prices"]


def resolve(stack: spec.Stack, root: Path) -> Plan:
    return planning.resolve(stack, cast(spec.SlurmTarget, stack.target).pools)


def unsupported(plan: Plan) -> list[Unsupported]:
    no_store = Unsupported("cluster.faultTolerance", "The allocation ends with its head.", "Remove it.")
    fix = "Remove it, and have scrontab or your CI run `rayform submit`."
    return [
        POD_KEYS,
        PEERING,
        TEAMS,
        PRIORITY,
        TLS,
        no_store,
        Unsupported("job.schedule", "Nothing here keeps a schedule.", fix),
    ]


def render(plan: Plan) -> dict[str, str]:
    return {own.name: batch.batch_script(own, f"rayform-{own.name}") for own in plan.all_clusters}


def footprint(plan: Plan, root: Path) -> Footprint:
    from rayform.plan import processes

    def revisions(cluster: ClusterPlan) -> dict[str, str]:
        return dict.fromkeys((group.name for group in cluster.members), batch.revision(cluster))

    return processes.footprint(plan, revisions, queues=True)


def left_behind(stored: Stored) -> Observation:
    from rayform.targets.slurm.observe import observe

    return observe(stored, None)


def fit(need: Demand) -> Fit:
    reason = "Add your `account`, `partition` and `timeLimit`, and `setup` lines that put Ray on the PATH."
    return Fit({"kind": "slurm"}, need.workers, [reason])


def completed(plan: Plan) -> Plan:
    return plan


def transformations(plan: Plan) -> list[Any]:
    return []


def declare(name: str, plan: Plan, root: Path, guard: Guard, setup: Setup) -> Declared:
    from rayform.targets.slurm.component import declare_stack

    return declare_stack(name, plan, guard)


def access(stored: Mapping[str, Any]) -> Access:
    from rayform.targets.slurm.access import SlurmAccess

    return SlurmAccess.model_validate(stored)


def _allocation(stored: Mapping[str, Any]) -> Allocation:
    from rayform.targets.slurm.allocation import Allocation

    return Allocation.model_validate(stored["allocation"])


def runs(stored: Mapping[str, Any], job: JobPlan) -> Runs:
    from rayform.targets.slurm.runs import SlurmRuns

    return SlurmRuns(_allocation(stored), job.name, job.owns)


def submitted(stored: Mapping[str, Any], cluster: ClusterPlan) -> Runs:
    from rayform.targets.slurm.runs import SlurmRuns

    return SlurmRuns(_allocation(stored))


def condition(stored: Mapping[str, Any]) -> Condition:
    from rayform.runner.idle import SUSPENDED
    from rayform.targets.slurm.runs import SlurmRuns

    if found := _allocation(stored).look():
        return Condition([f"job {found.id} is queued: {found.reason}"] if found.state != "RUNNING" else [])
    mark = SlurmRuns(_allocation(stored)).read(SUSPENDED)
    return Condition(suspended_at=float(mark) if mark else None)


def shell(stored: Mapping[str, Any], names: Collection[str], command: Sequence[str]) -> int | None:
    from rayform.targets.slurm.shell import open_shell

    return open_shell(_allocation(stored), names, command)


def write_node_log(
    cluster: ClusterPlan, stored: Mapping[str, Any], node: str, files: str | None, write: Write
) -> bool:
    """The log of the batch job, which all nodes share."""
    from rayform.targets.slurm.access import SlurmAccess

    own = SlurmAccess.model_validate(stored)
    if not own.job or node not in (group.name for group in cluster.members):
        return False
    own.allocation.hide_secrets()
    write(own.allocation.login.run(f"cat {shlex.quote(own.allocation.log(own.job))}"))
    return True


def quarantine(
    plan: Plan, stored: Mapping[str, Any], nodes: Sequence[NodeResult], progress: Progress
) -> None:
    from rayform.targets.slurm.access import SlurmAccess
    from rayform.targets.slurm.allocation import EXCLUDED, submit_again

    allocation, hosts = SlurmAccess.model_validate(stored).allocation, sorted({node.host for node in nodes})
    allocation.exclude(hosts)
    progress(f"Added {', '.join(hosts)} to {allocation.folder}/{EXCLUDED}. The whole cluster queues anew.")
    submit_again(allocation, cast(spec.SlurmTarget, plan.target).queue_timeout, plan.verify.timeout)
