"""The runs of a job, or those that were submitted to a cluster, as RayJobs."""

import contextlib
import heapq
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from rayform.dashboard import jobs
from rayform.findings import RayformError
from rayform.plan import ClusterPlan, JobPlan
from rayform.plan.teams.share import QUEUE, QUEUE_LABEL
from rayform.runner.kubernetes import (
    CANCEL,
    FINISHED,
    SCHEDULE,
    SUBMITTED,
    is_over,
    record_of,
    run_id,
    seconds_of,
)
from rayform.runner.record import CANCELLED, RUNS_KEPT, Order
from rayform.support.nested import Json, dig
from rayform.support.polling import poll
from rayform.targets.common.runs import CANCEL_SECONDS, Run, RunStatus, Write, missed_time, status_of
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.api import Api
from rayform.targets.kubernetes.operator_checks import deactivate_workloads, operator_trouble
from rayform.targets.kubernetes.run_logs import RunLog, doubt_of_secrets
from rayform.targets.kubernetes.submitting import submit
from rayform.targets.kubernetes.teams import queues

# This annotation marks a RayJob whose failure has failed an update. The next update runs it again.
REPORTED = "rayform.io/failure-reported"
_QUOTED = 2
_READ_WHOLE = 100


def quota_wait(api: Api, job: Json) -> queues.Wait | None:
    """Why a team's job waits with a cluster of its own: as a whole, or for one of its pods."""
    waiting = [job] if dig(job, "metadata", "labels", QUEUE_LABEL) == QUEUE else []
    head = dig(job, "spec", "rayClusterSpec", "headGroupSpec", "template", "metadata", "labels", QUEUE_LABEL)
    if head == QUEUE and (cluster := dig(job, "status", "rayClusterName")):
        waiting += filter(queues.is_held_back, api.pods(cluster))
    waits = queues.waits(api, api.namespace) if waiting else {}
    return next(filter(None, (waits.get(each["metadata"]["uid"]) for each in waiting)), None)


def release_machines(api: Api, job: Json) -> None:
    """Suspends a job that has a cluster of its own, so that Kueue does not resume it either."""
    if "rayClusterSpec" in job["spec"]:
        try:
            if QUEUE_LABEL in job["metadata"].get("labels", {}):
                deactivate_workloads(api, job)
        finally:
            api.patch("rayjobs", job["metadata"]["name"], {"spec": {"suspend": True}})


def _overruling(job: Json) -> RunStatus | None:
    """The status that the RayJob itself gives a run whose record has not ended, if it gives one."""
    status, marks = job.get("status", {}), job["metadata"].get("annotations", {})
    stage = status.get("jobDeploymentStatus")
    if stage in ("Failed", "ValidationFailed") or REPORTED in marks:
        return "failed"
    if stage == "Complete":
        return status_of(status.get("jobStatus", ""))
    return "stopped" if is_over(job) else "queued" if stage in ("Suspended", "Waiting") else None


def run_of(job: Json) -> Run:
    status, metadata = job.get("status", {}), job["metadata"]
    if record := record_of(job):
        run = Run.of(record)
        attempt = None if run.ended else record.open_attempt
        if attempt and attempt.cluster != status.get("rayClusterName"):
            # A resumed RayJob gets a new cluster, and nobody writes the record until that has started.
            run.status = "waiting"
    else:
        name = dig(metadata, "labels", SCHEDULE) or metadata["name"]
        name = name.rpartition("-")[0] if dig(metadata, "labels", SUBMITTED) else name
        seen, created = status_of(status.get("jobStatus") or "PENDING"), metadata["creationTimestamp"]
        run = Run(id=run_id(job), name=name, status=seen, started=seconds_of(created))
    if not run.ended and (overruling := _overruling(job)):
        run.status, run.trouble = overruling, ""
        run.ended = seconds_of(status["endTime"]) if "endTime" in status else None
        said = status.get("message", "").partition(", last available logs")[0]
        run.message = (
            said if overruling == "failed" else CANCELLED * (CANCEL in metadata.get("annotations", ()))
        )
    return run


def _recent(api: Api, selector: str, wanted: Collection[str]) -> list[Json]:
    """Of a long list, only the RayJobs that are going, that started last, or that are wanted."""
    first = next(api.pages(api.path("rayjobs"), _READ_WHOLE, labelSelector=selector))
    if not first["metadata"].get("continue"):
        return list(first["items"])
    names: set[str] = set()
    ended, named = list[tuple[str, str]](), list[tuple[str, str]]()
    for row in api.rows(api.path("rayjobs"), labelSelector=selector):
        if (name := row["name"]) in wanted or row["deployment status"] not in FINISHED:
            names.add(name)
        else:
            kept = named if name.rpartition("-")[0] in wanted else ended
            (heapq.heappush if len(kept) < RUNS_KEPT else heapq.heappushpop)(
                kept, (row["start time"] or "", name)
            )
    names.update(name for _, name in ended + named)
    with ThreadPoolExecutor(4) as pool:
        return list(filter(None, pool.map(partial(api.get, "rayjobs"), names)))


@dataclass
class KubernetesRuns:
    access: KubernetesAccess
    cluster: ClusterPlan
    job: str | None = None
    """The declared job whose runs these are. Without one, they are those submitted to the cluster."""
    is_scheduled: bool = False

    def _ray_jobs(self, wanted: Collection[str]) -> list[Json]:
        api, found = self.access.api, []
        if self.is_scheduled:
            found += _recent(api, f"{SCHEDULE}={self.job}", wanted)
        elif self.job:
            found.append(api.require("rayjobs", self.job))
        if not self.job or self.cluster.owner == "job":
            found += _recent(api, f"{SUBMITTED}={self.cluster.name}", wanted)
        return sorted(found, key=lambda job: str(job["metadata"]["creationTimestamp"]))

    def _name_of(self, run: Run) -> str:
        declared = self.job and self.access.api.get("rayjobs", self.job)
        return str(self.job) if declared and run_id(declared) == run.id else run.id

    def runs(self, wanted: Collection[str] = ()) -> list[Run]:
        api, found = self.access.api, self._ray_jobs(wanted)
        runs = list(map(run_of, found))
        for job, run in zip(found, runs, strict=True):
            if run.status in ("queued", "starting") and (wait := quota_wait(api, job)):
                run.status, run.message = "failed" if wait.is_deactivated else "queued", wait.reason
        api.hide_secrets([job["spec"] for job in found[-1:]])
        quoting = [(job, run) for job, run in zip(found, runs, strict=True) if run.last_lines]
        for count, (job, run) in enumerate(reversed(quoting)):
            # The secrets of each run take requests to find, so the older ones go without their last lines.
            if count >= _QUOTED or doubt_of_secrets(api, job):
                run.last_lines = ""
        return runs

    def trouble(self, runs: list[Run]) -> str | None:
        api = self.access.api
        if self.is_scheduled:
            if not api.get("raycronjobs", str(self.job)):
                return "its RayCronJob is gone"
            if not (clock := api.find(f"/apis/batch/v1/namespaces/{api.namespace}/cronjobs/{self.job}")):
                return "it has no CronJob. Run `pulumi up --refresh`."
            edits = (
                each["time"] for each in clock["metadata"]["managedFields"] if each["operation"] == "Apply"
            )
            since = seconds_of(max(edits, default=clock["metadata"]["creationTimestamp"]))
            if missed := missed_time(clock["spec"]["schedule"], clock["spec"]["timeZone"], since, runs):
                return missed
        return operator_trouble(api) if self.cluster.owner == "job" else None

    def write_log(self, run: Run, write: Write, follow: bool, tail: int | None = None) -> None:
        RunLog(self.access, self.cluster, self._name_of(run), run_of).write(write, follow, tail)

    def start(self, run: str, job: JobPlan, order: Order) -> None:
        submit(self.access.api, run, job, order)

    def cancel(self, run: Run) -> None:
        api, name = self.access.api, self._name_of(run)
        api.patch("rayjobs", name, {"metadata": {"annotations": {CANCEL: "true"}}})
        for _ in poll(1, timeout=CANCEL_SECONDS):
            job = api.require("rayjobs", name)
            record, status = record_of(job), job.get("status", {})
            if status.get("jobDeploymentStatus") != "Running" and not (record and record.ended):
                return release_machines(api, job)
            if record and record.ended:
                return None
            # The runner would do this too, at its next look. A RayJob may also have no runner.
            with (
                contextlib.suppress(RayformError),
                self.access.dashboard_of(status["rayClusterName"]) as client,
            ):
                jobs.stop(client, status["jobId"], 5)
                if not record:
                    return None
        raise RayformError(f"Run {run.id} has been told to stop, and has not ended yet.")
