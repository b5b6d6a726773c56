"""Runs the gate on one cluster: its start, its authentication, the payload's checks and the pipelines."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rayform.dashboard.client import ANSWER_SECONDS, DashboardClient
from rayform.dashboard.jobs import run_command
from rayform.dashboard.serve import FIX
from rayform.findings import RayformError
from rayform.folders import zip_folder
from rayform.plan.gate import GateConfig, UserPipeline
from rayform.runner.errands import MARKER
from rayform.support.bundle import payload_command, python_command
from rayform.support.masking import hide, log_tail, mask
from rayform.support.polling import poll
from rayform.support.text import script
from rayform.verify.access import Access, Progress
from rayform.verify.look import lost_folders, own_nodes, proxy_fault
from rayform.verify.payload.checks import listed
from rayform.verify.report import Check
from rayform.verify.watching import watch

# Lines are shortened here and not in the payload, because only this side can mask every secret first.
_LONGEST_LINE = 1600
_REFUSED = (401, 403)
# The client tries seven times, so a head that hangs is reported after about 50 seconds.
_FIRST_ANSWER_SECONDS = 5


class _NodeCannotStart(Exception):
    """A node that a check waits for will never start. The arguments are the cause and the fix."""


@dataclass
class Gate:
    cluster: str
    access: Access
    token: str | None
    config: GateConfig
    root: Path
    """The folder that the pipelines' folders are relative to."""
    progress: Progress
    secrets: Sequence[str] = ()
    """Values to mask in quoted logs, beside the token and the secrets that `access` finds in the cluster."""
    is_deploy: bool = False
    """Only a deploy starts or stops the scheduled checks."""

    def __post_init__(self) -> None:
        hide([self.token, *self.secrets])
        self._checks: list[Check] = []
        self.started_at = time.time()
        """When the cluster's nodes had started, and the other checks began."""
        self._machines: Callable[[], dict[str, dict[str, str]]] = dict
        self._deadline = time.monotonic() + self.config.timeout

    def run(self) -> list[Check]:
        expectation = self.config.expectation
        try:
            started = self._timed(self.access.wait, expectation, self._deadline, self._log)
            self.started_at = time.time()
            if started.outcome == "fail" or expectation.suspended:
                return self._checks
            for check in self.access.inspect(expectation):
                self._add(check)
            with self.access.open(expectation) as endpoint:
                self._machines = cache(endpoint.machines)
                client = DashboardClient(endpoint, timeout=_FIRST_ANSWER_SECONDS)
                self._timed(self._auth, client)
                if not (endpoint.via_agent or self._folders(client)):
                    return self._checks
                client.timeout = ANSWER_SECONDS
                if expectation.applications:
                    self._timed(self._applications, client)
                self._payload(client)
                for name, (file, argument) in expectation.profiles.items():
                    self._timed(self._profile, client, name, file, argument)
                self._pipelines(client)
                if self.is_deploy and not (endpoint.via_agent or expectation.site):
                    every = self.config.every
                    watch(client, self._payload_command(client, every=every) if every else None)
            self._add_missing()
        except RayformError as error:
            fix = "Check that the head runs, and that its address and token are right."
            self._add_failure("reachable", "Ray answers", str(error), fix)
        return self._checks

    def _add_missing(self) -> None:
        """Adds the required checks that are not in the report."""
        for name in sorted(set(self.config.require) - {check.name for check in self._checks}):
            seen = "it does not apply to this cluster, or the gate ended before it"
            self._add(Check(name=name, outcome="skipped", expected="the check runs", seen=seen))

    def _log(self, text: str) -> None:
        self.progress(f"{'':<7} {self.cluster}: {text}")

    def _add(self, check: Check) -> None:
        if check.outcome == "skipped" and check.name in self.config.require:
            fix = "`verify.require` names this check. Let it run, or take it off that list."
            check = check.concluded("fail", f"it could not run: {check.seen}", fix)
        if check.name in self.config.tolerate:
            check = check.softened()
        # Logs are quoted in checks, and a job can print its environment.
        nodes = [
            node.model_copy(update={"seen": _quoted(node.seen), **self._machines().get(node.address, {})})
            for node in check.nodes
        ]
        changes = {"cluster": self.cluster, "seen": _quoted(check.seen), "nodes": nodes}
        self._checks.append(check.model_copy(update=changes))
        self.progress(self._checks[-1].headline())

    def _add_failure(self, name: str, expected: str, seen: str, fix: str) -> None:
        self._add(Check(name=name, outcome="fail", expected=expected, seen=seen, fix=fix))

    def _timed(self, perform: Callable[..., Check], *arguments: object) -> Check:
        start, check = time.monotonic(), perform(*arguments)
        self._add(check.model_copy(update={"duration": round(time.monotonic() - start, 2)}))
        return check

    def _auth(self, client: DashboardClient) -> Check:
        """Also gives the client the token, once it is known that the cluster asks for one."""
        declared = self.config.expectation.auth
        check = Check(name="auth", outcome="pass", expected="a request without the token is refused", seen="")
        if (without := client.status_with(None)) not in _REFUSED:
            if declared is False:
                return check.concluded("skipped", "`auth` is off")
            risk = "anyone who reaches this port can run code"
            fix = f"Run Ray 2.52 or later with token authentication: {risk}."
            return check.concluded("fail" if declared else "warn", "it was let in", fix)
        if not self.token:
            raise RayformError("it wants a token: set RAY_AUTH_TOKEN")
        if client.status_with(self.token) in _REFUSED:
            raise RayformError("it refuses the token")
        client.token = self.token
        if (wrong := client.status_with("not-the-token")) not in _REFUSED:
            fix = "Look for a proxy in front of Ray that accepts any token."
            return check.concluded("fail", "a wrong token was let in", fix)
        return check.concluded("pass", f"{without} without a token, {wrong} with a wrong one")

    def _applications(self, client: DashboardClient) -> Check:
        names = self.config.expectation.applications
        # Serve replaces a proxy that hangs, after three health checks of up to 20 s each and a 5 s shutdown.
        for _ in poll(1, timeout=2 * self.config.check_timeout):
            if not (fault := proxy_fault(client, status := client.serve_status())):
                break
        expected = f"{', '.join(names)} running"
        check = Check(name="applications", outcome="pass", expected=expected, seen=status.summary())
        if fault:
            return check.concluded("fail", fault, "See `rayform logs STACK NODE --file 'serve/proxy*'`.")
        if all(name in status.applications and status.applications[name].is_running for name in names):
            return check
        return check.concluded("fail", f"{check.seen or 'there is none'}\n{status.obstacles()}".strip(), FIX)

    def _payload_command(self, client: DashboardClient, **more: object) -> str:
        plan = self.config.payload_plan(list(map(asdict, client.endpoint.routes)), client.endpoint.serve_url)
        return payload_command({"marker": MARKER, "plan": plan, **more})

    def _folders(self, client: DashboardClient) -> bool:
        """Fails the gate if a node has lost its temporary folder, since a job would only wait for it."""
        lost = []
        with contextlib.suppress(RayformError):  # The payload's checks find a node that does not answer.
            if client.has_lost_its_modules():
                lost = ["group head: its dashboard answers 500, as when Ray's temporary folder is gone"]
            else:
                lost = list(lost_folders(client, own_nodes(client, self.config.expectation)))
        if lost:
            fix = "Restart that node, and keep whatever cleans the folder away from it."
            self._add_failure("tasks", "a task on every node", listed(lost), fix)
        return not lost

    def _payload(self, client: DashboardClient) -> None:
        messages: list[dict[str, Any]] = []

        def running() -> str:
            """The name of the first check that has started and not ended, if there is one."""
            ended = {message["name"] for message in messages if "outcome" in message}
            return next((message["name"] for message in messages if message["name"] not in ended), "payload")

        def on_log(log: str) -> None:
            for message in list(_messages(log))[len(messages) :]:
                messages.append(message)
                if "outcome" in message:
                    self._add(Check.model_validate(message))
            if messages and messages[-1].get("starts_nodes") and (obstacle := client.endpoint.obstacle()):
                raise _NodeCannotStart(*obstacle)

        try:
            result = run_command(client, self._payload_command(client), self._deadline, on_log=on_log)
        except _NodeCannotStart as error:
            self._add_failure(running(), "a node starts", *error.args)
            return
        if result.problem:
            output = "\n".join(line for line in result.log.splitlines() if not line.startswith(MARKER))
            seen = f"the gate's job {result.problem}\n{log_tail(output)}".strip()
            fix = "Read the lines quoted. If it only needs longer, raise `verify.timeout`."
            self._add_failure(running(), "it runs to its end", seen, fix)

    def _profile(self, client: DashboardClient, name: str, file: str, argument: dict[str, object]) -> Check:
        expected = "its smoke pipeline gives the right answers"
        check = Check(name=name, outcome="skipped", expected=expected, seen="the cluster failed a check")
        if any(done.outcome == "fail" for done in self._checks):
            return check
        self._log(f"running {name}")
        given = json.dumps(argument | {"client_port": client.endpoint.client_port, "marker": MARKER})
        result = run_command(client, python_command(script(file), given), self._deadline)
        if not result.problem and (messages := list(_messages(result.log))):
            return check.concluded("pass", messages[-1]["seen"])
        seen = f"it {result.problem or 'ended without an answer'}\n{log_tail(result.log)}".strip()
        fix = "Install the framework on every node, in the image or in the cluster's `python`."
        return check.concluded("fail", seen, fix)

    def _pipelines(self, client: DashboardClient) -> None:
        """One that hangs must not fail another, so those that only warn come last and share what is left."""
        pipelines = self.config.pipelines
        soft = [
            name
            for name, pipeline in pipelines.items()
            if pipeline.severity == "warn" or f"pipeline:{name}" in self.config.tolerate
        ]
        for name in sorted(pipelines, key=lambda name: name in soft):
            now, sharers = time.monotonic(), len(soft) - soft.index(name) if name in soft else 1
            deadline = now + max((self._deadline - now) / sharers, self.config.check_timeout)
            self._timed(self._pipeline, client, name, pipelines[name], deadline)

    def _pipeline(self, client: DashboardClient, name: str, pipeline: UserPipeline, deadline: float) -> Check:
        check = Check(name=f"pipeline:{name}", outcome="pass", expected="it exits with 0", seen="")
        if any(done.outcome == "fail" and not done.name.startswith("pipeline:") for done in self._checks):
            return check.concluded("skipped", "the cluster failed a check")
        self._log(f"running pipeline {name}")
        runtime_env, command = dict(pipeline.runtime_env), pipeline.entrypoint
        if pipeline.folder:
            runtime_env["working_dir"] = client.upload(zip_folder(self.root / pipeline.folder))
        if pipeline.where != "head":
            # The nodes must report a command that hangs before the job itself runs out of time.
            seconds = max(1, deadline - time.monotonic() - self.config.check_timeout / 2)
            command = self._payload_command(client, command=[command, pipeline.where, seconds])
        result = run_command(client, command, deadline, runtime_env)
        fix = f"Correct the job, or `verify.pipelines.{name}`."
        if result.problem:
            check = check.concluded(
                "fail", f"on group head, it {result.problem}\n{log_tail(result.log)}".strip(), fix
            )
        elif pipeline.where == "head":
            check = check.concluded("pass", f"it exited with 0\n{log_tail(result.log)}".strip())
        else:
            check = Check.model_validate({**[*_messages(result.log)][-1], "name": check.name})
        return check.softened() if pipeline.severity == "warn" else check


def _quoted(text: str) -> str:
    return "\n".join(line[:_LONGEST_LINE] for line in mask(text).split("\n"))


def _messages(log: str) -> Iterator[dict[str, Any]]:
    # The last line may still be in the middle of being written.
    for line in log.split("\n")[:-1]:
        if line.startswith(MARKER):
            yield json.JSONDecoder().raw_decode(line, len(MARKER))[0]
