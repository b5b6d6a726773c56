"""Reads the runs of a job from its RayJobs."""

import contextlib
from dataclasses import dataclass
from datetime import datetime

from rayform.dashboard.jobs import write_log
from rayform.findings import RayformError
from rayform.masking import mask
from rayform.nested import Json
from rayform.plan import JobPlan
from rayform.polling import poll
from rayform.targets.common.runs import Run, RunStatus, Write, status_of
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.logs import pod_log, shipped
from rayform.targets.kubernetes.run import REPORTED, quota_wait


def _status(job: Json) -> RunStatus:
    status = job.get("status", {})
    stage = status.get("jobDeploymentStatus")
    if stage in ("Failed", "ValidationFailed") or REPORTED in job["metadata"].get("annotations", {}):
        return "failed"
    return "queued" if stage in ("Suspended", "Waiting") else status_of(status.get("jobStatus") or "PENDING")


def _seconds(time: str | None) -> float | None:
    return datetime.fromisoformat(time).timestamp() if time else None


@dataclass
class KubernetesRuns:
    access: KubernetesAccess
    job: JobPlan
    scheduled: bool

    def _ray_jobs(self) -> list[Json]:
        api = self.access.api
        if not self.scheduled:
            return [api.require("rayjobs", self.job.name)]
        found = api.items(api.path("rayjobs"), labelSelector=f"ray.io/cronjob-name={self.job.name}")
        return sorted(found, key=lambda job: str(job["metadata"]["creationTimestamp"]))

    def runs(self) -> list[Run]:
        jobs = self._ray_jobs()
        self.access.api.hide_secrets([job["spec"] for job in jobs[-1:]])
        return list(map(self._run, jobs))

    def _run(self, job: Json) -> Run:
        status, message = _status(job), ""
        if status == "failed":
            message = mask(job.get("status", {}).get("message", "")).partition(", last available logs")[0]
        elif status in ("queued", "starting") and (wait := quota_wait(self.access.api, job)):
            status, message = "failed" if wait.is_deactivated else "queued", wait.reason
        return Run(
            id=job["metadata"]["name"],
            status=status,
            started=_seconds(job["metadata"]["creationTimestamp"]),
            ended=_seconds(job.get("status", {}).get("endTime")),
            message=message,
        )

    def trouble(self) -> str | None:
        is_gone = self.scheduled and not self.access.api.get("raycronjobs", self.job.name)
        return "its RayCronJob is gone" if is_gone else None

    def write_log(self, run: Run, write: Write, follow: bool) -> None:
        """Reads from the cluster while it runs, and then from the archive or the submitter's pod."""
        api = self.access.api
        for _ in poll(1):
            job = api.require("rayjobs", run.id)
            if not follow or _status(job) not in ("queued", "starting"):
                break
        status = job.get("status", {})
        cluster = (name := status.get("rayClusterName")) and api.get("rayclusters", name)
        api.hide_secrets([job["spec"], cluster])
        written: list[bool] = []

        def pass_on(text: str) -> None:
            written.append(True)
            write(text)

        if cluster and status.get("jobStatus"):
            try:
                with self.access.dashboard_of(name) as client:
                    if client.job(status["jobId"]):
                        write_log(client, status["jobId"], pass_on, follow)
            except RayformError:
                if written and _status(api.require("rayjobs", run.id)) == "running":
                    raise
        if not written:
            write(self._kept(run.id, status.get("jobId")))

    def _kept(self, name: str, submission: str | None) -> str:
        api = self.access.api
        pods = api.items(api.path("pods"), labelSelector=f"batch.kubernetes.io/job-name={name}")
        for pod in sorted(pods, key=lambda pod: str(pod["metadata"]["creationTimestamp"]), reverse=True):
            with contextlib.suppress(RayformError):  # Its node may be gone.
                return pod_log(api, pod["metadata"]["name"], pod["spec"]["containers"][0]["name"])
        if submission and (text := shipped(api, self.job.cluster, "jobs", f"job-driver-{submission}.log")):
            return text
        fix = "" if self.job.cluster.logs else " Set `rayform:logs` to keep logs after their pods are gone."
        raise RayformError(f"Run {name} has no log: it has not started, or its pods are gone.{fix}")
