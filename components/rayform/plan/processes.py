"""What a plan will leave running on `local` and `slurm`, where a node is a process and there is no data."""

from collections.abc import Callable, Mapping

from rayform.plan import serve
from rayform.plan.changes.model import Footprint, Nodes, WantedCluster
from rayform.plan.model import ClusterPlan, Plan


def footprint(
    plan: Plan, revisions: Callable[[ClusterPlan], Mapping[str, str]], queues: bool = False
) -> Footprint:
    """`revisions` gives a hash for each group, which changes when the group's nodes must restart.

    With `queues`, each cluster is one allocation of a batch scheduler.
    """
    versions = {service.name: serve.revision(service) for service in plan.services}

    def wanted(cluster: ClusterPlan) -> WantedCluster:
        hashes = revisions(cluster)
        groups = {g.name: Nodes(hashes[g.name], g.replicas.min, g.replicas.min) for g in cluster.members}
        return WantedCluster(cluster, groups, cluster.spec.suspend, versions.get(cluster.name), queues)

    # A schedule's process restarts when it is to start other nodes, and so does an allocation that an
    # interrupted update has left running. Either ends its run.
    of_jobs = (job.cluster for job in plan.jobs if job.owns and (job.spec.schedule or queues))
    return Footprint(tuple(map(wanted, (*plan.standing, *of_jobs))), plan.jobs)
