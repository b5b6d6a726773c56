"""Runs a small pod for each group of a cluster, and judges what they report."""

import json
import time
from collections.abc import Iterator
from typing import NamedTuple

from rayform.findings import failure, printable
from rayform.plan.kubernetes.objects import literal
from rayform.plan.kubernetes.rehearsal import LABEL, Act
from rayform.spec import HEAD
from rayform.steps.provider import Props, log
from rayform.support.bundle import rehearsal_command
from rayform.support.nested import Json, dig
from rayform.support.polling import poll
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.api import Api, Refused
from rayform.targets.kubernetes.diagnosis import SCHEDULING_GRACE, Diagnosis
from rayform.targets.kubernetes.problem import condition

_MARKER = "rayform-rehearsal "
_GRANT_SECONDS = 20


class Seen(NamedTuple):
    faults: list[tuple[str, str]]
    """Each has a cause and a fix."""
    untried: list[str]
    ray: str | None = None
    python: str | None = None


def rehearse(props: Props) -> None:
    access = KubernetesAccess.model_validate_json(props["access"])
    api, name = access.api, access.name
    acts = {group: Act.model_validate(act) for group, act in json.loads(props["acts"]).items()}
    own = {"labelSelector": f"{LABEL}={name}"}
    api.remove(api.path("pods"), **own)
    try:
        seen = _run(api, acts, time.monotonic() + props["timeout"])
    finally:
        api.remove(api.path("pods"), **own)
    untried = [
        f"Group {group}: rayform could not try {what}." for group in seen for what in seen[group].untried
    ]
    for sentence in (*props["untried"], *untried):
        log(printable(f"warning: Cluster {name}: {sentence}"))
    faults = [
        (group, *fault) for group in seen for fault in (*seen[group].faults, *_mismatches(acts, seen, group))
    ]
    if faults:
        causes = "\n".join(
            f"group {group}, image {_ray(acts[group].pod)['image']}: {cause}" for group, cause, _ in faults
        )
        title = f"Cluster {name} failed its rehearsal, so no accelerator was started and no worker stopped."
        raise failure(title, causes, " ".join(dict.fromkeys(fix for _, _, fix in faults)))
    if passed := [group for group in seen if seen[group].python]:
        log(f"pass    {name}/rehearsal: {', '.join(passed)}")


def _ray(pod: Json) -> Json:
    first: Json = pod["spec"]["containers"][0]
    return first


def _mismatches(acts: dict[str, Act], seen: dict[str, Seen], group: str) -> Iterator[tuple[str, str]]:
    head, own, parts = seen.get(HEAD), seen[group], acts[group].python_parts
    if not (head and head.python and own.python):
        return
    if head.ray and own.ray and head.ray != own.ray:
        yield f"it has Ray {own.ray}, and the head {head.ray}", "Give every group an image with the same Ray."
    if head.python.split(".")[:parts] != own.python.split(".")[:parts]:
        yield (
            f"it has Python {own.python}, and the head {head.python}",
            "Give every group an image with the same Python.",
        )


def _run(api: Api, acts: dict[str, Act], deadline: float) -> dict[str, Seen]:
    """It returns as soon as one group has failed, because another's image may take minutes to pull."""
    seen: dict[str, Seen] = {}
    names, diagnosis, start = {}, Diagnosis(api), time.monotonic()
    for group, act in acts.items():
        request = act.model_dump(exclude={"pod"}) | {"marker": _MARKER, "seconds": _GRANT_SECONDS}
        _ray(act.pod)["command"] = ["bash", "-c", literal(rehearsal_command(request))]
        try:
            names[group] = api.create(api.path("pods"), act.pod)["metadata"]["name"]
        except Refused as error:
            return {
                group: Seen(
                    [(f"its pod is refused: {error}", "Create what is named, or change the group.")], []
                )
            }
    for _ in poll(1, deadline=deadline):
        for group in sorted(names.keys() - seen.keys()):
            pod = api.require("pods", names[group])
            if found := _outcome(api, diagnosis, group, pod, time.monotonic() - start):
                seen[group] = found
        if len(seen) == len(names) or any(each.faults for each in seen.values()):
            return dict(sorted(seen.items()))
    late = Seen([("its pod has not ended in time", "If the image is large, raise `verify.timeout`.")], [])
    return {group: seen.get(group, late) for group in names}


def _outcome(api: Api, diagnosis: Diagnosis, group: str, pod: Json, waited: float) -> Seen | None:
    status, scheduled = pod["status"], condition(pod, "PodScheduled")
    if status.get("reason") == "Evicted" or "no space left on device" in json.dumps(status):
        return Seen([], ["its image, for which the node's disk has no room"])
    if (
        scheduled.get("status") == "False"
        and "persistentvolumeclaim" not in scheduled.get("message", "").lower()
    ):
        return (
            Seen([], ["its image, since no node without a taint has room"])
            if waited > SCHEDULING_GRACE
            else None
        )
    states = {each["name"]: each["state"] for each in status.get("containerStatuses", ())}
    if not states or any("waiting" in state for state in states.values()):
        # A container that has ended is no crash here.
        waiting = [each for each in status.get("containerStatuses", ()) if "waiting" in each["state"]]
        problem = diagnosis.of_pod(group, pod | {"status": status | {"containerStatuses": waiting}}, False)
        return Seen([(problem.cause, problem.fix)], []) if problem else None
    if not (ended := dig(states, _ray(pod)["name"], "terminated")):
        return None
    api.hide_secrets(pod["spec"])
    output = api.call(
        "GET", api.path("pods", f"{pod['metadata']['name']}/log"), container=_ray(pod)["name"], tailLines=20
    )
    if answer := output.decode(errors="replace").partition(_MARKER)[2]:
        return Seen(**json.JSONDecoder().raw_decode(answer)[0])
    said = api.log_tail(pod, _ray(pod)["name"]) or ended.get("message", "")
    return Seen(
        [(f"bash and Python do not start in it\n{said}".strip(), "Correct the group's `image` or `env`.")], []
    )
