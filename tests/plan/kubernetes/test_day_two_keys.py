"""What the pods get for secrets by reference, shipped logs, their identity and a service's availability."""

import json

import pytest
from pydantic import SecretStr

from rayform import targets
from rayform.plan.aws import policies
from rayform.plan.kubernetes.pods import pod_template
from tests.stacks import cluster_of, findings_of, plan_of

WORKERS = "workers: {a: {}}"
REFERENCE = {"secret": "hf", "key": "token"}


def rendered(plan, kind):
    return [item for item in targets.of(plan.target.kind).render(plan) if item["kind"] == kind]


def pod_of(cluster):
    return pod_template(cluster, cluster.workers[0])["spec"]


def service(workers, replicas=None, **application):
    deployments = {"deployments": {"Model": {"replicas": replicas}}} if replicas else {}
    applications = {"chat": {"importPath": "chat:app", **deployments, **application}}
    cluster = {"workers": {"a": {"replicas": workers}}}
    return plan_of(WORKERS, services={"chat": {"cluster": cluster, "applications": applications}})


def test_a_variable_can_come_from_a_secret_that_exists_but_only_in_a_pod():
    cluster = {"env": {"HF_TOKEN": REFERENCE}, "workers": {"a": {}}}

    source = {"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": "hf", "key": "token"}}}
    assert source in pod_of(cluster_of(cluster))["containers"][0]["env"]
    assert [(each.rule, each.dotted) for each in findings_of(cluster, "kind: local")] == [
        ("not-on-target", "clusters.main.env.HF_TOKEN")
    ]
    cluster["env"]["HF_TOKEN"] = {"secret": "hf", "kye": "token"}
    assert [finding.fix for finding in findings_of(cluster)] == ["Did you mean key?"]


def test_a_probes_secret_headers_reach_it_only_through_the_heads_variables():
    headers = {"Authorization": SecretStr("Bearer s3cr3t-value"), "X-Key": REFERENCE, "X-Plain": "shown"}

    (manifest,) = rendered(service(1, probe={"headers": headers}), "RayService")

    assert "s3cr3t" not in json.dumps(manifest)
    head = manifest["spec"]["rayClusterConfig"]["headGroupSpec"]["template"]["spec"]["containers"][0]
    own = {
        each["name"]: each["valueFrom"]["secretKeyRef"]["name"] for each in head["env"] if "valueFrom" in each
    }
    assert sorted(own.values()) == ["chat-env", "hf"]
    assert all(name in manifest["spec"]["serveConfigV2"] for name in (*own, "X-Plain: shown"))


def test_the_shipper_counts_against_the_node():
    target = "{kind: kubernetes, pools: {p: {nodes: 2, cpu: 8, memory: 32Gi}}}"
    whole = "workers: {a: {pool: p, cpu: 7, memory: 16Gi}}"

    assert findings_of(whole, target) == []
    assert [finding.rule for finding in findings_of(whole, target, logs={"bucket": "logs"})] == [
        "exceeds-node"
    ]


def test_every_cluster_needs_the_mount_of_the_logs():
    assert [finding.rule for finding in findings_of(WORKERS, logs={"mount": "/logs"})] == ["no-log-mount"]


def test_on_aws_each_cluster_may_write_only_its_own_folder_of_logs():
    plan = plan_of(WORKERS, "{kind: aws, region: us-east-1, eks: {allow: []}}", logs={"bucket": "logs"})

    statements = policies.buckets(plan.target, "main")["Statement"]
    assert [each["Resource"] for each in statements if "s3:PutObject" in each["Action"]] == [
        ["arn:aws:s3:::logs/ray-logs/ray/main/*"]
    ]
    assert pod_of(plan.clusters[0])["serviceAccountName"] == "main"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", {}),
        ("mounts: {/data: {claim: data, create: {size: 1Gi}}}", {"fsGroup": 100}),
        ("image: 'rayproject/ray:2.61.0-extra-cpu'", {"runAsUser": 1000}),
        ("image: 'mine:1', restricted: true, runAsUser: 2000, fsGroup: 0", {"runAsUser": 2000, "fsGroup": 0}),
    ],
)
def test_a_pod_gets_a_user_and_a_group_where_it_needs_them(keys, expected):
    context = pod_of(cluster_of(f"{{{WORKERS}, {keys}}}"))["securityContext"]

    assert {key: context[key] for key in ("runAsUser", "fsGroup") if key in context} == expected


@pytest.mark.parametrize(
    ("workers", "replicas", "budgets"), [(3, 5, [2]), (3, 2, [1]), (3, None, []), (1, 4, [])]
)
def test_a_services_budget_never_asks_for_more_pods_than_serve(workers, replicas, budgets):
    plan = service(workers, replicas)

    assert [each["spec"]["minAvailable"] for each in rendered(plan, "PodDisruptionBudget")] == budgets
    spread = pod_of(plan.services[0].cluster).get("topologySpreadConstraints", [])
    assert [each["topologyKey"].rpartition("/")[2] for each in spread] == ["hostname", "zone"] * (workers > 1)


def test_the_oldest_operator_gets_no_field_that_it_lacks():
    target = "{kind: kubernetes, operator: {version: 1.6.0}}"
    job = {"entrypoint": "date", "schedule": "0 2 * * *"}

    plan = plan_of(WORKERS, target, jobs={"a": job | {"timeZone": "Europe/Paris"}})

    ((template,), (clock,)) = rendered(plan, "RayCronJob"), rendered(plan, "CronJob")

    assert ("timeZone" in template["spec"], template["spec"]["suspend"]) == (False, True)
    assert (clock["spec"]["timeZone"], clock["spec"]["startingDeadlineSeconds"]) == ("Europe/Paris", 120)


def test_a_linked_folder_is_not_left_out_in_silence(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/data").symlink_to(tmp_path)
    job = {"entrypoint": "true", "workingDir": str(tmp_path / "code")}

    (finding,) = findings_of(WORKERS, jobs={"a": job})
    assert (finding.rule, "code/data is a symbolic link" in finding.message) == ("linked-folder", True)
    assert findings_of(WORKERS, jobs={"a": job | {"accept": {"linked-folder": "not needed"}}}) == []


@pytest.mark.parametrize(
    ("mounts", "disks", "is_read_only"),
    [
        ("/a: {claim: corpus, readOnly: true}, /b: {claim: new, create: {size: 1Gi}}", "", True),
        ("/a: {claim: corpus, readOnly: true}", "/scratch: {size: 1Gi}", True),
        ("/a: {claim: corpus, readOnly: true}, /b: {claim: corpus, subPath: out}", "/c: {size: 1Gi}", False),
        ("/a: {claim: corpus, readOnly: true, create: {size: 1Gi}}", "", False),
        ("/a: {claim: corpus, readOnly: true}", "", False),
    ],
)
def test_the_kubelet_does_not_give_a_read_only_claims_files_to_rays_group(mounts, disks, is_read_only):
    """The kubelet goes by the volume's `readOnly`, and not by the mount's."""
    cluster = cluster_of(f"{{mounts: {{{mounts}}}, workers: {{a: {{disks: {{{disks}}}}}}}}}")
    volumes = pod_template(cluster, cluster.workers[0])["spec"]["volumes"]
    claims = (volume.get("persistentVolumeClaim", {}) for volume in volumes)
    (corpus,) = (claim for claim in claims if claim.get("claimName") == "corpus")

    assert corpus.get("readOnly", False) == is_read_only
