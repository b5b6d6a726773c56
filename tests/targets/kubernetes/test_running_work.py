"""With default settings, no update ends work or loses data on Kubernetes."""

import json
from pathlib import Path

import pytest
import yaml

from tests import running_work as work
from tests.aws_rig import empty_api
from tests.harness import FAST_STOP, ONE_NODE, SMALL, UNGATED, eventually
from tests.targets.kubernetes.stack import Stack

pytestmark = [pytest.mark.testbed, pytest.mark.slow]

CLAIM = {"size": "1Gi", "accessMode": "ReadWriteOnce", "retain": False}
MAIN = {
    **FAST_STOP,
    "head": {"objectStore": {"size": "100Mi"}},
    "workers": {"a": SMALL},
    "mounts": {"/data": {"claim": "data", "create": CLAIM}},
    "expose": {"dashboard": {"type": "NodePort", "nodePort": 30765}},
}


@pytest.fixture(scope="module")
def shared(kuberay, new_project):
    project = new_project("newest", kuberay.programs)
    return Stack(
        project, kuberay, "rayform-work", clusters={"main": MAIN}, jobs={"train": work.write_job(project)}
    )


def deploy(stack, values, **env):
    stack.project.configure(**values)
    with work.variables(stack.project, **env):
        return stack.project.up().ok()


@pytest.fixture
def values(shared):
    values = json.loads(json.dumps(shared.reset().values | {"verify": UNGATED}))
    if shared.project.deployed != values:
        deploy(shared, values, **work.RESTART)
        shared.wait_for_pods()
    if "by-hand" not in work.running_jobs(shared.project):
        work.submit(shared.project)
    return values


def on_head(stack, *command):
    (head,) = stack.pods("headgroup")
    return stack.kubectl("exec", head, "-c", "ray-head", "--", *command)


def test_each_update_that_would_end_work_is_refused(shared, values):
    pods = shared.pods()

    # A claim holds a removal back too, and has tests of its own.
    work.refuses_each_edit(shared.project, values, on_removal={"removed": ["data"]})
    moved = work.edited(values, lambda v: v["target"].update(namespace="rayform-elsewhere"))
    work.refuses(shared.project, moved, "Its namespace is rayform-work, and its data cannot move")

    assert shared.pods() == pods


def test_what_the_new_pods_need_is_looked_up_before_the_old_ones_go(shared, values):
    pods, main = shared.pods(), values["clusters"]["main"]
    shared.kubectl("create", "secret", "generic", "hub", "--from-literal=other=x")
    shared.kubectl("create", "service", "nodeport", "theirs", "--tcp=80", "--node-port=30766")
    main["env"] = {"HF_TOKEN": {"secret": "hf", "key": "token"}, "HUB": {"secret": "hub", "key": "token"}}
    main["mounts"]["/models"] = {"claim": "models"}
    main["head"]["podTemplate"] = {"spec": {"serviceAccountName": "trainer"}}
    main["expose"]["dashboard"]["nodePort"] = 30766

    with work.variables(shared.project, **work.RESTART):
        work.refuses(
            shared.project,
            values | {"monitoring": {"namespace": "metrics"}},
            "clusters.main.env.HF_TOKEN",
            "has no Secret hf, which the new pods need",
            "The Secret hub has no key token",
            "has no PersistentVolumeClaim models",
            "has no ServiceAccount trainer",
            "no CRD for PodMonitor",
            "rayform-work/theirs has node port 30766",
        )

    assert shared.pods() == pods
    shared.kubectl("delete", "secret/hub", "service/theirs")


def test_a_stack_stays_with_its_kubernetes_cluster(shared, values, tmp_path):
    """The stack names no context, and the user switches to that of another cluster."""
    project, file = shared.project, tmp_path / "kubeconfig"
    kubeconfig = yaml.safe_load(Path(shared.testbed.target["kubeconfig"]).read_text())
    kubeconfig["clusters"].append(
        {"name": "other", "cluster": {"server": empty_api.env()["STAND_IN_ENDPOINT"]}}
    )
    kubeconfig["contexts"].append(
        {"name": "other", "context": kubeconfig["contexts"][0]["context"] | {"cluster": "other"}}
    )
    file.write_text(json.dumps(kubeconfig))
    values["target"]["kubeconfig"] = str(file)
    deploy(shared, values)
    resources, pods = len(project.resources()), shared.pods()

    file.write_text(json.dumps(kubeconfig | {"current-context": "other"}))
    for command in (["up"], ["refresh"], ["destroy"], ["destroy", "--refresh"]):
        project.pulumi(*command, "--yes", "--skip-preview").failed("belongs to another Kubernetes cluster")

    assert (len(project.resources()), shared.pods()) == (resources, pods)
    file.write_text(json.dumps(kubeconfig))
    project.up("--expect-no-changes").ok()


def test_a_claim_follows_its_own_name_and_goes_only_when_that_is_stated(shared, values):
    project, main = shared.project, values["clusters"]["main"]
    on_head(shared, "sh", "-c", "echo weights > /data/model")
    (claim,) = shared.get("pvc")

    with work.variables(project, **work.RESTART):
        for mount, phrase in (
            (
                {"claim": "other", "create": CLAIM},
                "Claim data: It is deleted with all its data (the volume pvc-",
            ),
            ({"claim": "data"}, "first deploy it with `retain: true`"),
            ({"claim": "data", "create": CLAIM | {"size": "500Mi"}}, "cannot shrink"),
            ({"claim": "data", "create": CLAIM | {"storageClass": "fast"}}, "its data cannot move to fast"),
        ):
            work.refuses(
                project, values | {"clusters": {"main": main | {"mounts": {"/data": mount}}}}, phrase
            )

    work.rename_cluster(values)
    deploy(shared, values, **work.RESTART)
    eventually(lambda: len(shared.pods()) == 2, 120)
    assert on_head(shared, "cat", "/data/model") == "weights\n"
    assert shared.kubectl("get", "service", "next-dashboard", "-ojsonpath={..nodePort}") == "30765"
    project.up("--expect-no-changes").ok()

    # The cluster becomes a job of the same name, whose objects have the same names.
    own = ONE_NODE | FAST_STOP | {"mounts": {"/data": {"claim": "data", "create": CLAIM | {"retain": True}}}}
    job = {"entrypoint": "grep weights /data/model", "cluster": own, "wait": True}
    values |= {"clusters": {}, "jobs": {"next": job}}
    deploy(shared, values)
    assert [each["metadata"]["uid"] for each in shared.get("pvc")] == [claim["metadata"]["uid"]]
    assert "Secret/next-token" in shared.leftovers()

    values |= {"jobs": {}, "clusters": {"main": ONE_NODE | {"suspend": True}}}
    work.refuses(project, values, "Claim data: It leaves the stack with its data", "under `rayform:removed`")
    output = deploy(shared, values | {"removed": ["data"]}).output
    assert f"The claim data outlives the stack: the volume {claim['spec']['volumeName']} of 1Gi" in output
    assert [each["metadata"]["uid"] for each in shared.get("pvc")] == [claim["metadata"]["uid"]]
    shared.kubectl("delete", "pvc", "data", "--wait=false")


def test_a_jobs_own_cluster_is_guarded_by_the_job(kuberay, new_project):
    project = new_project("oldest", kuberay.programs)
    job = work.write_job(project) | {"cluster": ONE_NODE | FAST_STOP}
    stack = Stack(project, kuberay, "rayform-own-work", jobs={"train": job})
    stack.up(**UNGATED).ok()
    before, values = stack.job_uids(), project.deployed

    values["jobs"]["train"]["cluster"]["env"] = {"A": "b"}
    work.refuses(project, values, "Job train runs train-", "Cause: jobs.train.cluster.env.")
    assert stack.job_uids() == before

    values["jobs"]["train"]["whenBusy"] = "restart"
    deploy(stack, values)
    assert stack.job_uids() != before
    project.clean_up()
