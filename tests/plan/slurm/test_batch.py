"""The batch script of a cluster on Slurm."""

import subprocess

import pytest

from rayform.plan.slurm import batch
from tests.stacks import cluster_of, findings_of

SITE = """
kind: slurm
account: nlp
timeLimit: 4h
options: {mail-type: END}
pools:
  a100: {partition: gpu, qos: high, timeLimit: 90s, nodes: 4, cpu: 64, memory: 512Gi, gpus: 8,
         gres: "gpu:a100:8,nvme:1", options: {exclusive: true}}
"""


def requests(cluster):
    script = batch.batch_script(cluster_of(cluster, SITE), "name")
    parts = script.partition("\n\n")[0].split("#SBATCH hetjob")
    return [{line.removeprefix("#SBATCH --") for line in part.splitlines()} for part in parts]


def test_a_group_takes_its_pools_nodes_and_the_head_the_targets_defaults():
    head, gpu = requests("workers: {gpu: {pool: a100}}")
    assert {"account=nlp", "time=240", "cpus-per-task=1", "mem=4096M", "mail-type=END"} <= head
    assert {"partition=gpu", "qos=high", "account=nlp", "time=2", "exclusive", "mail-type=END"} <= gpu
    assert {"nodes=4", "ntasks-per-node=1", "cpus-per-task=62", "gres=nvme:1,gpu:a100:8"} <= gpu


def test_small_replicas_may_share_nodes():
    _, gpu = requests(
        "workers: {gpu: {pool: a100, replicas: 6, cpu: 4, memory: 8Gi, gpus: 1}, none: {replicas: 0}}"
    )
    assert {"ntasks=6", "cpus-per-task=4", "mem-per-cpu=2048M", "gpus-per-task=a100:1", "gres=nvme:1"} <= gpu


def test_the_script_is_sound_bash_that_never_sleeps_whatever_the_text():
    cluster = r"""{env: {A: "\nEND\ntouch x '"}, python: "~/it's/python", workers: {a: {}}}"""
    script = batch.batch_script(cluster_of(cluster, "{kind: slurm, setup: [\"echo 'hi' # there\"]}"), "name")
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    assert (script.splitlines().count("END"), "sleep" in script) == (2, False)


@pytest.mark.parametrize(
    "key", ['account: "a\\nrm x"', "partition: a b", "ssh: -oProxyCommand=x", "directory: here"]
)
def test_text_that_could_leave_its_place_is_refused(key):
    assert [finding.rule for finding in findings_of("workers: {a: {}}", f"{{kind: slurm, {key}}}")] == [
        "invalid-value"
    ]


@pytest.mark.parametrize(
    ("key", "restarts"),
    [("ssh: other", False), ("queueTimeout: 1m", False), ("qos: a", True), ("setup: x", True)],
)
def test_only_what_the_allocation_is_made_from_replaces_it(key, restarts):
    before, after = (
        batch.revision(cluster_of("workers: {a: {}}", f"{{kind: slurm, {k}}}")) for k in ("", key)
    )
    assert (before != after) == restarts


def test_a_schedule_is_refused():
    job = {"schedule": "0 0 * * *"}
    found = findings_of("workers: {a: {}}", "kind: slurm", jobs={"j": {"entrypoint": "true", **job}})
    assert [finding.rule for finding in found] == ["not-on-target"]


@pytest.mark.parametrize("key", ["account: a", "qos: a", "options: {reservation: a}"])
def test_no_group_is_charged_to_the_pool_of_an_earlier_one(key):
    pools = f"pools: {{p: {{partition: x, nodes: 1, cpu: 8, memory: 32Gi, {key}}}}}"

    def rules(workers, own=""):
        return [
            found.rule for found in findings_of(f"workers: {workers}", f"{{kind: slurm, {pools}, {own}}}")
        ]

    assert rules("{a: {pool: p}, b: {}}") == ["inherited-setting"]
    assert rules("{a: {pool: p}}") == []
    assert rules("{a: {pool: p}, b: {}}", key) == []
