"""Services, jobs and monitoring, from the stack file to their objects."""

import json
import random
import subprocess

import pytest
import yaml

from rayform import checking, targets
from rayform.plan import job as jobs
from rayform.plan.kubernetes import workloads
from rayform.stackfile.project import from_values
from tests.harness import AWKWARD

POOL = "target: {kind: kubernetes, pools: {p: {nodes: 1, cpu: 16, memory: 64Gi}}}"
MAIN = "clusters: {main: {workers: {a: {}}}}"


def source(text):
    return from_values({"target": {"kind": "kubernetes"}, **yaml.safe_load(f"{{{text}}}")})


def plan(text):
    return checking.valid_plan(source(text))


def rendered(text):
    made = plan(text)
    objects = targets.of(made.target.kind).render(made)
    return {(item["kind"], item["metadata"]["name"]): item for item in objects}


def service(application="", more=""):
    return f"services: {{s: {{applications: {{a: {{importPath: 'm:app', {application}}}}}, {more}}}}}"


def deployment(text, more=""):
    return service(f"deployments: {{D: {{{text}}}}}", more)


def job(text=""):
    return f"jobs: {{j: {{entrypoint: date, {text}}}}}"


OWN = "cluster: {workers: {a: {}}}"
WITH_GPU = "cluster: {workers: {a: {gpus: 1}}}"
CASES = [
    ("name-clash", "error", "jobs.main", f"{MAIN}, jobs: {{main: {{entrypoint: date}}}}"),
    ("dashboard-off", "error", "j.cluster", job("cluster: {head: {dashboard: false}, workers: {a: {}}}")),
    ("not-for-workloads", "error", "suspend", job("cluster: {suspend: true, workers: {a: {}}}")),
    ("not-for-workloads", "warning", "whenBusy", service(more="cluster: {whenBusy: wait, workers: {a: {}}}")),
    ("not-for-workloads", "error", "serve", service(more="cluster: {expose: {serve: {}}, workers: {a: {}}}")),
    (
        "suspended-cluster",
        "warning",
        "jobs.j",
        "clusters: {main: {suspend: true, workers: {a: {}}}}, " + job("schedule: '0 2 * * *'"),
    ),
    (
        "queue-and-autoscaler",
        "error",
        "queue",
        job("queue: q, cluster: {workers: {a: {replicas: {max: 2}}}}"),
    ),
    ("unknown-cluster", "error", "j.cluster", job()),
    ("unknown-cluster", "error", "j.cluster", f"{MAIN}, {job('cluster: mian')}"),
    (
        "route-clash",
        "error",
        "b.route",
        "services: {s: {applications: {a: {importPath: 'm:a'}, b: {importPath: 'm:b'}}}}",
    ),
    ("unknown-group", "error", "D.group", deployment("group: gpu")),
    ("missing-gpus", "error", "D.group", deployment("group: a", WITH_GPU)),
    ("no-room-for-replicas", "error", "D", deployment("gpus: 1")),
    ("no-room-for-replicas", "error", "D", deployment("resources: {tpu: 1}")),
    ("no-room-for-replicas", "warning", "D", deployment("cpu: 0.5, replicas: {min: 1, max: 3}")),
    (
        "no-room-to-upgrade",
        "warning",
        "replicas",
        f"{POOL}, " + service(more="inPlace: false, cluster: {workers: {a: {pool: p}}}"),
    ),
    ("missing-folder", "error", "workingDir", service("workingDir: no/such/folder")),
    ("escape-hatch", "error", "j.overrides", job(f"{OWN}, overrides: {{metadata: {{name: other}}}}")),
    ("invalid-value", "error", "schedule", f"{MAIN}, " + job("schedule: '61 * * * *'")),
    ("invalid-value", "error", "timeZone", f"{MAIN}, " + job("schedule: '1 * * * *', timeZone: Paris")),
    ("invalid-value", "error", "jobs.j", f"{MAIN}, " + job("queue: q")),
    ("invalid-value", "error", "s.cluster", f"{MAIN}, " + service(more="cluster: main")),
    ("invalid-value", "error", "D", deployment("replicas: 1, upscaleDelay: 5s")),
    ("invalid-value", "error", "Grüße", service("deployments: {Grüße: {}}")),
    ("invalid-value", "error", "monitoring", f"{MAIN}, monitoring: {{grafana: true}}"),
    (
        "invalid-value",
        "error",
        "password",
        "clusters: {main: {workers: {a: {}}, faultTolerance: {address: 'redis:6379', password: plain}}}",
    ),
]


@pytest.mark.parametrize(("rule", "severity", "key", "text"), CASES, ids=[case[0] for case in CASES])
def test_each_case_breaks_only_its_own_rule(rule, severity, key, text):
    (finding,) = checking.review(source(text))[1]
    assert (finding.rule, finding.severity) == (rule, severity)
    assert finding.dotted.endswith(key)


@pytest.mark.parametrize("keys", ["gpus: 0", "gpus: 1", "options: {ray_actor_options: {num_gpus: 1}}"])
def test_a_deployment_on_a_group_with_gpus_says_how_many_it_takes(keys):
    assert checking.review(source(deployment(f"group: a, {keys}", WITH_GPU)))[1] == []


def test_a_folder_that_is_too_large_without_a_mount(tmp_path):
    (tmp_path / "weights").write_bytes(random.Random(0).randbytes(13_000_000))
    (finding,) = checking.review(source(service(f"workingDir: '{tmp_path}'")))[1]
    assert finding.rule == "folder-too-large"


def test_a_deployment_becomes_serves_own_configuration():
    text = deployment(
        "group: big, gpus: 0.5, replicas: {min: 1, max: 2}, targetOngoingRequests: 4, downscaleDelay: 2m",
        "cluster: {workers: {big: {cpu: 2, gpus: 1}}}",
    )
    body = rendered(text)["RayService", "s"]["spec"]

    assert yaml.safe_load(body["serveConfigV2"])["applications"][0]["deployments"] == [
        {
            "name": "D",
            "ray_actor_options": {"num_gpus": 0.5, "resources": {"group:big": 1}},
            "autoscaling_config": {
                "min_replicas": 1,
                "max_replicas": 2,
                "target_ongoing_requests": 4,
                "downscale_delay_s": 120,
            },
        }
    ]
    (group,) = body["rayClusterConfig"]["workerGroupSpecs"]
    assert group["rayStartParams"]["resources"] == """'{"group:big": 10000}'"""


@pytest.mark.parametrize(
    ("text", "starts_a_cluster"),
    [
        (deployment("replicas: 3"), False),
        (service(more="expose: {nodePort: 30800}, drain: 5m"), False),
        (service("probe: {expect: ok}"), False),
        (service("args: {model: large}"), True),
        (deployment("userConfig: {threshold: 1}"), True),
        (service(more="cluster: {env: {A: b}, workers: {default: {}}}"), True),
    ],
)
def test_only_a_new_version_starts_a_second_cluster(text, starts_a_cluster):
    def release(text):
        return workloads.release_of(rendered(text)["RayService", "s"]["spec"]["rayClusterConfig"])

    assert (release(text) != release(service())) == starts_a_cluster


def test_a_job_runs_again_for_its_own_block_and_not_for_its_clusters():
    def revision(clusters, text=""):
        return jobs.revision(plan(f"{clusters}, {job(text)}").jobs[0])

    assert revision(MAIN) == revision(MAIN.replace("a: {}", "a: {cpu: 4}"), "wait: true, cluster: main")
    assert revision(MAIN) != revision(MAIN, "runtimeEnv: {pip: [numpy]}")


def test_the_entrypoint_keeps_its_text_and_its_exit_status(tmp_path):
    (tmp_path / "note").write_text(AWKWARD)
    entrypoint = "cat <<'END' | cmp -n 40 - note && exit 7\n" + AWKWARD + "\nEND"
    (planned,) = plan(
        f"{MAIN}, jobs: {{j: {{entrypoint: {json.dumps(entrypoint, ensure_ascii=False)}}}}}"
    ).jobs

    done = subprocess.run(
        ["sh", "-c", jobs.request(planned)["entrypoint"]], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 7
    assert not (tmp_path / "pwned").exists()


def test_a_job_with_a_cluster_of_its_own_leaves_its_teardown_to_the_operator():
    made = rendered(job(f"{OWN}, retries: 2, deadline: 1h, queue: research"))["RayJob", "j"]
    body = made["spec"]
    assert (body.get("backoffLimit"), body["activeDeadlineSeconds"], body["shutdownAfterJobFinishes"]) == (
        None,
        3600,
        True,
    )
    assert made["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "research"


def test_on_aws_a_job_costs_nothing_at_rest_and_a_service_has_room_for_its_upgrade():
    made = plan(f"target: {{kind: aws, region: us-east-1}}, {job(OWN)}, {service()}")
    nodes = {name: (pool.spec.nodes.min, pool.spec.nodes.max) for name, pool in made.node_pools.items()}
    assert (nodes["j.head"], nodes["j.a"], nodes["s.head"], nodes["s.default"]) == (
        (0, 1),
        (0, 1),
        (1, 2),
        (1, 2),
    )


def test_a_prometheus_operator_gets_the_token_and_is_let_in():
    objects = rendered(f"{MAIN}, monitoring: {{namespace: metrics, labels: {{release: prometheus}}}}")

    monitor = objects["PodMonitor", "main"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    credentials = [each["authorization"]["credentials"] for each in monitor["spec"]["podMetricsEndpoints"]]
    assert credentials == [{"name": "main-token", "key": "auth_token"}] * 2
    assert objects["NetworkPolicy", "main"]["spec"]["ingress"][-1] == {
        "from": [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "metrics"}}}],
        "ports": [{"protocol": "TCP", "port": 8080}, {"protocol": "TCP", "port": 44227}],
    }
    assert len(objects["PrometheusRule", "main"]["spec"]["groups"][0]["rules"]) == 3


@pytest.mark.parametrize(
    ("mount", "place", "words"),
    [
        ("{claim: c}", "/data/runs", None),
        ("{claim: c}", "s3://bucket/runs", None),
        ("{claim: c}", "/data/../tmp", "on no mount"),
        ("{claim: c}", "/database", "on no mount"),
        ("{hostPath: /mnt}", "/data", "lost with that node"),
        ("{claim: c, readOnly: true}", "/data", "read-only"),
    ],
)
def test_checkpoints_must_outlive_a_node(mount, place, words):
    text = job(f"checkpoints: '{place}', cluster: {{workers: {{a: {{}}}}, mounts: {{/data: {mount}}}}}")
    found = [each.message for each in checking.review(source(text))[1] if each.rule == "unsafe-checkpoints"]
    assert [words in message for message in found] == [True] * bool(words)
