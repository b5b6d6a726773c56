"""A RayJob's or a RayCronJob's spec, in the spec's words."""

import base64
from collections.abc import Mapping

from rayform import spec
from rayform.importer.block import Block
from rayform.importer.clusters import cluster_words
from rayform.importer.documents import embedded
from rayform.nested import Json, compact

# A job needs a cluster block. With a `clusterSelector` for a cluster of another stack, nothing is made of it.
_UNUSED_CLUSTER = {"auth": False, "networkPolicy": False, "head": {"runTasks": True}}


def code_words(environment: Json) -> Json | None:
    """None if the spec does not take this runtime environment."""
    others = {key: value for key, value in environment.items() if key != "working_dir"}
    folder = environment.get("working_dir")
    return compact(workingDir=folder, runtimeEnv=others) if folder is None or "://" in str(folder) else None


def cron_words(body: Block, clusters: Mapping[str, str]) -> Json:
    words = job_words(body.child("jobTemplate"), clusters) | {"schedule": body.take("schedule")}
    body.take("jobTemplate")
    body.move("timeZone", words, "timeZone", spec.Job)
    for key in list(body.data):
        body.drop(key, "Left out: a scheduled job's `overrides` reach only its runs.")
    return words


def job_words(body: Block, clusters: Mapping[str, str]) -> Json:
    """`clusters` has the new name of each imported RayCluster."""
    words: Json = {"entrypoint": body.text("entrypoint") or "true"}
    overrides: Json = {} if body.take("entrypoint") else {"entrypoint": None}
    if packed := body.text("runtimeEnv"):
        try:
            body.data["runtimeEnvYAML"] = base64.b64decode(packed).decode()
        except ValueError:
            raise body.refuse("runtimeEnv", "This is not base64.", "Use `runtimeEnvYAML`.") from None
        body.drop("runtimeEnv", "Decoded, as KubeRay no longer has this field.")
    if (code := code_words(embedded(body, "runtimeEnvYAML").data)) is not None:
        words |= code
        body.take("runtimeEnvYAML")
    body.drop_defaults(submissionMode="K8sJobMode", backoffLimit=0, ttlSecondsAfterFinished=0, suspend=False)
    if body.data.get("submitterPodTemplate"):
        overrides["submitterPodTemplate"] = {"$patch": "replace", **body.child("submitterPodTemplate").data}
        body.take("submitterPodTemplate")

    selected = body.child("clusterSelector").data
    if selected.keys() == {"ray.io/cluster"} and (name := clusters.get(str(selected["ray.io/cluster"]))):
        words["cluster"] = name
        body.take("clusterSelector")
    elif selected:
        words["cluster"] = _UNUSED_CLUSTER
        overrides = {
            "rayClusterSpec": None,
            "submitterPodTemplate": None,
            "shutdownAfterJobFinishes": False,
        } | overrides
    else:
        body.move("backoffLimit", words, "retries", spec.Job)
        body.move("activeDeadlineSeconds", words, "deadline", spec.Job, "s")
        words["cluster"] = cluster_words(body.child("rayClusterSpec"))
        body.take("rayClusterSpec")
        if body.data.get("shutdownAfterJobFinishes") is True:
            body.take("shutdownAfterJobFinishes")
        elif body.data.get("deletionStrategy"):
            overrides["shutdownAfterJobFinishes"] = False
        elif "shutdownAfterJobFinishes" not in body.data:
            body.note("The cluster is now torn down when the job ends.", "shutdownAfterJobFinishes")
    body.drop("rayClusterSpec", "Left out: KubeRay goes by the `clusterSelector`.")
    return words | compact(overrides=overrides | body.rest())
