"""Joins a list of changes with the work that runs, and says which of them `whenBusy` holds back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rayform.findings import RayformError
from rayform.plan.changes.model import Change, Footprint, Observation, SeenCluster, Work
from rayform.support.nested import dig

_SHOWN = 5
Ask = Callable[[SeenCluster], list[Work]]


@dataclass(frozen=True)
class Hold:
    """The changes that would end the work of one cluster or job."""

    subject: str
    policy: str
    changes: tuple[Change, ...]
    work: tuple[str, ...]
    doubt: str | None = None
    """Why it is unknown what runs there."""

    def __str__(self) -> str:
        if not self.work:
            return f"{self.subject} may be running jobs"
        more = f" and {len(self.work) - _SHOWN} more" if len(self.work) > _SHOWN else ""
        return f"{self.subject} runs {', '.join(self.work[:_SHOWN])}{more}"


def holds(
    changes: Sequence[Change], wanted: Footprint, seen: Observation, ask: Ask, override: str | None
) -> Iterator[Hold]:
    """`ask` gives a cluster's work, and `override` takes the place of every `whenBusy`."""

    def policy(owner: str, name: str) -> str:
        stated = [job.spec.when_busy for job in wanted.jobs if (owner, name) == ("job", job.name)]
        stated += [
            c.plan.spec.when_busy for c in wanted.clusters if (owner, name) == ("cluster", c.plan.name)
        ]
        # What the update removes goes by the setting that it was deployed with.
        return override or next(iter(stated), dig(seen.values, f"{owner}s", name, "whenBusy") or "refuse")

    # The update stops these jobs in any case, so a cluster would wait for them in vain.
    given_up = {
        c.only for c in changes if c.only and (not c.interrupts or policy("job", c.name) == "restart")
    }
    by_owner: dict[tuple[str, str], dict[Change, list[SeenCluster]]] = {}
    for change in changes:
        for cluster in change.interrupts:
            if cluster.owner == "job" and cluster.name in given_up and not change.only:
                continue  # It is not even asked, since it may be too broken to answer.
            owner = ("job", change.name) if change.only else (cluster.owner, cluster.name)
            by_owner.setdefault(owner, {}).setdefault(change, []).append(cluster)

    def is_ended(work: Work, change: Change, cluster: SeenCluster) -> bool:
        job = cluster.name if cluster.owner == "job" else work.job
        return job == change.only if change.only else job not in given_up

    waiting = {job.name: job.waiting for job in seen.jobs}
    for (kind, name), clusters_of in by_owner.items():
        ended: dict[str, None] = {}
        causes: list[Change] = []
        doubt = None
        for change, clusters in clusters_of.items():
            if between := waiting.get(change.only or ""):
                ended, causes = ended | dict.fromkeys(between), [*causes, change]
            for cluster in clusters:
                try:
                    found = [work.id for work in ask(cluster) if is_ended(work, change, cluster)]
                except RayformError as error:
                    doubt, causes = str(error), [*causes, change]
                    continue
                ended |= dict.fromkeys(found)
                causes += [change] if found else []
        if causes:
            subject = f"{kind.capitalize()} {name}"
            yield Hold(subject, policy(kind, name), tuple(dict.fromkeys(causes)), tuple(sorted(ended)), doubt)
