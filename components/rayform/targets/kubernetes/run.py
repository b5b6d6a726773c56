"""Follows a RayJob until it has started or, if asked, succeeded."""

import time
from typing import NoReturn

from rayform.dynamic import Props, Provider, log
from rayform.findings import failure
from rayform.nested import Json
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.api import Api
from rayform.targets.kubernetes.diagnosis import Problem, is_ready
from rayform.targets.kubernetes.operator_checks import require_operator
from rayform.targets.kubernetes.watch import POLL_SECONDS, snapshot_of

# On a RayJob whose failure has failed an update. The next update runs it again.
REPORTED = "rayform.io/failure-reported"


class RunProvider(Provider):
    inputs = ("name", "revision", "until")

    def make(self, props: Props) -> Props:
        access, until = KubernetesAccess.model_validate_json(props["access"]), props["until"]
        require_operator(
            access.api, props.get("operatorNamespace"), "RayCronJob" if until == "scheduled" else None
        )
        if until == "scheduled":
            return {"status": until}
        return {"status": _Run(access, props["name"], props["timeout"]).follow(wait=until == "succeeded")}


def _again(api: Api, job: Json, timeout: float) -> None:
    """Makes the RayJob anew, as Pulumi's provider made it."""
    metadata = job["metadata"]
    manager = next(
        fields["manager"] for fields in metadata["managedFields"] if fields["operation"] == "Apply"
    )
    del metadata["annotations"][REPORTED]
    fresh = {key: job[key] for key in ("apiVersion", "kind", "spec")}
    fresh["spec"].pop("suspend", None)
    fresh["metadata"] = {key: metadata[key] for key in ("name", "labels", "annotations")}
    # In the foreground, so that the new one does not find the old one's submitter.
    api.delete("rayjobs", metadata["name"], propagationPolicy="Foreground")
    deadline = time.monotonic() + timeout
    while api.get("rayjobs", metadata["name"]) and time.monotonic() < deadline:
        time.sleep(0.5)
    api.apply(api.path("rayjobs", metadata["name"]), fresh, manager)


class _Run:
    def __init__(self, access: KubernetesAccess, name: str, timeout: float) -> None:
        self._api, self._name, self._timeout = access.api, name, timeout
        self._diagnosis = access.diagnosis()

    def follow(self, wait: bool) -> str:
        if REPORTED in (job := self._api.require("rayjobs", self._name))["metadata"]["annotations"]:
            _again(self._api, job, self._timeout)
        said, deadline = "", time.monotonic() + self._timeout
        while True:
            job = self._api.require("rayjobs", self._name)
            status = job.get("status", {})
            stage = status.get("jobDeploymentStatus")
            if stage == "Complete" and status.get("jobStatus") == "SUCCEEDED":
                return "succeeded"
            if stage in ("Complete", "Failed", "ValidationFailed"):
                self._fail(
                    job, Problem(self._ending(job), "Correct the job. The next `pulumi up` runs it again.")
                )
            is_held = stage in ("Suspended", "Waiting")  # For Kueue, or in InteractiveMode for a user.
            now = "queued" if is_held else "started" if status.get("jobStatus") else "starting"
            if now != "starting":
                if not wait:
                    return now
                deadline = time.monotonic() + self._timeout  # For the start of a retry.
            elif problem := self._obstacle(job):
                self._fail(job, problem)
            elif time.monotonic() > deadline:
                self._fail(
                    job,
                    Problem("it did not start in time", "Raise `verify.timeout`, if it only needs longer."),
                )
            if now != said:
                log(f"{self._name}: {(said := now)}")
            time.sleep(POLL_SECONDS)

    def _submitters(self) -> list[Json]:
        pods = self._api.items(
            self._api.path("pods"), labelSelector=f"batch.kubernetes.io/job-name={self._name}"
        )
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

    def _fail(self, job: Json, problem: Problem) -> NoReturn:
        # Suspending it frees the machines of a cluster of its own that only half started.
        stop = {"suspend": True} if "rayClusterSpec" in job["spec"] else {}
        self._api.patch(
            "rayjobs", self._name, {"metadata": {"annotations": {REPORTED: "true"}}, "spec": stop}
        )
        raise failure(f"Job {self._name} failed.", problem.cause, problem.fix)
