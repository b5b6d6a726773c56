from collections import Counter
from dataclasses import replace

import pytest

from rayform.findings import RayformError
from rayform.plan.changes.decision import assumed, changes
from rayform.plan.changes.holds import holds
from rayform.plan.changes.model import SeenCluster, Work
from tests.plan.changes.updates import KUBERNETES, footprint_of, values_of

STACK = values_of(KUBERNETES, "jobs: {train: {entrypoint: python train.py}}")
RESTART = "clusters: {main: {env: {A: b}}}"
RUN, DRIVER = Work("train-1", "train"), Work("driver-2")


def held(work, *edits, before=STACK, override=None, also=()):
    """`work` is what every cluster answers, or the error that it raises."""

    def ask(cluster):
        if isinstance(work, Exception):
            raise work
        return work

    wanted, seen = footprint_of(before, *edits), assumed(footprint_of(before))
    seen = replace(seen, values=before, clusters=(*seen.clusters, *also))
    return [(str(hold), hold.policy) for hold in holds(changes(wanted, seen), wanted, seen, ask, override)]


def test_a_restart_is_held_only_by_work():
    assert held([RUN, DRIVER], RESTART) == [("Cluster main runs driver-2, train-1", "refuse")]
    assert held([], RESTART) == []


def test_a_cluster_is_not_asked_if_the_update_ends_nothing():
    assert held(AssertionError(), "clusters: {main: {workers: {cpu: {replicas: 4}}}}") == []


def test_a_cluster_that_cannot_be_asked_may_be_busy():
    assert held(RayformError("No answer."), RESTART) == [("Cluster main may be running jobs", "refuse")]


def test_a_long_list_of_work_is_cut_short():
    assert held([Work(name) for name in "gfedcba"], RESTART) == [
        ("Cluster main runs a, b, c, d, e and 2 more", "refuse")
    ]


def test_the_same_update_may_set_the_policy_and_the_variable_overrides_it():
    edits = (RESTART, "clusters: {main: {whenBusy: wait}}")

    assert held([DRIVER], *edits) == [("Cluster main runs driver-2", "wait")]
    assert held([DRIVER], *edits, override="restart") == [("Cluster main runs driver-2", "restart")]


@pytest.mark.parametrize(("deployed", "policy"), [(None, "refuse"), ("wait", "wait"), ("restart", "restart")])
def test_a_removed_cluster_goes_by_the_policy_that_it_was_deployed_with(deployed, policy):
    before = values_of(KUBERNETES, {"clusters": {"main": {"whenBusy": deployed}, "other": {}}})

    assert held([DRIVER], "clusters: {main: null}", before=before) == [("Cluster main runs driver-2", policy)]


def test_a_cluster_does_not_wait_for_a_job_that_the_same_update_removes():
    assert held([RUN], RESTART, "jobs: null") == []
    assert held([RUN, DRIVER], RESTART, "jobs: null") == [("Cluster main runs driver-2", "refuse")]


def test_a_changed_job_is_held_only_by_its_own_runs_and_by_its_own_policy():
    edit = "jobs: {train: {retries: 1, whenBusy: wait}}"

    assert held([RUN, DRIVER], edit, "clusters: {main: {whenBusy: restart}}") == [
        ("Job train runs train-1", "wait")
    ]
    assert held([DRIVER], edit) == []


def test_a_cluster_does_not_wait_for_a_job_that_may_restart():
    assert held([RUN], RESTART, "jobs: {train: {retries: 1, whenBusy: restart}}") == [
        ("Job train runs train-1", "restart")
    ]


def test_a_renamed_job_is_held_by_its_run_under_the_old_name():
    renamed = "jobs: {train: null, fit: {entrypoint: python train.py}}"

    assert held([RUN], renamed) == [("Job fit runs train-1", "refuse")]


def test_a_job_whose_cluster_does_not_answer_can_be_removed_with_its_machines():
    before = values_of(
        "target: {kind: aws, region: us-east-1, pools: {cpu: {instanceType: m7i.4xlarge}}}",
        "jobs: {train: {entrypoint: 'true', cluster: {head: {pool: cpu}}}}",
        "services: {chat: {applications: {app: {importPath: 'chat:app'}}}}",
    )
    given = {"before": before, "also": [SeenCluster("job", "train", Counter({("head", "any"): 1}))]}
    silence = RayformError("No answer.")

    assert held(silence, "target: {pools: {cpu: {disk: 300Gi}}}", **given) == [
        ("Job train may be running jobs", "refuse")
    ]
    assert held(silence, "target: {pools: null}", "jobs: null", **given) == []
