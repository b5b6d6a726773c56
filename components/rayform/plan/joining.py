"""A cluster whose workers join the head of another stack."""

from collections.abc import Iterator
from dataclasses import replace
from ipaddress import ip_address

from rayform import spec
from rayform.findings import Finding
from rayform.plan.kubernetes.pods import fingerprint
from rayform.plan.model import ClusterPlan, GroupPlan, Plan, RemoteHead

SITE_LABEL = "rayform.io/site"


def with_remote_head(cluster: ClusterPlan, host: RemoteHead) -> ClusterPlan:
    # This variable makes the nodes restart when the other stack has a new token.
    mark = {"RAYFORM_HOST": fingerprint(host.site, [host.token])} if host.token else {}

    def joined(group: GroupPlan) -> GroupPlan:
        return replace(
            group,
            spec=group.spec.model_copy(update={"labels": group.spec.labels | {SITE_LABEL: host.site}}),
            start_params=group.start_params | {"address": host.address},
            env=group.env | mark,
        )

    head = replace(cluster.head, env=cluster.head.env | mark)
    return replace(cluster, head=head, workers=tuple(map(joined, cluster.workers)), host=host)


def findings(plan: Plan) -> Iterator[Finding]:
    for cluster in plan.all_clusters:
        if cluster.spec.join:
            yield from _joined(cluster)
    for job in plan.jobs:
        if job.cluster.spec.join and not job.owns:
            message = f"Cluster {job.cluster.name} has no head of its own."
            yield Finding("not-with-join", job.path, message, "Move the job to the stack that has the head.")


def _is_public(host: str) -> bool:
    try:
        return ip_address(host).is_global
    except ValueError:
        return False


def _joined(cluster: ClusterPlan) -> Iterator[Finding]:
    path, given = (*cluster.path, "join"), cluster.spec
    if cluster.owner != "cluster":
        yield Finding("not-with-join", path, f"A {cluster.owner} needs a head of its own.", "Remove it.")
        return
    of_a_head = {
        "tls": given.tls,
        "faultTolerance": given.fault_tolerance,
        "expose": given.expose,
        "adopt": given.adopt,
        "tokenVersion": given.token_version != 1,
    }
    for key in filter(of_a_head.get, of_a_head):
        message = "This key needs a head, and these workers join another stack's."
        yield Finding("not-with-join", (*cluster.path, key), message, "Remove it.")
    for group in cluster.workers:
        if group.replicas.min != group.replicas.max:
            message = "The other stack's autoscaler cannot start nodes here."
            yield Finding("not-with-join", (*group.path, "replicas"), message, "Give a fixed number.")
    if not any(group.replicas.max for group in cluster.workers):
        yield Finding("not-with-join", path, "There is no worker to join with.", "Add `workers`.")
    there = (given.join.address or "").partition(":")[0] if given.join else ""
    here = cluster.target.address if isinstance(cluster.target, spec.LocalTarget) else ""
    if public := next(filter(_is_public, (there, here)), None):
        message = (
            f"{public} is a public address, and the token and all of Ray's objects travel in clear text."
        )
        fix = (
            "Use the addresses of a private link. If this link is one, say so in `accept.public-without-tls`."
        )
        yield Finding("public-without-tls", path, message, fix)
    yield Finding(
        "cross-site",
        path,
        "Ray moves objects and schedules tasks as if all nodes were near. Between AWS regions a round trip "
        "takes 50 to 200 ms and a GB costs about $0.02; to your own site, $0.09.",
        "Keep it to tasks that share little data and accept this rule, or use `rayform submit`.",
        "warning",
    )
