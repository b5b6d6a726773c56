"""A stack's data and its account, under the real engine, on the stand-in AWS and with no Kubernetes."""

import pytest

from tests import running_work as work
from tests.aws_rig import empty_api
from tests.aws_rig.account import Account
from tests.harness import UNGATED
from tests.targets.aws import stand_in

pytestmark = [pytest.mark.engine, pytest.mark.slow]

OLD_KEY, NEW_KEY = (f"arn:aws:kms:us-east-1:111122223333:key/{name}" for name in ("1a", "2b"))
VALUES = {
    "target": {
        "kind": "aws",
        "region": "us-east-1",
        "eks": {"allow": ["10.0.0.0/8"]},
        "operator": {"install": False},
        "network": {"zones": ["use1-az6"]},
        "filesystems": {
            "checkpoints": {"kind": "lustre", "size": "2400Gi", "zone": "use1-az6"},
            "home": {"kind": "efs", "retain": False},
        },
        "buckets": {"datasets": {"kmsKey": OLD_KEY}, "scratch": {"retain": False}},
    },
    # Every step of a cluster needs Kubernetes. A schedule has none that an empty API cannot answer.
    "clusters": {},
    "jobs": {"nightly": {"entrypoint": "true", "schedule": "0 0 * * *", "cluster": {"workers": {"a": {}}}}},
    "verify": UNGATED,
}


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    return Account(stand_in.install(tmp_path_factory.mktemp("aws"), "aws", "kubernetes"))


@pytest.fixture(scope="module")
def shared(new_project, account):
    return new_project("newest", [account.folder], destroy=False, env=empty_api.env())


@pytest.fixture
def project(shared):
    shared.ensure(**VALUES)
    return shared


def _rename(target):
    target["filesystems"]["weights"] = target["filesystems"].pop("checkpoints")


@pytest.mark.parametrize(
    ("edit", "phrase"),
    [
        (lambda t: t["filesystems"]["checkpoints"].update(size="1200Gi"), "cannot shrink to"),
        (lambda t: t["filesystems"]["checkpoints"].update(zone="use1-az4"), "Its zone is use1-az6"),
        (_rename, "at $348 a month"),
        (lambda t: t["filesystems"].pop("home"), "File system home: It is deleted with all its data (fs-"),
        (lambda t: t["filesystems"].update(home={"kind": "lustre", "zone": "use1-az6"}), "Its kind is efs"),
        (lambda t: t["buckets"]["datasets"].update(kmsKey=NEW_KEY), f"would lose the key {OLD_KEY}"),
        (lambda t: t["buckets"]["scratch"].update(create=False), "Bucket scratch: It is deleted"),
    ],
    ids=["smaller", "zone", "renamed", "removed", "kind", "key", "no longer created"],
)
def test_an_update_that_would_lose_data_is_refused_even_with_the_override(project, account, edit, phrase):
    calls = account.calls

    with work.variables(project, **work.RESTART):
        work.refuses(project, work.edited(VALUES, lambda values: edit(values["target"])), phrase)

    assert account.calls == calls


def test_a_file_system_that_was_grown_by_hand_is_not_replaced_by_a_refresh(project, account):
    def resize(gib):
        with account.edit() as cloud:
            cloud.all("LustreFileSystem")[0]["storageCapacity"] = gib

    calls = account.calls
    resize(4800)
    project.pulumi("up", "--refresh", "--yes", "--skip-preview").failed("Give it the `size` that it has")
    resize(2400)
    project.pulumi("refresh", "--yes", "--skip-preview").ok()

    assert account.calls == calls


def test_another_accounts_credentials_are_refused(project, account):
    resources, calls = len(project.resources()), account.calls
    account.set(credentials="999988887777")
    try:
        for command in (["up"], ["refresh"], ["destroy"], ["destroy", "--refresh"]):
            project.pulumi(*command, "--yes", "--skip-preview").failed("999988887777")
            assert (len(project.resources()), account.calls) == (resources, calls), command
    finally:
        account.set(credentials="111122223333")


def test_what_is_retained_is_named_and_lets_the_rest_be_destroyed(project, account):
    (lustre,) = account.read().all("LustreFileSystem")
    values = work.edited(VALUES, lambda v: v["target"]["filesystems"].pop("checkpoints"))
    values["target"]["buckets"]["datasets"] |= {"kmsKey": NEW_KEY, "olderKmsKeys": OLD_KEY}

    project.configure(**values, removed=["checkpoints"])
    assert f"stays as {lustre['id']}, at $348 a month" in project.up().ok().output
    project.configure(**values)
    assert "outlives" not in project.up().ok().output

    output = project.destroy().ok().output
    assert f"outlives the stack: {lustre['id']}, at $348 a month, with its subnet and the VPC" in output
    assert "The bucket datasets outlives the stack: s3://datasets" in output
    assert ("scratch outlives" in output, "home outlives" in output) == (False, False)
    assert account.read().get("Subnet", lustre["subnetIds"])
