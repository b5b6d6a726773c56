"""Places jobs as room appears, and follows them to their end.

A job goes to a second cluster only once it is certain that the first did not take it, or with `rerun`.
"""

import json
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from rayform.dashboard.client import NoAnswer
from rayform.findings import RayformError
from rayform.fleet.member import CLAIM, Member
from rayform.fleet.ranking import Candidate, Load, Policy, Rank, rank
from rayform.masking import log_tail, mask
from rayform.nested import Json, compact
from rayform.spec.submission import Submission

POLL_SECONDS = 1.0


@dataclass
class Run:
    name: str
    job: Submission
    archive: bytes = b""
    id: str = ""
    status: str = "waiting"
    """Then `submitted`, and at last `succeeded`, `failed`, `stopped`, `lost` or `unplaced`."""
    exit_code: int | None = None
    member: Member | None = None
    ranking: list[Rank] = field(default_factory=list)
    heard: float = 0
    """When its cluster last answered for it."""
    accepted: bool = False
    """Whether the cluster is known to have taken it."""
    shown: int = 0
    """How much of its log."""
    barred: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.id = f"{self.name}-{secrets.token_hex(5)}"

    @property
    def claim(self) -> dict[str, float]:
        return {key: amount * self.job.nodes for key, amount in self.job.bundle.items()}


def survey(members: Sequence[Member]) -> list[Candidate]:
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(Member.survey, members))


@dataclass
class Dispatcher:
    members: Sequence[Member]
    policy: Policy
    log: Callable[[str], None]
    on_placed: Callable[[Run], None] = lambda run: None
    stream: Callable[[str], None] | None = None
    """Gets the log, if there is one job."""
    wait: bool = True
    rerun: bool = False
    patience: float = 60
    """How long a cluster that has a job may be silent."""
    timeout: float | None = None
    """How long a job waits for room."""

    def run(self, runs: Sequence[Run]) -> None:
        began, said = time.monotonic(), 0
        while True:
            if waiting := [run for run in runs if run.status == "waiting"]:
                candidates = survey(self.members)
                is_late = self.timeout is not None and time.monotonic() > began + self.timeout
                for run in waiting:
                    self._place(run, candidates, is_late)
            if (left := sum(run.status == "waiting" for run in runs)) and not said:
                self.log(f"{left} job(s) wait for room.")
            said = left
            # Without `wait`, only what is uncertain is followed.
            followed = [run for run in runs if run.status == "submitted" and (self.wait or not run.accepted)]
            for run in followed:
                self._follow(run)
            if not any(run.status in ("waiting", "submitted") for run in followed) and not left:
                return
            time.sleep(POLL_SECONDS)

    def _place(self, run: Run, candidates: list[Candidate], is_late: bool) -> None:
        run.ranking = rank(run.job, [c for c in candidates if c.name not in run.barred], self.policy)
        for choice in (each for each in run.ranking if each.takes_it):
            index = next(i for i, candidate in enumerate(candidates) if candidate.name == choice.cluster)
            if self._submit(run, self.members[index]):
                if isinstance(load := candidates[index].load, Load):
                    load.claimed.update(run.claim)
                self.on_placed(run)
                return
        if is_late or not any(each.room == "busy" for each in run.ranking):
            run.status = "unplaced"
            reasons = "".join(
                f"\n  {each.cluster}: {each.reason}" for each in run.ranking if not each.takes_it
            )
            self.log(f"{run.name}: no cluster takes it.{reasons}")

    def _request(self, run: Run, uploaded: str | None) -> Json:
        job = run.job
        held = compact(
            entrypoint_num_cpus=job.cpus,
            entrypoint_num_gpus=job.gpus,
            entrypoint_memory=job.memory,
            entrypoint_resources=job.resources,
        )
        return {
            "submission_id": run.id,
            "entrypoint": job.entrypoint,
            "runtime_env": job.runtime_env | compact(working_dir=uploaded or job.working_dir),
            "metadata": {CLAIM: json.dumps(run.claim)},
            **(held if job.reserve else {}),
        }

    def _submit(self, run: Run, member: Member) -> bool:
        """False if it is certain that this cluster does not have the job."""
        may_have_it = run.member is member
        try:
            with member.dashboard() as api:
                api.info(run.id)  # The survey is a moment old, and a failure here is still harmless.
                request = self._request(run, api.upload(run.archive) if run.archive else None)
                may_have_it = True
                api.request("POST", "/api/jobs/", json=request)
            run.accepted = True
        except RayformError as error:
            if not may_have_it:
                self.log(f"{run.name}: {member.name} is passed over: {error}")
                return False
            if not isinstance(error, NoAnswer) and run.member is not member:
                return self._refused(run, member, error)
        run.status, run.member, run.heard = "submitted", member, time.monotonic()
        return True

    def _refused(self, run: Run, member: Member, error: RayformError) -> bool:
        """Ray also answers with an error for a job that it has started, if it lost touch with its agent."""
        try:
            is_absent = member.info(run.id) is None
        except RayformError:
            is_absent = False
        if is_absent:
            self.log(f"{run.name}: {member.name} refuses it: {error}")
            run.barred.add(member.name)
        else:
            run.status, run.member, run.heard = "submitted", member, time.monotonic()
        return not is_absent

    def _follow(self, run: Run) -> None:
        member = run.member
        assert member
        try:
            info = member.info(run.id)
            if info and self.stream and self.wait:
                self._stream(run, member, self.stream)
                info = member.info(run.id)
                if info and info["status"] not in ("PENDING", "RUNNING"):
                    # Ray's stream can close before the last lines.
                    self.stream(mask(member.log(run.id)[run.shown :]))
        except RayformError as error:
            if time.monotonic() > run.heard + self.patience:
                self._lose(run, f"{member.name} is silent: {error}")
            return
        if info:
            run.heard, run.accepted = time.monotonic(), True
            if info["status"] not in ("PENDING", "RUNNING"):
                self._end(run, member, info)
        elif run.accepted or time.monotonic() > run.heard + self.patience:
            self._lose(run, f"{member.name} does not know it")
        else:
            # The first request may still be on its way. Ray takes only one job of an id.
            heard = run.heard
            self._submit(run, member)
            run.heard = heard

    def _stream(self, run: Run, member: Member, write: Callable[[str], None]) -> None:
        received = 0
        for text in member.tail(run.id):
            write(mask(text[max(0, run.shown - received) :]))
            received += len(text)
            run.shown, run.heard = max(run.shown, received), time.monotonic()

    def _end(self, run: Run, member: Member, info: Json) -> None:
        run.status = info["status"].lower()
        run.exit_code = 0 if run.status == "succeeded" else info.get("driver_exit_code")
        text = f"{run.name}: {run.status} on {member.name}"
        if run.status == "failed" and (run.exit_code is None or not self.stream):
            # Ray's message ends with the log's last lines.
            text += "\n  | " + log_tail(str(info.get("message"))).replace("\n", "\n  | ")
        self.log(text)

    def _lose(self, run: Run, why: str) -> None:
        assert run.member
        if self.rerun:
            self.log(f"{run.name}: {why}. It is placed again.")
            run.barred.add(run.member.name)
            run.status, run.member, run.accepted, run.shown = "waiting", None, False, 0
        else:
            self.log(f"{run.name}: {why}. It may have run there as {run.id}, so it is not sent elsewhere.")
            run.status = "lost"
