"""Runs the gate on one cluster: its start, its door, the payload's checks, and the user's pipelines."""

import dataclasses
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from rayform import spec
from rayform.dashboard.client import DashboardClient
from rayform.dashboard.serve import FIX, ServeStatus
from rayform.findings import RayformError
from rayform.folders import zip_folder
from rayform.masking import hide, mask
from rayform.plan.expectation import Expectation
from rayform.text import script
from rayform.verify.access import Access, Progress
from rayform.verify.bundle import payload_command, python_command
from rayform.verify.report import Check

_MARKER = "rayform-check "
# How long a check waits for one thing that should take a moment.
PATIENCE = 60.0
# The payload does not shorten what it quotes, because only this side knows every secret.
_LONGEST_LINE = 1600


class _NoNode(Exception):
    pass


class UserPipeline(BaseModel):
    entrypoint: str
    folder: str | None = None
    runtime_env: dict[str, object] = {}


class GateConfig(BaseModel):
    """What the gate asks of one cluster. It is stored in Pulumi's state, so every field has a default."""

    expectation: Expectation = Expectation()
    timeout: float = spec.Verify.model_fields["timeout"].default
    smoke: bool = True
    thresholds: dict[str, float | None] = {}
    pipelines: dict[str, UserPipeline] = {}

    @classmethod
    def of(cls, cluster: str, expectation: Expectation, verify: spec.Verify) -> "GateConfig":
        return cls(
            expectation=expectation,
            timeout=verify.timeout,
            smoke=verify.smoke,
            thresholds=verify.thresholds.model_dump(exclude_defaults=True),
            pipelines={
                name: UserPipeline(
                    entrypoint=item.entrypoint, folder=item.working_dir, runtime_env=item.runtime_env
                )
                for name, item in sorted(verify.pipelines.items())
                if item.cluster == cluster or not (item.cluster or expectation.applications)
            },
        )


@dataclass
class Gate:
    cluster: str
    access: Access
    token: str | None
    demands: GateConfig
    root: Path
    """Where the pipelines' folders start from."""
    progress: Progress
    secrets: Sequence[str] = ()
    """Masked in quoted logs, like the token and the secrets that `access` finds in the cluster."""

    def __post_init__(self) -> None:
        hide([self.token, *self.secrets])
        self._checks: list[Check] = []
        self._deadline = time.monotonic() + self.demands.timeout

    def run(self) -> list[Check]:
        expectation = self.demands.expectation
        try:
            if not self._timed(lambda: self.access.wait(expectation, self._deadline, self._log)):
                return self._checks
            if expectation.suspended:
                return self._checks
            for check in self.access.inspect(expectation):
                self._add(check)
            with self.access.open(expectation) as endpoint:
                jobs = DashboardClient(endpoint)
                self._timed(lambda: self._auth(jobs))
                if expectation.applications:
                    self._timed(lambda: self._applications(jobs))
                self._payload(jobs)
                for name, (file, argument) in expectation.profiles.items():
                    self._timed(partial(self._profile, jobs, name, file, argument))
                for name, pipeline in self.demands.pipelines.items():
                    self._timed(partial(self._pipeline, jobs, name, pipeline))
        except RayformError as error:
            fix = "Check that the head runs, and that its address and token are right."
            self._add(
                Check(name="reachable", outcome="fail", expected="Ray answers", seen=str(error), fix=fix)
            )
        return self._checks

    def _log(self, text: str) -> None:
        self.progress(f"{'':<7} {self.cluster}: {text}")

    def _add(self, check: Check) -> None:
        # Logs are quoted in checks, and a job can print its environment.
        seen = "\n".join(line[:_LONGEST_LINE] for line in mask(check.seen).split("\n"))
        self._checks.append(check.model_copy(update={"cluster": self.cluster, "seen": seen}))
        self.progress(self._checks[-1].headline())

    def _timed(self, perform: Callable[[], Check]) -> bool:
        start = time.monotonic()
        check = perform()
        self._add(check.model_copy(update={"duration": round(time.monotonic() - start, 2)}))
        return check.outcome != "fail"

    def _auth(self, jobs: DashboardClient) -> Check:
        wanted, refusals = self.demands.expectation.auth, (401, 403)
        check = Check(name="auth", outcome="pass", expected="a request without the token is refused", seen="")
        without = jobs.status_with(None)
        if without not in refusals:
            if wanted is False:
                return check.model_copy(update={"outcome": "skipped", "seen": "`auth` is off"})
            fix = (
                "Run Ray 2.52 or later with token authentication: anyone who reaches this port can run code."
            )
            outcome = "fail" if wanted else "warn"
            return check.model_copy(update={"outcome": outcome, "seen": "it was let in", "fix": fix})
        if not self.token or jobs.status_with(self.token) in refusals:
            raise RayformError(
                "it refuses the token" if self.token else "it wants a token: set RAY_AUTH_TOKEN"
            )
        jobs.token = self.token
        wrong = jobs.status_with("not-the-token")
        if wrong not in refusals:
            fix = "Look for a proxy in front of Ray that accepts any token."
            return check.model_copy(
                update={"outcome": "fail", "seen": "a wrong token was let in", "fix": fix}
            )
        return check.model_copy(update={"seen": f"{without} without a token, {wrong} with a wrong one"})

    def _applications(self, jobs: DashboardClient) -> Check:
        status, wanted = ServeStatus.read(jobs), self.demands.expectation.applications
        check = Check(
            name="applications",
            outcome="pass",
            expected=f"{', '.join(wanted)} running",
            seen=status.summary(),
        )
        if all(status.applications.get(name, {}).get("status") == "RUNNING" for name in wanted):
            return check
        seen = f"{status.summary() or 'there is none'}\n{status.obstacles()}".strip()
        return check.model_copy(update={"outcome": "fail", "seen": seen, "fix": FIX})

    def _payload(self, jobs: DashboardClient) -> None:
        request = {
            "marker": _MARKER,
            "expectation": self.demands.expectation.model_dump(),
            "thresholds": spec.Thresholds().model_dump() | self.demands.thresholds,
            "patience": min(PATIENCE, self.demands.timeout / 6),
            "smoke": self.demands.smoke,
            "routes": [dataclasses.asdict(route) for route in jobs.endpoint.routes],
            "serve_url": jobs.endpoint.serve_url,
        }
        heard, running = 0, "payload"

        def listen(log: str) -> None:
            nonlocal heard, running
            for message in list(_messages(log))[heard:]:
                heard, running = heard + 1, str(message["name"])
                if "outcome" in message:
                    self._add(Check.model_validate(message))
                    running = "payload"
            if running == "scale-up" and (obstacle := jobs.endpoint.obstacle()):
                raise _NoNode(*obstacle)

        try:
            ending = jobs.run(payload_command(request), self._deadline, on_log=listen)
        except _NoNode as error:
            seen, fix = error.args
            self._add(Check(name=running, outcome="fail", expected="a node starts", seen=seen, fix=fix))
            return
        if ending.problem:
            noise = [line for line in ending.log.splitlines() if not line.startswith(_MARKER)]
            tail = dataclasses.replace(ending, log="\n".join(noise)).tail()
            seen = f"the gate's job {ending.problem}\n{tail}".strip()
            fix = "Read the lines quoted. If it only needs longer, raise `verify.timeout`."
            self._add(Check(name=running, outcome="fail", expected="it runs to its end", seen=seen, fix=fix))

    def _profile(self, jobs: DashboardClient, name: str, file: str, argument: dict[str, object]) -> Check:
        check = Check(
            name=name, outcome="skipped", expected="its smoke pipeline gives the right answers", seen=""
        )
        if any(done.outcome == "fail" for done in self._checks):
            return check.model_copy(update={"seen": "the cluster failed a check"})
        self._log(f"running {name}")
        given = json.dumps(argument | {"client_port": jobs.endpoint.client_port, "marker": _MARKER})
        ending = jobs.run(python_command(script(file), given), self._deadline)
        if not ending.problem and (said := list(_messages(ending.log))):
            return check.model_copy(update={"outcome": "pass", "seen": said[-1]["seen"]})
        seen = f"it {ending.problem or 'ended without an answer'}\n{ending.tail()}".strip()
        fix = "Install the framework on every node, in the image or in the cluster's `python`."
        return check.model_copy(update={"outcome": "fail", "seen": seen, "fix": fix})

    def _pipeline(self, jobs: DashboardClient, name: str, pipeline: UserPipeline) -> Check:
        check = Check(
            name=f"pipeline:{name}", outcome="pass", expected="it exits with 0", seen="it exited with 0"
        )
        if any(done.outcome == "fail" and not done.name.startswith("pipeline:") for done in self._checks):
            return check.model_copy(update={"outcome": "skipped", "seen": "the cluster failed a check"})
        self._log(f"running pipeline {name}")
        runtime_env = dict(pipeline.runtime_env)
        if pipeline.folder:
            runtime_env["working_dir"] = jobs.upload(zip_folder(self.root / pipeline.folder))
        ending = jobs.run(pipeline.entrypoint, self._deadline, runtime_env)
        if not ending.problem:
            return check
        seen = f"on group head, it {ending.problem}\n{ending.tail()}".strip()
        fix = f"Correct the job, or `verify.pipelines.{name}`."
        return check.model_copy(update={"outcome": "fail", "seen": seen, "fix": fix})


def _messages(log: str) -> Iterator[dict[str, object]]:
    # The last line may still be in the middle of being written.
    for line in log.split("\n")[:-1]:
        if line.startswith(_MARKER):
            yield json.JSONDecoder().raw_decode(line, len(_MARKER))[0]
