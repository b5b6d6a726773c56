"""The Slurm job of one cluster.

It is known by its name, which holds a random part that is in the state before anything is submitted. So no
job id is stored: a reused one is never mistaken for ours, and what an interrupted update submitted is found.
"""

import json
import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from shlex import quote

from pydantic import BaseModel

from rayform.findings import RayformError, failure, printable
from rayform.masking import hide, log_tail
from rayform.plan.slurm import batch
from rayform.targets.slurm.login import Login

# Sites ask that squeue is not called in a tight loop.
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 30.0
_ALIVE = ("PENDING", "CONFIGURING", "RUNNING")
_NEVER_CLEARS = re.compile(
    "Partition(Time|Node)Limit|PartitionConfig|Invalid|BadConstraints|NotAllowed|PerJob|PerNode|QOSMin|Never"
)


@dataclass(frozen=True)
class Queued:
    """A job's leading component, with the reasons of all."""

    id: str
    state: str
    revision: str
    start: str
    reason: str


class Ready(BaseModel):
    group: str
    task: str
    address: str
    """The head's."""
    ports: dict[str, int] = {}


class Allocation(BaseModel):
    login: Login
    name: str
    folder: str

    def _squeue(self) -> str:
        return f"squeue --all --noheader --user=$(id -u) --name={self.name}"

    def look(self) -> Queued | None:
        """The job, unless it has ended or is ending."""
        listed = self.login.run(f"{self._squeue()} --states={','.join(_ALIVE)} --format='%A|%T|%k|%S|%r'")
        if not (rows := sorted((row.split("|", 4) for row in listed.splitlines()), key=lambda r: int(r[0]))):
            return None
        reasons = ", ".join(dict.fromkeys(row[4] for row in rows if row[4] != "None"))
        number, state, revision, start, _ = rows[0]
        return Queued(number, state, revision, start, reasons)

    def submit(self, script: str, secrets: str) -> str:
        self.login.store(f"{self.folder}/secrets.json", secrets.encode())
        submitted = self.login.run(f"cd {quote(self.folder)}; sbatch --parsable", script.encode())
        return submitted.split()[-1].partition(";")[0]

    def cancel(self) -> None:
        """Returns once its nodes have stopped."""
        deadline = time.monotonic() + 300
        if (found := self.look()) and found.state == "RUNNING":
            # A plain scancel has srun kill its tasks before they can remove their temporary folders.
            self.login.run(f"scancel --quiet --signal=TERM {found.id} || true")
            time.sleep(2)
        while jobs := self.login.run(f"{self._squeue()} --format=%A").split():
            if time.monotonic() > deadline:
                raise RayformError(
                    f"Slurm has not ended job {jobs[0]} in 5 minutes. See `squeue`, and try again."
                )
            self.login.run(f"scancel --quiet {' '.join(jobs)} || true")
            time.sleep(2)

    def remove(self) -> None:
        self.cancel()
        self.login.run(f"rm -rf -- {quote(self.folder)}")

    def log(self, job: str) -> str:
        return f"{self.folder}/{batch.LOG.replace('%j', job)}"

    def ready(self, job: str) -> list[Ready]:
        """The nodes that have been up."""
        lines = self.login.run(f"grep -as '^rayform-ready .*}}$' {quote(self.log(job))} || true").splitlines()
        nodes = (Ready.model_validate_json(line.split(" ", 2)[2]) for line in lines)
        return list({(node.group, node.task): node for node in nodes}.values())

    def head(self) -> Ready | None:
        found = self.look()
        return next((node for node in self.ready(found.id) if node.ports), None) if found else None

    def ending(self, job: str) -> str:
        state = self.login.run(f"squeue --noheader --states=all --jobs={job} --format=%T || true").split()
        log = self.login.run(f"grep -asv '^rayform-ready ' {quote(self.log(job))} | tail -n 100")
        self.hide_secrets()
        lines = log_tail(log, lines=16).splitlines()
        how = f" as {state[0]}" if state and state[0] != "COMPLETING" else ""
        return printable("\n".join([f"job {job} has ended{how}; its log is {self.log(job)}", *lines]))

    def secrets(self) -> dict[str, dict[str, str]]:
        return dict(json.loads(self.login.run(f"cat {quote(self.folder)}/secrets.json")))

    def hide_secrets(self) -> None:
        """Has the secrets that the last job was submitted with masked."""
        stored = self.login.run(f"cat {quote(self.folder)}/secrets.json || true")
        hide(value for env in json.loads(stored or "{}").values() for value in env.values())


class AllocationRequest(BaseModel):
    cluster: str
    revision: str
    script: str
    secrets: str
    nodes: dict[str, int]
    queue_timeout: float
    timeout: float


def bring_up(
    allocation: Allocation, order: AllocationRequest, log: Callable[[str], None]
) -> tuple[str, Ready | None]:
    """The job's id and the head, once every node is up. A job of this revision is kept."""
    title, found = f"Cluster {order.cluster} did not start.", allocation.look()
    if found and found.revision == order.revision:
        job = found.id
    else:
        allocation.cancel()
        try:
            job = allocation.submit(order.script, order.secrets)
        except RayformError as error:
            raise failure(title, str(error), "Correct the target or its pool: sbatch refuses this.") from None
    began, started, said, pause = time.monotonic(), None, "", FIRST_PAUSE
    while found := allocation.look():
        if found.state == "RUNNING":
            started, pause = started or time.monotonic(), 2 * FIRST_PAUSE
            nodes = allocation.ready(job)
            if Counter(node.group for node in nodes) == order.nodes:
                return job, next((node for node in nodes if node.ports), None)
            status = f"job {job} runs, with {len(nodes)} of {sum(order.nodes.values())} nodes up"
            if time.monotonic() > started + order.timeout:
                allocation.cancel()
                fix = "Check the set-up lines and `interface`, or raise `verify.timeout`."
                raise failure(title, f"time ran out: {status}\n{allocation.ending(job)}", fix)
        else:
            estimate = f"; Slurm expects it to start at {found.start}" if found.start[:1].isdigit() else ""
            status = f"job {job} is queued: {found.reason or 'Slurm has not looked at it yet'}"
            if _NEVER_CLEARS.search(found.reason):
                allocation.cancel()
                fix = "That does not pass with time, so the job is cancelled. Ask for what the site allows."
                raise failure(title, status, fix)
            if time.monotonic() > began + order.queue_timeout:
                fix = "It keeps its place: `pulumi up` waits on, and `pulumi destroy` cancels it."
                raise failure(title, f"`queueTimeout` ran out, and {status}{estimate}", fix)
            status += estimate
        if status.partition(";")[0] != said.partition(";")[0]:
            log(printable(f"{order.cluster}: {(said := status)}"))
        time.sleep(pause)
        pause = min(pause * 1.2, LONGEST_PAUSE)
    raise failure(title, allocation.ending(job), "Correct the set-up lines, or the group that the log names.")
