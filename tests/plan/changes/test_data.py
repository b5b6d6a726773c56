from dataclasses import replace

import pytest

from rayform.plan.aws import policies
from rayform.plan.changes.decision import assumed, changes
from tests.plan.changes.updates import KUBERNETES, footprint_of, lines, listed, plan_of, values_of

CLAIM = values_of(KUBERNETES, "clusters: {main: {mounts: {/data: {claim: data, create: {size: 20Gi}}}}}")
AWS = """
target:
  kind: aws
  region: us-east-1
  filesystems: {scratch: {kind: lustre, zone: use1-az6, size: 2400Gi}}
  buckets: {results: {write: main, kmsKey: "arn:aws:kms:us-east-1:111122223333:key/first"}}
clusters: {main: {mounts: {/scratch: {claim: scratch}}}, other: {}}
"""
FIRST, SECOND = (f"arn:aws:kms:us-east-1:111122223333:key/{name}" for name in ("first", "second"))
UNMOUNTED = "clusters: {main: {mounts: null}}"


def mount(text):
    return f"clusters: {{main: {{mounts: {{/data: {text}}}}}}}"


def of_data(before, *edits):
    """Each change to data, and whether it is refused."""
    found = [change for change in listed(before, *edits) if change.kind not in ("cluster", "pool")]
    return list(zip(lines(found), (bool(change.way_on) for change in found), strict=True))


def test_a_retained_claim_leaves_only_if_that_is_meant_or_the_pods_still_mount_it():
    leaves = "nothing: Claim data: It leaves the stack with its data, and stays as data."

    assert of_data(CLAIM, UNMOUNTED) == [(leaves, True)]
    assert of_data(CLAIM, UNMOUNTED, "removed: [data]") == [(leaves, False)]
    assert of_data(CLAIM, mount("{create: null}")) == [(leaves, False)]


def test_any_other_claim_is_deleted_only_if_that_is_meant():
    before = values_of(CLAIM, mount("{create: {retain: false}}"))
    deleted = "deletes data: Claim data: It is deleted with all its data (data)."

    assert of_data(before, UNMOUNTED) == of_data(before, mount("{create: null}")) == [(deleted, True)]
    assert of_data(before, UNMOUNTED, "removed: [data]") == [(deleted, False)]


def test_a_claim_is_known_by_its_name_and_not_by_its_cluster_or_path():
    moved = "clusters: {main: null, other: {mounts: {/there: {claim: data, create: {size: 20Gi}}}}}"

    assert of_data(CLAIM, moved) == []


@pytest.mark.parametrize(
    ("edit", "text"),
    [
        (mount("{create: {size: 10Gi}}"), "It has 20Gi, and cannot shrink to 10Gi with its data."),
        (
            mount("{create: {storageClass: fast}}"),
            "Its storageClass is unset, and its data cannot move to fast.",
        ),
        ("target: {namespace: other}", "Its namespace is ray, and its data cannot move to other."),
    ],
)
def test_an_edit_that_would_replace_a_claim_is_refused_even_if_it_is_listed_as_removed(edit, text):
    assert of_data(CLAIM, edit, "removed: [data]") == [
        (f"deletes data: Claim data: {text}", True),
        ("nothing: Claim data: The stack creates it, and also lets it go at any later update.", True),
    ]


def test_data_may_grow():
    assert listed(CLAIM, mount("{create: {size: 30Gi}}")) == []
    assert listed(AWS, "target: {filesystems: {scratch: {size: 4800Gi}}}") == []


def test_a_file_system_cannot_move_and_shows_its_price_when_it_leaves():
    assert of_data(AWS, "target: {filesystems: {scratch: {zone: use1-az4}}}") == [
        (
            "deletes data: File system scratch: Its zone is use1-az6, and its data cannot move to use1-az4.",
            True,
        )
    ]
    assert of_data(AWS, "target: {filesystems: null}", UNMOUNTED, "removed: [scratch]") == [
        (
            "nothing: File system scratch: It leaves the stack with its data, and stays as scratch, "
            "at $348 a month.",
            False,
        )
    ]


def test_another_throughput_interrupts_only_the_clusters_that_mount_the_file_system():
    seen = assumed(footprint_of(AWS))
    main, other = seen.clusters
    seen = replace(seen, clusters=(replace(main, claims=frozenset({"scratch"})), other))

    (change,) = changes(footprint_of(AWS, "target: {filesystems: {scratch: {throughput: 250}}}"), seen)

    assert (change.effect, change.way_on) == ("stops", None)
    assert change.path == ("target", "filesystems", "scratch", "throughput")
    assert [cluster.name for cluster in change.interrupts] == ["main"]


def test_the_pods_keep_a_buckets_older_key_until_it_is_listed_as_removed():
    def bucket(**keys):
        return {"target": {"buckets": {"results": keys}}}

    lost = f"The pods would lose the key {FIRST}, and so every object that it encrypts."
    assert of_data(AWS, bucket(kmsKey=SECOND)) == [(f"deletes data: Bucket results: {lost}", True)]
    assert listed(AWS, bucket(kmsKey=SECOND), {"removed": [FIRST]}) == []

    kept = bucket(kmsKey=SECOND, olderKmsKeys=FIRST)
    assert listed(AWS, kept) == []
    target = plan_of(AWS, kept).target
    granted = {each["Action"][0]: each["Resource"] for each in policies.buckets(target, "main")["Statement"]}
    assert granted["kms:Decrypt"] == [FIRST, SECOND]
    assert policies.buckets(target, "other") is None


def test_what_the_stack_still_uses_is_not_deleted_even_if_it_is_listed_as_removed():
    before = values_of(AWS, "target: {buckets: {results: {retain: false}}}")

    (change,) = listed(before, "target: {buckets: {results: {create: false}}}", "removed: [results]")

    assert change.effect == "deletes data"
    assert change.way_on.startswith("Undo that, since the stack still uses it.")


@pytest.mark.parametrize(
    ("grants", "is_lost"),
    [
        ("{write: [main, other]}", False),
        ("{write: null, read: main}", True),
        ("{write: null, prefixes: {runs: {write: main}}}", True),
    ],
)
def test_a_cluster_that_loses_access_to_a_bucket_is_interrupted(grants, is_lost):
    found = [
        each for each in listed(AWS, f"target: {{buckets: {{results: {grants}}}}}") if each.kind == "bucket"
    ]

    assert [[seen.name for seen in change.interrupts] for change in found] == ([["main"]] if is_lost else [])
