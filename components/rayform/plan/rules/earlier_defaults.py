"""The warnings for what keeps an earlier default, because today's would restart or replace it."""

from rayform.findings import Finding, Path
from rayform.plan.model import ClusterPlan
from rayform.spec.values import show_bytes


def earlier_default(path: Path, message: str, fix: str) -> Finding:
    return Finding("earlier-default", path, message, fix, "warning")


def kept_head(cluster: ClusterPlan) -> Finding:
    """Builds the warning for a head that stays small. `cluster` must still have its `smaller_head`."""
    wanted, kept = cluster.head, cluster.smaller_head or cluster.head
    message = (
        f"The head keeps the {kept.cpu:g} CPU and {show_bytes(kept.memory)} that it runs with, "
        "which is little for job drivers that import PyTorch."
    )
    size = f"{{cpu: {wanted.cpu:g}, memory: {show_bytes(wanted.memory)}}}"
    return earlier_default(wanted.path, message, f"Set `head: {size}`, which restarts the cluster.")
