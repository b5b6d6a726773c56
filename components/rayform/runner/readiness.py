"""Decides when an attempt may start: there is room for it, and its cluster is whole and sound."""

from __future__ import annotations

import json
import time
from collections import Counter

from .attempt import say
from .blame import Fault, faults_of, told
from .errands import Errands
from .host import Broken, Host
from .ray_api import Json, Ray, group_of, has_ended
from .record import CLAIM_KEY, Order, Record

# A worker goes on with its tasks for up to a minute after its head has died.
_ORPHAN_SECONDS = 75
# Ray ends a job's actors soon after its driver.
_LEFTOVER_SECONDS = 60
# A node that is starting or draining fails a task for a while, and nothing is wrong with it.
_SETTLING_SECONDS = 180
_RECHECK_SECONDS = 60
_MOST_KEPT_OUT = 3


def has_room(ray: Ray, host: Host, order: Order, record: Record) -> bool:
    """Runs that wait for room start in the order in which they were submitted."""
    if any(r.status == "queued" and (r.started, r.id) < (record.started, record.id) for r in host.others()):
        return False
    claimed: Counter[str] = Counter()
    for job in (job for job in ray.jobs() if not has_ended(job)):
        claimed.update(json.loads((job.get("metadata") or {}).get(CLAIM_KEY, "{}")))
    used = ray.used()
    return all(
        max(claimed[name], used.get(name, 0)) + amount <= order.capacity.get(name, 0) + 1e-6
        for name, amount in order.claim.items()
    )


def census(nodes: list[Json]) -> dict[str, int]:
    return dict(Counter(map(group_of, nodes)))


class Readiness:
    """It lives for the wait before one attempt."""

    def __init__(self, ray: Ray, host: Host, errands: Errands, order: Order, record: Record) -> None:
        self._ray, self._host, self._errands, self._order, self._record = ray, host, errands, order, record
        self._began, self._rounds = time.monotonic(), 0
        self._checked: set[str] = set()
        self._checked_at = self._failing_since = 0.0
        self._faults: list[Fault] = []
        self._suspects: set[str] = set()
        self._leaving: set[str] = set()

    def _live(self) -> list[Json]:
        return self._ray.listed("nodes", state="ALIVE")

    def check(self, is_thorough: bool = True) -> list[Fault]:
        before = {node["node_id"] for node in self._live()}
        self._faults = faults_of(self._errands, self._order, is_thorough)
        # A node that came or went meanwhile makes the result worthless.
        is_steady = before == {node["node_id"] for node in self._live()}
        self._checked, self._checked_at = before if is_steady else set(), time.monotonic()
        return self._faults

    def _missing(self, nodes: list[Json]) -> str:
        have, live = census(nodes), self._host.least_nodes()
        wanted = {name: live.get(name, 0 if live else least) for name, least in self._order.groups.items()}
        if "" in have:
            return f"it has {len(nodes)} of {sum(wanted.values())} nodes" * (
                len(nodes) < sum(wanted.values())
            )
        short = (name for name, least in wanted.items() if have.get(name, 0) < least)
        return ", ".join(f"group {name} has {have.get(name, 0)} of {wanted[name]} nodes" for name in short)

    def _may_still_run(self, nodes: list[Json]) -> bool:
        """Whether workers of the last attempt may still be writing checkpoints."""
        if not self._record.attempts:
            return False
        last, waited = self._record.attempts[-1], time.monotonic() - self._began
        if job := self._ray.job(last.submission):
            driver = job.get("job_id")
            actors = self._ray.listed("actors", job_id=driver, state="ALIVE") if driver else []
            return waited < _LEFTOVER_SECONDS and any(not actor.get("is_detached") for actor in actors)
        have_rejoined = len(nodes) >= sum(last.nodes.values()) or last.cluster != self._host.cluster
        return waited < _ORPHAN_SECONDS and not have_rejoined

    def obstacle(self) -> str:
        """What the next attempt waits for. It is empty once that may start."""
        self._host.mend()
        nodes = [node for node in self._live() if node["node_id"] not in self._leaving]
        if missing := self._missing(nodes):
            return missing
        if self._may_still_run(nodes):
            return "workers of the last attempt may still be running"
        ids = {node["node_id"] for node in self._live()}
        if ids & self._leaving:
            return "a faulty node has yet to leave"
        if ids != self._checked or (self._faults and self._is_time_to_look_again()):
            self.check()
        if self._checked and self._faults:
            self._act(census(nodes))
        return told(self._host, self._faults) or ("" if self._checked else "its nodes are changing")

    def _is_time_to_look_again(self) -> bool:
        return time.monotonic() > self._checked_at + (_RECHECK_SECONDS if self._rounds > 2 else 0)

    def _act(self, sizes: dict[str, int]) -> None:
        """Takes out the nodes that have failed twice while their peers passed."""
        self._rounds += 1
        self._failing_since = self._failing_since or time.monotonic()
        if any(fault.check == "tasks" for fault in self._faults) and (
            time.monotonic() < self._failing_since + _SETTLING_SECONDS
        ):
            self._rounds = 0
            return
        named = {fault.node["id"]: fault.node for fault in self._faults if fault.node}
        twice = [node for key, node in named.items() if key in self._suspects]
        self._suspects = set(named)
        if self._rounds < 2 or (named and not twice):
            return
        groups = Counter(node["group"] for node in twice)
        are_few = "head" not in groups and all(n <= max(1, sizes.get(g, 0) // 2) for g, n in groups.items())
        may_go = twice and are_few and len(self._leaving) < _MOST_KEPT_OUT and not self._is_shared()
        said = told(self._host, self._faults)
        if may_go and self._host.keep_out([node["host"] for node in twice]):
            say(f"Kept out of the next attempt: {said}.")
            self._record.kept_out.append(said)
            self._host.save(self._record)
            self._leaving.update(node["id"] for node in twice)
            self._rounds, self._failing_since = 0, 0
        elif self._order.owns:
            raise Broken(said)

    def _is_shared(self) -> bool:
        """Taking a node out would end what other jobs run on it."""
        return not self._order.owns and any(job["status"] == "RUNNING" for job in self._ray.work())
