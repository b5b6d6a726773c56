"""Follows a RayJob until it has started or, if asked, succeeded."""

import contextlib
import json
import time
from typing import NoReturn

from rayform.dashboard import jobs
from rayform.findings import RayformError, failure
from rayform.plan.teams.share import QUEUE, QUEUE_LABEL
from rayform.runner.kubernetes import CANCEL, RECORD, record_of
from rayform.runner.ray_api import AWAITS_RESOURCES
from rayform.steps.provider import Props, Provider, log
from rayform.support.nested import Json
from rayform.support.polling import poll, without_repeats
from rayform.targets.common.runs import PENDING_FIX
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.api import Api
from rayform.targets.kubernetes.bill import BilledProvider
from rayform.targets.kubernetes.diagnosis import is_ready
from rayform.targets.kubernetes.operator_checks import require_operator
from rayform.targets.kubernetes.problem import Problem
from rayform.targets.kubernetes.runs import REPORTED, quota_wait, release_machines, run_of
from rayform.targets.kubernetes.teams import queues
from rayform.targets.kubernetes.watch import POLL_SECONDS, snapshot_of


class RunProvider(BilledProvider):
    inputs = ("name", "revision", "until")

    def make(self, props: Props) -> Props:
        access, until = KubernetesAccess.model_validate_json(props["access"]), props["until"]
        require_operator(access.api, props.get("operatorNamespace"))
        if until == "scheduled":
            return {"status": until}
        run = _Run(access, props["name"], props["timeout"])
        return {"status": run.follow(until == "succeeded", json.loads(props.get("spec") or "{}"))}

    def delete(self, _id: str, _props: Props) -> None:
        with contextlib.suppress(RayformError):  # The deletion of the RayJob reports what is wrong.
            access = KubernetesAccess.model_validate_json(_props["access"])
            if _props["until"] != "scheduled" and (job := access.api.get("rayjobs", _props["name"])):
                _stop_if_pending(access, job)


class ScheduleProvider(Provider):
    """Deletes a resource that only the states of release ad74743 have."""


def _stop_if_pending(access: KubernetesAccess, job: Json) -> None:
    """KubeRay asks Ray to stop the job, which has no effect on one that has not started."""
    status = job.get("status", {})
    if status.get("jobStatus") == "PENDING" and "clusterSelector" in job["spec"]:
        with access.dashboard_of(status["rayClusterName"]) as client:
            jobs.stop(client, status["jobId"])


def _recreate(api: Api, job: Json, wanted: Json, timeout: float) -> None:
    """Deletes the RayJob and applies it again under the field manager of Pulumi's provider."""
    metadata = job["metadata"]
    manager = next(each["manager"] for each in metadata["managedFields"] if each["operation"] == "Apply")
    for mark in (REPORTED, RECORD, CANCEL):
        metadata["annotations"].pop(mark, None)
    fresh = {key: job[key] for key in ("apiVersion", "kind", "spec")}
    fresh["spec"].pop("suspend", None)
    fresh["metadata"] = {key: metadata[key] for key in ("name", "labels", "annotations")}
    if wanted:
        # The live spec has the selectors and tolerations of the flavor that Kueue gave the last run.
        fresh["spec"] = wanted
    # The deletion is in the foreground, so that the new RayJob does not find the old one's submitter.
    api.delete("rayjobs", metadata["name"], propagationPolicy="Foreground")
    for _ in poll(0.5, timeout=timeout):
        if not api.get("rayjobs", metadata["name"]):
            break
    api.apply(api.path("rayjobs", metadata["name"]), fresh, manager)


class _Run:
    def __init__(self, access: KubernetesAccess, name: str, timeout: float) -> None:
        self._access = access
        self._api, self._name, self._timeout = access.api, name, timeout
        self._diagnosis, self._job = access.diagnosis(), access.api.require("rayjobs", name)

    def follow(self, wait: bool, wanted: Json) -> str:
        """`wanted` is the spec of a job with a queue, as the stack declares it."""
        if REPORTED in self._job["metadata"]["annotations"]:
            _recreate(self._api, self._job, wanted, self._timeout)
        report = without_repeats(log)
        while True:
            # Only a start has a deadline, and each retry of the job gets a new one.
            for _ in poll(POLL_SECONDS, timeout=self._timeout):
                if (stage := self._stage(wait)) == "succeeded" or (stage != "starting" and not wait):
                    return stage
                report(f"{self._name}: {stage}")
                if stage != "starting":
                    break
            else:
                with contextlib.suppress(RayformError):
                    _stop_if_pending(self._access, self._job)
                self._fail(Problem("it did not start in time", PENDING_FIX))
            time.sleep(POLL_SECONDS)

    def _stage(self, wait: bool) -> str:
        """Returns starting, queued, started or succeeded. It raises if the job failed or cannot start."""
        job = self._job = self._api.require("rayjobs", self._name)
        status = job.get("status", {})
        stage = status.get("jobDeploymentStatus")
        if stage == "Complete" and status.get("jobStatus") == "SUCCEEDED":
            return "succeeded"
        if stage in ("Complete", "Failed", "ValidationFailed") or (run := run_of(job)).status == "stopped":
            self._fail(Problem(self._ending(job), "Correct the job. The next `pulumi up` runs it again."))
        # A run that has begun takes its own care of what happens to its machines.
        if run.has_begun and stage == "Running" and (wait or not run.has_ended):
            return "started"
        if not status.get("jobStatus") and (held := quota_wait(self._api, job)):
            if held.is_for_good:
                self._fail(Problem(held.reason, queues.FIX))
            return "starting" if held.is_about_to_end else "queued"
        if stage == "Suspended" and job["metadata"]["labels"].get(QUEUE_LABEL) == QUEUE:
            return "starting"  # Kueue has yet to make its Workload, or has just admitted it.
        if stage in ("Suspended", "Waiting"):  # It waits for Kueue, or in InteractiveMode for a user.
            return "queued"
        if not status.get("jobStatus") and (problem := self._obstacle(job)):
            self._fail(problem)
        if status.get("jobStatus") == "PENDING" and AWAITS_RESOURCES in status.get("message", ""):
            return "queued"
        # KubeRay sees a job fail before it marks the RayJob so, and that is then reported with the log.
        return "started" if status.get("jobStatus") in ("RUNNING", "SUCCEEDED") else "starting"

    def _submitters(self) -> list[Json]:
        selector = f"batch.kubernetes.io/job-name={self._name}"
        pods = self._api.items(self._api.path("pods"), labelSelector=selector)
        return sorted(pods, key=lambda pod: str(pod["metadata"]["creationTimestamp"]))[-1:]

    def _ending(self, job: Json) -> str:
        status = job["status"]
        # The job's own cluster may be gone by now, but the RayJob still holds its spec.
        name = status.get("rayClusterName")
        self._api.hide_secrets([job["spec"], name and self._api.get("rayclusters", name)])
        log = "".join(
            self._api.log_tail(pod, pod["spec"]["containers"][0]["name"]) for pod in self._submitters()
        )
        said = status.get("message", "").partition(", last available logs")[0]
        return f"{status.get('reason') or status.get('jobStatus')}: {said}\n{log}".strip()

    def _obstacle(self, job: Json) -> Problem | None:
        name = job.get("status", {}).get("rayClusterName")
        if not name or not (cluster := self._api.get("rayclusters", name)):
            return self._diagnosis.of_operator(job)
        if cluster["spec"].get("suspend"):
            return Problem(f"cluster {name} is suspended", "Remove its `suspend`.")
        snapshot = snapshot_of(cluster, self._api.pods(name))
        waiting = (
            pod for pod in self._submitters() if not is_ready(pod) and pod["status"]["phase"] == "Pending"
        )
        of_submitter = (self._diagnosis.of_pod("submitter", pod, room_is_coming=False) for pod in waiting)
        return snapshot.problem(self._diagnosis, snapshot.wanting) or next(of_submitter, None)

    def _fail(self, problem: Problem) -> NoReturn:
        try:  # A cluster of the job's own may have only half started.
            release_machines(self._api, self._job)
        except RayformError as error:
            log(f"{self._name}: Kueue may start the job again, since its Workload stays active. {error}")
        self._api.patch("rayjobs", self._name, {"metadata": {"annotations": {REPORTED: "true"}}})
        record = record_of(self._job)
        kept_out = [f"It has kept out a node: {text}" for text in (record.kept_out if record else ())]
        raise failure(f"Job {self._name} failed.", "\n".join([problem.cause, *kept_out]), problem.fix)
