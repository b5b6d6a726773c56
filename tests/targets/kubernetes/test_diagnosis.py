"""How long the gate waits before a pod's symptom fails it, for cases that the testbed cannot stage."""

import pytest

from rayform.targets.kubernetes import diagnosis
from rayform.targets.kubernetes.api import Refused


class Api:
    namespace = "ray"

    def __init__(self, *reasons):
        self.reasons = reasons

    def events(self, item):
        return [{"reason": reason, "message": "as the event says"} for reason in self.reasons]

    def items(self, path, **query):
        raise Refused(404, "the server could not find the requested resource")

    def get(self, kind, name):
        return {"status": {"phase": "Pending"}}


def pod(**status):
    volumes = [{"persistentVolumeClaim": {"claimName": "data"}}]
    return {
        "metadata": {"uid": "1", "name": "p"},
        "spec": {"volumes": volumes, "containers": [{}]},
        "status": status,
    }


def unschedulable(message):
    return pod(
        conditions=[
            {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        ]
    )


def waiting(reason, message):
    state = {"waiting": {"reason": reason, "message": message}}
    return pod(containerStatuses=[{"image": "i", "ready": False, "state": state, "lastState": {}}])


def seconds_until_certain(monkeypatch, doctor, subject):
    def is_certain(second):
        monkeypatch.setattr(diagnosis.time, "monotonic", lambda: second)
        return doctor.of_pod("a", subject, room_is_coming=False)

    return next(filter(is_certain, range(900)), None)


FULL = unschedulable("0/3 nodes are available: 3 Insufficient cpu.")
UNBOUND = unschedulable("pod has unbound immediate PersistentVolumeClaims")


@pytest.mark.parametrize(
    ("subject", "events", "certain_after"),
    [
        (FULL, [], 20),
        (FULL, ["TriggeredScaleUp", "FailedScheduling"], None),
        (FULL, ["Nominated"], None),
        (FULL, ["TriggeredScaleUp", "NotTriggerScaleUp"], 20),
        (unschedulable('0/3 nodes are available: persistentvolumeclaim "data" not found.'), [], 3),
        (UNBOUND, ["Provisioning"], None),
        (UNBOUND, ["ProvisioningFailed"], 75),
        (waiting("ErrImagePull", "manifest unknown"), [], 0),
        (waiting("ImagePullBackOff", "i/o timeout"), [], 45),
        (waiting("InvalidImageName", "bad"), [], 0),
        (waiting("CreateContainerConfigError", 'secret "s" not found'), [], 20),
        (waiting("ContainerCreating", ""), ["Pulling"], None),
        (waiting("ContainerCreating", ""), ["FailedMount"], 75),
    ],
)
def test_a_symptom_fails_the_gate_only_after_its_grace_period(monkeypatch, subject, events, certain_after):
    assert seconds_until_certain(monkeypatch, diagnosis.Diagnosis(Api(*events)), subject) == certain_after


class WithKarpenter(Api):
    def __init__(self, events, claims, others=None):
        self.events, self.claims, self.others = lambda item: events, claims, others or {}

    def items(self, path, **query):
        if isinstance(self.claims, int):
            raise Refused(self.claims, "no")
        return self.claims if path.endswith("nodeclaims") else self.others.get(path.split("/")[-1], [])


def claim(taints=(), **launched):
    status = {"conditions": [{"type": "Launched", "reason": "AwaitingReconciliation", **launched}]}
    return {"metadata": {"name": "c"}, "spec": {"taints": taints}, "status": status}


REFUSAL = {
    "reason": "FailedScheduling",
    "message": "Failed to schedule pod, all available instance types exceed limits for nodepool",
}
UNAUTHORIZED = claim(reason="Unauthorized", message="User is not authorized to perform this operation")


@pytest.mark.parametrize(
    ("is_marked", "events", "claims", "certain_after"),
    [
        (True, [REFUSAL], [], 20),
        (True, [REFUSAL], 403, 20),
        (True, [REFUSAL], [claim()], None),
        (
            True,
            [REFUSAL | {"message": "Failed to schedule pod, no instance type has the required offering"}],
            [],
            330,
        ),
        (True, [], [claim([{"key": "others", "effect": "NoSchedule"}])], 330),
        (True, [], 403, None),
        (True, [], 404, 60),
        (True, [{"reason": "NotTriggerScaleUp"}], [claim()], None),
        (True, [], [], 60),
        (True, [{"reason": "Nominated"}], [], 330),
        (True, [{"reason": "Nominated"}], [UNAUTHORIZED], 45),
        (True, [], [UNAUTHORIZED, claim()], None),
        (False, [], [claim()], None),
        (False, [REFUSAL], [], 300),
        (False, [{"reason": "TriggeredScaleUp"}, REFUSAL], [], None),
    ],
)
def test_karpenters_silence_and_old_refusals_fail_no_pod(
    monkeypatch, is_marked, events, claims, certain_after
):
    subject = unschedulable("0/3 nodes are available")
    subject["metadata"]["annotations"] = {"rayform.io/provisioner": "karpenter"} if is_marked else {}
    doctor = diagnosis.Diagnosis(WithKarpenter(events, claims), nodes_boot=True)

    assert seconds_until_certain(monkeypatch, doctor, subject) == certain_after


@pytest.mark.parametrize(
    ("name", "at", "certain_after"),
    [("own", "10:00:10", 330), ("own", "09:59:05", 330), ("own", "09:50:00", 20), ("others", "10:00:10", 20)],
)
def test_a_shortage_is_waited_for_although_the_refusal_is_of_another_node_pool(
    monkeypatch, name, at, certain_after
):
    subject = unschedulable("0/3 nodes are available")
    subject["metadata"]["annotations"] = {"rayform.io/provisioner": "karpenter"}
    subject["metadata"]["creationTimestamp"] = "2026-01-05T10:00:00Z"
    pools = [
        {"metadata": {"name": pool}, "spec": {"template": {"spec": {"taints": taints}}}}
        for pool, taints in (("own", []), ("others", [{"key": "others", "effect": "NoSchedule"}]))
    ]
    events = [{"involvedObject": {"name": name}, "lastTimestamp": f"2026-01-05T{at}Z"}]
    doctor = diagnosis.Diagnosis(WithKarpenter([REFUSAL], [], {"nodepools": pools, "events": events}))

    assert seconds_until_certain(monkeypatch, doctor, subject) == certain_after


@pytest.mark.parametrize(
    ("unready_since", "is_gate", "certain_after"),
    [("10:07:00", True, 45), ("10:07:00", False, None), ("10:00:00", True, None), ("09:59:00", True, None)],
)
def test_only_the_gate_minds_a_pod_that_was_ready_once(monkeypatch, unready_since, is_gate, certain_after):
    state = {"running": {"startedAt": "2026-01-05T10:00:00Z"}}
    subject = pod(
        conditions=[
            {"type": "Ready", "status": "False", "lastTransitionTime": f"2026-01-05T{unready_since}Z"}
        ],
        containerStatuses=[{"ready": False, "state": state, "lastState": {}}],
    )
    doctor = diagnosis.Diagnosis(Api("Unhealthy"))
    doctor.must_stay_ready = is_gate

    assert seconds_until_certain(monkeypatch, doctor, subject) == certain_after


# These are the last lines of `ray start` in Ray 2.61.
NO_HEAD = "Exception: No node info found for head node in GCS. Did the head node or gcs start successfully?"
TIMED_OUT = "Exception: The current node timed out during startup. This could happen because some of the"


@pytest.mark.parametrize("policy", ["Always", "Never"])
@pytest.mark.parametrize(
    ("logs", "certain_at", "fix"),
    [
        (["Error: No such option: --colour"], 2, "`rayStartParams`"),
        ([TIMED_OUT], 3, "`cpu`"),
        ([NO_HEAD], None, ""),
        ([NO_HEAD, NO_HEAD, TIMED_OUT], 5, "`cpu`"),
    ],
    ids=["a bad option", "a slow start", "no head", "no head, and then a slow start"],
)
def test_how_many_exits_make_a_crash_loop(policy, logs, certain_at, fix):
    api = Api()
    doctor = diagnosis.Diagnosis(api)

    def problem_at(exits):
        api.log_tail = lambda *_: logs[min(exits, len(logs)) - 1]
        uid, restarts = (str(exits), 0) if policy == "Never" else ("1", exits - 1)
        state = {"terminated": {"exitCode": 1}}
        container = {"name": "ray", "ready": False, "restartCount": restarts, "state": state, "lastState": {}}
        spec = {"restartPolicy": policy, "containers": [{"name": "ray"}]}
        exited = pod(containerStatuses=[container]) | {"metadata": {"uid": uid}, "spec": spec}
        return doctor.of_pod("a", exited, room_is_coming=False)

    problems = {exits: problem for exits in range(1, 9) if (problem := problem_at(exits))}

    assert min(problems, default=None) == certain_at
    assert all(fix in problem.fix for problem in problems.values())
