"""The disk on which Valkey keeps the head's state."""

import pytest

from rayform.plan.kubernetes.rules import storage
from rayform.targets.kubernetes.target import render
from tests.stacks import plan_of

DEFAULT = {"metadata": {"name": "a", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}}
OTHER = {"metadata": {"name": "gp2"}}


def plan(store):
    return plan_of({"workers": {"a": {}}, "faultTolerance": store})


def volume(phase, **spec):
    return {"spec": spec, "status": {"phase": phase}}


@pytest.mark.parametrize(
    ("store", "size", "storage_class"),
    [
        (True, "10Gi", None),
        ({"storage": {"storageClass": "fast"}}, "10Gi", "fast"),
        ({"storage": {"size": "1Gi"}}, "1Gi", None),
    ],
)
def test_valkey_writes_to_a_claim(store, size, storage_class):
    objects = {item["kind"]: item for item in render(plan(store))}

    claim, pod = objects["PersistentVolumeClaim"], objects["Deployment"]["spec"]["template"]["spec"]
    assert claim["spec"]["resources"] == {"requests": {"storage": size}}
    assert claim["spec"].get("storageClassName") == storage_class
    assert {"name": "data", "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}} in pod[
        "volumes"
    ]


@pytest.mark.parametrize("store", [{"storage": False}, {"address": "redis:6379"}])
def test_there_is_no_claim_without_a_disk_or_for_another_server(store):
    assert "PersistentVolumeClaim" not in [item["kind"] for item in render(plan(store))]
    assert list(storage.state_disk_findings(plan(store), "ray", [], [])) == []


@pytest.mark.parametrize(
    ("name", "classes", "volumes", "words"),
    [
        (None, [], [], "no default StorageClass.\n  Install one."),
        (None, [OTHER], [volume("Released")], "Set `storage.storageClass` to one of gp2."),
        ("fast", [DEFAULT], [], "has no StorageClass fast."),
        (None, [], [volume("Bound", claimRef={"namespace": "other", "name": "main-valkey"})], "no default"),
        (None, [], [volume("Bound", claimRef={"namespace": "ray", "name": "main-valkey"})], None),
        (None, [OTHER, DEFAULT], [], None),
        ("gp2", [OTHER], [], None),
        ("manual", [], [volume("Available", storageClassName="manual")], None),
    ],
)
def test_a_claim_that_would_never_bind_is_refused(name, classes, volumes, words):
    found = storage.state_disk_findings(plan({"storage": {"storageClass": name}}), "ray", classes, volumes)
    assert [words in str(finding) for finding in found] == ([True] if words else [])
