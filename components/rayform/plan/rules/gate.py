"""Rules about the settings in `rayform:verify`."""

from collections.abc import Iterator

from rayform.findings import Finding, suggest
from rayform.plan.model import Plan
from rayform.spec.verify import CHECKS


def gate_findings(plan: Plan) -> Iterator[Finding]:
    for rule in (_all_reduce, _pipelines, _named_checks, _schedule):
        yield from rule(plan)


def _all_reduce(plan: Plan) -> Iterator[Finding]:
    checked = [group for cluster in plan.standing for group in cluster.workers if group.runs_all_reduce]
    if plan.verify.thresholds.min_bus_bandwidth and not checked:
        path = ("verify", "thresholds", "minBusBandwidth")
        message = "No group runs an all-reduce, so the gate never checks this floor."
        yield Finding("no-all-reduce", path, message, "Set `allReduce: true` on a group.", "warning")
    for group in checked:
        if any(name.startswith("nvidia.com/mig-") for name in group.patch.limits):
            message = "NCCL does not run between MIG slices, so the gate's all-reduce will fail."
            yield Finding("no-all-reduce", group.path, message, "Set `allReduce: false`.", "warning")


def _pipelines(plan: Plan) -> Iterator[Finding]:
    clusters = {cluster.name: cluster for cluster in plan.standing}
    for name, pipeline in plan.verify.pipelines.items():
        path = ("verify", "pipelines", name)
        if pipeline.cluster and pipeline.cluster not in clusters:
            message = f"There is no cluster {pipeline.cluster}."
            yield Finding("unknown-cluster", (*path, "cluster"), message, suggest(pipeline.cluster, clusters))
        for cluster in plan.clusters:
            if pipeline.working_dir and pipeline.cluster in (None, cluster.name) and not cluster.dashboard:
                message = f"Ray uploads folders through the dashboard, which cluster {cluster.name} has off."
                fix = "Put the code in the image or on a mount, or switch the dashboard on."
                yield Finding("upload-needs-dashboard", (*path, "workingDir"), message, fix)


def _named_checks(plan: Plan) -> Iterator[Finding]:
    checks = [*CHECKS, *(f"pipeline:{name}" for name in plan.verify.pipelines)]
    clusters = [cluster.name for cluster in plan.standing]
    for key, entries in (("require", plan.verify.require), ("tolerate", plan.verify.tolerate)):
        for index, (cluster, _, name) in enumerate(entry.rpartition("/") for entry in entries):
            path = ("verify", key, index)
            if cluster and cluster not in clusters:
                yield Finding(
                    "unknown-cluster", path, f"There is no cluster {cluster}.", suggest(cluster, clusters)
                )
            elif name not in checks:
                yield Finding("unknown-check", path, f"The gate has no check {name}.", suggest(name, checks))


def _schedule(plan: Plan) -> Iterator[Finding]:
    if not plan.verify.every:
        return
    path = ("verify", "every")
    if plan.verify.when == "never":
        message = "The gate starts the scheduled checks, and `when` is never."
        yield Finding("not-watched", path, message, "Remove one of the two.")
    for cluster in plan.standing:
        if not cluster.dashboard:
            message = f"The scheduled checks need the dashboard, which cluster {cluster.name} has off."
            yield Finding("not-watched", path, message, "Switch the dashboard on, or remove `every`.")
