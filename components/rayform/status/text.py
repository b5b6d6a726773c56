"""A stack's status as lines for a terminal."""

import time
from collections.abc import Iterator

from rayform.findings import printable
from rayform.status.model import ClusterStatus, GroupStatus, JobStatus, Status, TeamStatus


def _group(group: GroupStatus) -> str:
    wanted = str(group.min) if group.min == group.max else f"{group.min} to {group.max}"
    return f"{group.name} {'?' if group.alive is None else group.alive} of {wanted}"


def _cluster(cluster: ClusterStatus) -> Iterator[tuple[str, str]]:
    yield "nodes", "suspended" if cluster.suspended else ", ".join(map(_group, cluster.groups))
    yield (
        "in use",
        ", ".join(f"{use.used:g} of {use.total:g} {name}" for name, use in cluster.resources.items()),
    )
    yield from (("pending", text) for text in cluster.pending)
    if cluster.version:
        yield (
            "version",
            cluster.version + ("" if cluster.is_current else ", which is not that of the stack's files"),
        )
    for each in cluster.applications:
        yield (
            "serves",
            f"{each.name} is {each.status.lower()}, with {each.replicas} replica(s). {each.message}".strip(),
        )
    yield "gate", cluster.gate


def _job(job: JobStatus) -> Iterator[tuple[str, str]]:
    yield "schedule", job.schedule or ""
    for run in reversed(job.runs):
        started = time.strftime(", started %F %H:%M %Z", time.localtime(run.started)) if run.started else ""
        took = f", took {run.ended - run.started:.0f} s" if run.started and run.ended else ""
        yield run.status, f"{run.id}{started}{took}. {run.message}".strip()
    if not (job.runs or job.troubles):
        yield "runs", "none"


def _team(team: TeamStatus) -> Iterator[tuple[str, str]]:
    for pool, use in team.pools.items():
        borrowed = f", so {use.used - use.quota:g} borrowed" if use.used > use.quota else ""
        price = f", for ${use.hourly:,.2f} an hour" if use.hourly else ""
        yield "quota", f"{pool} {use.used:g} of {use.quota} node(s){borrowed}{price}"
    yield from (("waiting", text) for text in team.waiting)


def text(status: Status) -> str:
    parts = [(f"{'service' if c.is_service else 'cluster'} {c.name}", _cluster(c)) for c in status.clusters]
    parts += [(f"job {job.name}", _job(job)) for job in status.jobs]
    parts += [(f"team {team.name}", _team(team)) for team in status.teams]
    blocks = [
        "\n".join([title, *(f"  {key:<10}{value}" for key, value in rows if value)]) for title, rows in parts
    ]
    if (cost := status.cost) and cost.hourly:
        blocks.append(
            f"It costs ${cost.hourly:,.2f} an hour, of which {cost.idle / cost.hourly:.0%} stands idle."
        )
    blocks.append("\n".join(f"TROUBLE {trouble}" for trouble in status.troubles) or "Nothing is in trouble.")
    return printable("\n\n".join(blocks))
