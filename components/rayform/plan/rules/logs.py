"""Whether every cluster can reach the place for its logs."""

from collections.abc import Iterator

from rayform.findings import Finding
from rayform.plan.model import Plan


def findings(plan: Plan) -> Iterator[Finding]:
    for cluster in plan.all_clusters:
        path = cluster.logs and cluster.logs.mount
        if path and (path not in cluster.spec.mounts or cluster.spec.mounts[path].read_only):
            message = f"`logs.mount` is {path}, and this cluster has no such mount that it may write to."
            fix = "Add the mount to this cluster, or keep the logs in a `bucket`."
            yield Finding("no-log-mount", (*cluster.path, "mounts"), message, fix)
