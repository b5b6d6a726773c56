"""Every rule, on a stack that breaks it."""

import re
from typing import get_args

import pytest

from rayform.catalog import ray as catalog
from rayform.catalog import versions
from rayform.spec.accept import Rule
from tests.harness import ROOT
from tests.plan.aws.test_aws_rules import CASES as AWS_CASES
from tests.plan.aws.test_aws_rules import INGRESS_CASES
from tests.plan.kubernetes.test_other_clouds import CASES as CLOUD_CASES
from tests.plan.kubernetes.test_workloads import CASES as WORKLOAD_CASES
from tests.plan.teams.test_team_rules import MEMBER_CASES, PLATFORM_CASES
from tests.plan.test_machine_rules import CASES as MACHINE_CASES
from tests.plan.test_traps import CASES as TRAP_CASES
from tests.stacks import findings_of

K8S = "{kind: kubernetes, pools: {p: {nodes: 2, cpu: 16, memory: 64Gi, gpus: 4}}}"
ACCEPTABLE = set(get_args(Rule))
LOCAL = "kind: local"
SLURM = "kind: slurm"
OLD = "rayVersion: 2.3.1, mars: "
JOIN = "accept: {cross-site: little data}, join: {stack: home"


def worker(text):
    return f"workers: {{a: {{{text}}}}}"


def cluster(text):
    return f"{{workers: {{a: {{}}}}, {text}}}"


def stages(text, group="cpu: 8, gpus: 1, gpuModel: A100-40G"):
    return f"{{workers: {{a: {{{group}}}}}, curator: {{stages: {{{text}}}}}}}"


def container(text):
    return worker(f"podTemplate: {{spec: {{containers: [{{name: ray-worker, {text}}}]}}}}")


def pipeline(text):
    return {"pipelines": {"p": {"entrypoint": "true", **text}}}


CASES = [
    ("unknown-pool", "error", "a.pool", worker("pool: q"), K8S),
    ("exceeds-node", "error", "a.memory", worker("pool: p, memory: 65Gi"), K8S),
    ("exceeds-node", "error", "a.gpus", worker("pool: p, gpus: 5"), K8S),
    ("exceeds-node", "warning", "a.cpu", worker("pool: p, cpu: 16"), K8S),
    ("exceeds-pool", "error", "a.replicas", worker("pool: p, replicas: {max: 3}"), K8S),
    ("exceeds-pool", "error", "b.replicas", "workers: {a: {pool: p}, b: {pool: p, replicas: 1}}", K8S),
    ("gpu-vendor", "error", "a.gpuVendor", worker("pool: p, gpuVendor: amd"), K8S),
    ("pool-reserve", "error", "p.reserve", worker(""), K8S.replace("gpus: 4", "reserve: {cpu: 16}")),
    ("object-store-size", "error", "objectStore.size", worker("memory: 2Gi, objectStore: {size: 2Gi}"), K8S),
    ("object-store-size", "error", "a.memory", worker("memory: 200Mi"), K8S),
    ("start-parameter", "error", "num-cpus", worker("rayStartParams: {num-cpus: many}"), K8S),
    ("start-parameter", "error", "resources", worker("rayStartParams: {resources: a=1}"), K8S),
    ("managed-setting", "error", "labels", worker("rayStartParams: {labels: a=b}"), K8S),
    ("managed-setting", "error", "RAY_AUTH_MODE", cluster("env: {RAY_AUTH_MODE: disabled}"), K8S),
    ("auth-needs-newer-ray", "error", "auth", cluster("auth: true, rayVersion: 2.46.0"), K8S),
    ("image-version", "error", "a.image", worker("image: 'rayproject/ray:2.46.0'"), K8S),
    ("small-head", "warning", "head", "{head: {cpu: 2}, workers: {a: {replicas: 100}}}", K8S),
    ("small-operator", "warning", "operator.values", worker("replicas: 512"), K8S),
    (
        "large-cluster",
        "warning",
        "main",
        worker("replicas: 4000"),
        "{kind: kubernetes, operator: {install: false}}",
    ),
    ("nothing-runs-tasks", "warning", "main", "{}", K8S),
    ("port-clash", "error", "ports.metrics", cluster("head: {ports: {metrics: 8265}}"), K8S),
    ("port-clash", "error", "ports.metrics", worker("ports: {metrics: 10005}"), K8S),
    ("port-clash", "error", "ports.metrics", worker("replicas: 2, ports: {metrics: 9000}"), LOCAL),
    (
        "port-clash",
        "error",
        "serve.nodePort",
        cluster("expose: {client: {nodePort: 30001}, serve: {nodePort: 30001}}"),
        K8S,
    ),
    ("node-port-range", "warning", "nodePort", cluster("expose: {serve: {nodePort: 8000}}"), K8S),
    (
        "dashboard-off",
        "error",
        "dashboard",
        cluster("head: {dashboard: false}, expose: {dashboard: {}}"),
        K8S,
    ),
    (
        "exposed-without-auth",
        "error",
        "client",
        cluster("auth: false, expose: {client: {}}"),
        K8S,
    ),
    (
        "exposed-without-auth",
        "error",
        "overrides",
        cluster("auth: false, overrides: {headGroupSpec: {serviceType: NodePort}}"),
        K8S,
    ),
    ("not-autoscaled", "error", "autoscaling", cluster("autoscaling: {idleTimeout: 5m}"), K8S),
    ("not-autoscaled", "error", "idleTimeout", worker("idleTimeout: 5m"), K8S),
    (
        "not-autoscaled",
        "error",
        "proveScaleUp",
        worker("replicas: {min: 1, max: 2}, proveScaleUp: true"),
        K8S,
    ),
    ("start-parameter", "error", "resources.r", worker("replicas: {max: 2}, resources: {r: 0.5}"), K8S),
    (
        "claim-twice",
        "error",
        "/b.create",
        cluster("mounts: {/a: &m {claim: c, create: {size: 1Gi}}, /b: *m}"),
        K8S,
    ),
    ("escape-hatch", "error", "podTemplate.hostNetwork", worker("podTemplate: {hostNetwork: true}"), K8S),
    ("escape-hatch", "error", "podTemplate", worker("podTemplate: {spec: {containers: [{name: ray}]}}"), K8S),
    ("escape-hatch", "error", "overrides", cluster("overrides: {metadata: {name: other}}"), K8S),
    (
        "escape-hatch",
        "error",
        "overrides",
        cluster("overrides: {workerGroupSpecs: [{groupName: typo}]}"),
        K8S,
    ),
    ("escape-hatch", "error", "overrides", cluster("overrides: {headGroupSpec: null}"), K8S),
    ("old-operator", "error", "version", worker(""), "{kind: kubernetes, operator: {version: 1.5.1}}"),
    ("plain-kubeconfig", "error", "kubeconfig", worker(""), '{kind: kubernetes, kubeconfig: "a: 1\\nb: 2"}'),
    ("unknown-variable", "error", "treshold", worker("env: {RAY_memory_usage_treshold: 1}"), K8S),
    ("unknown-variable", "error", "RAY_made_up", cluster("env: {RAY_made_up: 1}"), K8S),
    ("unknown-variable", "warning", "RAY_OUR_OWN", cluster("env: {RAY_OUR_OWN: 1}"), K8S),
    ("unknown-start-option", "error", "num-cpu", worker("rayStartParams: {num-cpu: 1}"), K8S),
    (
        "unknown-start-option",
        "error",
        "a",
        "{rayVersion: 2.9.0, workers: {a: {cpu: 2, resourceIsolation: {}}}}",
        K8S,
    ),
    ("head-only-option", "error", "port", worker("rayStartParams: {port: 6380}"), K8S),
    ("missing-gpus", "error", "num-gpus", worker("rayStartParams: {num-gpus: 1}"), K8S),
    ("start-parameter", "error", "resources", worker("""rayStartParams: {resources: '{"GPU": 1}'}"""), K8S),
    (
        "start-parameter",
        "error",
        "overrides",
        cluster("""overrides: {headGroupSpec: {rayStartParams: {resources: '{"a": 1}'}}}"""),
        K8S,
    ),
    ("isolation-reserve", "error", "resourceIsolation", worker("resourceIsolation: {}"), K8S),
    (
        "isolation-reserve",
        "error",
        "resourceIsolation",
        worker("cpu: 2, resourceIsolation: {reservedMemory: 3Gi}"),
        K8S,
    ),
    (
        "python-version",
        "error",
        "a.image",
        "{image: 'rayproject/ray:2.61.0-py311', workers: {a: {image: 'rayproject/ray:2.61.0-py312'}}}",
        K8S,
    ),
    ("moving-tag", "warning", "image", cluster("image: 'rayproject/ray:nightly-gpu'"), K8S),
    ("moving-tag", "warning", "image", cluster("image: 'registry.example.com:5000/train'"), K8S),
    ("cpu-image", "warning", "gpus", worker("gpus: 1, image: 'rayproject/ray:2.61.0-cpu'"), K8S),
    (
        "loopback-dashboard",
        "error",
        "dashboard-host",
        cluster("head: {rayStartParams: {dashboard-host: localhost}}"),
        K8S,
    ),
    (
        "operator-refuses",
        "error",
        "RAY_REDIS_ADDRESS",
        cluster("env: {RAY_REDIS_ADDRESS: 'redis:6379'}"),
        K8S,
    ),
    (
        "operator-refuses",
        "error",
        "overrides",
        "{workers: {a: {replicas: {max: 2}}}, overrides: {autoscalerOptions: {version: v1}}}",
        K8S,
    ),
    ("small-head", "warning", "head.memory", cluster("head: {memory: 1Gi}"), K8S),
    ("large-object-store", "warning", "size", worker("objectStore: {size: 1900Mi}"), K8S),
    (
        "port-range",
        "error",
        "ports.workers",
        worker("cpu: 8, ports: {workers: {min: 11000, max: 11004}}"),
        K8S,
    ),
    ("port-range", "warning", "ports.metrics", worker("ports: {metrics: 80}"), K8S),
    ("requests-differ", "warning", "podTemplate", container("resources: {requests: {cpu: 500m}}"), K8S),
    ("memory-limit", "error", "podTemplate", container("resources: {limits: {memory: null}}"), K8S),
    (
        "ray-stop-hook",
        "warning",
        "podTemplate",
        container("lifecycle: {preStop: {exec: {command: [sh, -c, ray stop]}}}"),
        K8S,
    ),
    (
        "small-shm",
        "error",
        "podTemplate",
        worker("podTemplate: {spec: {volumes: [{name: shared-mem, emptyDir: {sizeLimit: 64Mi}}]}}"),
        K8S,
    ),
    ("no-local-autoscaler", "warning", "replicas", worker("replicas: {min: 1, max: 3}"), LOCAL),
    ("no-local-autoscaler", "warning", "replicas", worker("replicas: {min: 1, max: 3}"), SLURM),
    ("exposed-without-auth", "error", "main", cluster("auth: false"), SLURM),
    ("exposed-without-auth", "error", "main", cluster("auth: false"), "{kind: local, address: 10.0.0.5}"),
    ("exposed-without-auth", "error", "gcs", cluster("auth: false, expose: {gcs: {}}"), K8S),
    *(
        ("ignored-on-target", "warning", key, text, target)
        for target in (LOCAL, SLURM)
        for key, text in {
            "a.podTemplate": worker("podTemplate: {metadata: {labels: {a: b}}}"),
            "main.callers": cluster("callers: [{namespace: ops}]"),
            "main.expose": cluster("expose: {dashboard: {}}"),
            "main.image": cluster("image: registry.example.com/train:1"),
            "head.image": cluster("head: {image: registry.example.com/train:1}"),
        }.items()
    ),
    ("ignored-on-target", "warning", "faultTolerance", cluster("faultTolerance: true"), LOCAL),
    ("ignored-on-target", "warning", "python", cluster("python: /opt/python"), K8S),
    ("not-on-target", "error", "tls", cluster("tls: true"), "{kind: local, address: 10.0.0.5}"),
    ("not-on-target", "error", "tls", cluster("tls: true"), SLURM),
    ("not-on-target", "error", "faultTolerance", cluster("faultTolerance: true"), SLURM),
    ("not-on-target", "error", "peering", cluster(JOIN + ", peering: true}"), LOCAL),
    ("managed-setting", "error", "job-name", worker(""), "{kind: slurm, options: {job-name: x}}"),
    ("port-clash", "error", "a.ports", worker("replicas: 2, ports: {metrics: 9000}"), SLURM),
    (
        "inherited-setting",
        "error",
        "workers.b",
        "workers: {a: {pool: p}, b: {}}",
        "{kind: slurm, pools: {p: {partition: x, account: grant, nodes: 1, cpu: 8, memory: 32Gi}}}",
    ),
    ("public-without-tls", "error", "join", cluster(JOIN + ", address: '1.2.3.4:6379'}"), LOCAL),
    ("public-without-tls", "error", "join", cluster(JOIN + "}"), "{kind: local, address: 1.2.3.4}"),
    ("cross-site", "warning", "join", cluster("join: {stack: home}"), LOCAL),
    ("not-with-join", "error", "tls", cluster(JOIN + "}, tls: true"), LOCAL),
    ("not-with-join", "error", "join", "{head: {runTasks: true}, " + JOIN + "}}", LOCAL),
    ("join-shut-out", "error", "join", cluster(JOIN + "}"), K8S),
    ("profile-version", "error", "mars", "{mars: true, workers: {a: {cpu: 3}}}", LOCAL),
    ("profile-version", "error", "curator", cluster("curator: true, rayVersion: 2.56.0"), LOCAL),
    ("no-room-for-mars", "error", "mars", "{" + OLD + "true, workers: {a: {cpu: 2}}}", LOCAL),
    ("no-room-for-mars", "error", "mars", "{" + OLD + "true, workers: {a: {cpu: 4, memory: 2Gi}}}", LOCAL),
    ("no-room-for-mars", "error", "mars", cluster(OLD + "{supervisorCpu: 2}"), LOCAL),
    ("dashboard-off", "error", "curator", cluster("curator: true, head: {dashboard: false}"), LOCAL),
    ("invalid-value", "error", "stages.s", stages("s: {gpus: 1, gpuMemoryGb: 8}"), K8S),
    ("no-room-for-stage", "error", "stages.s", stages("s: {cpus: 8}"), K8S),
    ("no-room-for-stage", "error", "stages.s", stages("s: {gpus: 2}"), K8S),
    ("no-room-for-stage", "error", "stages.s", stages("s: {gpuMemoryGb: 41}"), K8S),
    ("no-room-for-stage", "error", "stages.s", stages("s: {nvencs: 1}"), K8S),
    ("no-room-for-stage", "error", "stages.s", stages("s: {nvdecs: 1}", "cpu: 8"), K8S),
    ("no-room-for-stage", "warning", "stages.s", stages("s: {nvdecs: 1}", "cpu: 8, gpus: 1"), K8S),
    ("no-room-for-stage", "error", "stages", stages("s: {entireGpu: true}, t: {gpuMemoryGb: 4}"), K8S),
]
PIPELINE_CASES = [
    ("unknown-cluster", worker(""), {"cluster": "mian"}),
    ("missing-folder", worker(""), {"workingDir": "no/such/folder"}),
    ("runtime-env", worker(""), {"runtimeEnv": {"envVars": {}}}),
    ("runtime-env", worker(""), {"runtimeEnv": {"env_vars": {"EPOCHS": 3}}}),
    ("runtime-env", worker(""), {"runtimeEnv": {"env_vars": {"CUDA_VISIBLE_DEVICES": "0"}}}),
    ("runtime-env", worker(""), {"runtimeEnv": {"pip": [], "conda": "base"}}),
    ("runtime-env", worker(""), {"runtimeEnv": {"working_dir": "s3://code/folder"}}),
    ("upload-needs-dashboard", cluster("head: {dashboard: false}"), {"workingDir": "."}),
]


GATE_CASES = [
    ("unknown-check", worker(""), {"require": ["gpu"]}),
    ("unknown-check", worker(""), {"tolerate": ["main/pipeline:absent"]}),
    ("unknown-cluster", worker(""), {"require": ["gpus", "mian/gpus"]}),
    ("not-watched", worker(""), {"every": "15m", "when": "never"}),
    ("not-watched", cluster("head: {dashboard: false}"), {"every": "15m"}),
]


@pytest.mark.parametrize(("rule", "text", "verify"), GATE_CASES)
def test_a_rule_of_the_gates_settings_fires_alone(rule, text, verify):
    assert [finding.rule for finding in findings_of(text, verify=verify)] == [rule]


@pytest.mark.parametrize(("rule", "severity", "key", "text", "target"), CASES + CLOUD_CASES)
def test_a_rule_fires_alone(rule, severity, key, text, target):
    (finding,) = findings_of(text, target)
    assert (finding.rule, finding.severity) == (rule, severity)
    assert finding.dotted.endswith(key)
    if rule in ACCEPTABLE:
        assert findings_of(text, target, accept={rule: "we know better"}) == []


@pytest.mark.parametrize(("rule", "text", "fields"), PIPELINE_CASES)
def test_a_pipeline_rule_fires_alone(rule, text, fields):
    assert [finding.rule for finding in findings_of(text, verify=pipeline(fields))] == [rule]


def test_every_rule_has_a_case_and_an_entry_in_the_manual():
    source = "".join(file.read_text() for file in (ROOT / "components").rglob("*.py"))
    rules = set(re.findall(r'[Ff]inding\(\s*"([-a-z]+)"', source))
    of_parsing = {"invalid-value", "missing-key", "unknown-key", "unreadable", "wrong-type"}
    tested_apart = {"model-does-not-fit", "account-quota", "folder-too-large"}
    tested_apart |= {"extends", "hidden-key", "ignored-in-base", "misplaced-key", "rule-raised"}
    tested_apart |= {"linked-folder", "llm-image", "no-log-mount", "logs-on-mounted-bucket"}
    tested_apart |= {"not-checked", "add-on-missing", "missing-image", "missing-right", "reservation"}
    tested_apart |= {"suspended-but-billed", "unsafe-checkpoints", "no-such-nodes", "smaller-nodes"}
    tested_apart |= {"karpenter-evicts", "no-node-pool", "no-platform-file", "second-platform", "stops-teams"}
    tested_apart |= {"short-keep-alive", "unguarded-service"}
    tested_apart |= {"nothing-to-delete", "team-has-work", "loses-data", "missing-object"}
    cases = CASES + PIPELINE_CASES + GATE_CASES + MACHINE_CASES + AWS_CASES + INGRESS_CASES + WORKLOAD_CASES
    cases += PLATFORM_CASES + MEMBER_CASES + CLOUD_CASES + TRAP_CASES
    assert rules - of_parsing - tested_apart == {case[0] for case in cases} - of_parsing
    open_, _, fixed = (ROOT / "docs/rules.md").read_text().partition("## Rules that cannot be accepted")
    listed = [set(re.findall(r"^\| `([-a-z]+)` \|", part, re.MULTILINE)) for part in (open_, fixed)]
    assert listed == [ACCEPTABLE, rules - ACCEPTABLE]


def test_an_unsupported_key_that_has_its_default_value_is_no_finding():
    assert findings_of(cluster("tls: false, adopt: false, callers: [], gracefulStop: 40s"), SLURM) == []


def test_a_rule_is_accepted_only_in_its_block_and_only_with_a_reason():
    odd = "env: {RAY_made_up: 1}"
    text = f"workers: {{a: {{{odd}, accept: {{unknown-variable: our fork reads it}}}}, b: {{{odd}}}}}"
    assert [finding.dotted for finding in findings_of(text)] == ["clusters.main.workers.b.env.RAY_made_up"]
    assert findings_of(cluster("accept: {small-head: true}"))[0].fix == "Say why, in a few words."
    assert not findings_of(f"workers: {{a: {{{odd}, accept: {{unknown-variable: 我们的分支读取它}}}}}}")
    assert findings_of(cluster("accept: {smal-head: it idles}"))[0].fix == "Did you mean small-head?"


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("env: {RAY_OBJECT_MANAGER_PULL_TIMEOUT_MS: 1}", "Did you mean RAY_object_manager_pull_timeout_ms?"),
        ("rayVersion: 2.9.0, env: {RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S: 1}", "Ray reads it from 2."),
        ("head: {rayStartParams: {dashbord-port: 1}}", "Did you mean dashboard-port?"),
    ],
)
def test_the_nearest_real_setting_is_named(text, fix):
    assert findings_of(cluster(text))[0].fix.startswith(fix)


def test_the_catalog_has_every_option_of_the_installed_ray_and_every_variable_that_rayform_sets():
    from ray.scripts.scripts import start

    minor = catalog.minor_of(versions.RAY)
    options = {option.removeprefix("--") for each in start.params for option in each.opts if option[1] == "-"}
    assert options == catalog.names("options", minor)
    source = "".join(file.read_text() for file in (ROOT / "components/rayform/plan").rglob("*.py"))
    ours = set(re.findall(r'\b(RAY_\w+)(?:":|"]|=)', source))
    assert len(ours) > 10
    assert ours - catalog.names("variables", minor) == set()


def test_a_worker_larger_than_its_node_reads_as_designed():
    (finding,) = findings_of(worker("pool: p, memory: 2Ti"), K8S)
    assert str(finding) == (
        "clusters.main.workers.a.memory\n"
        "  2Ti does not fit pool p: a node leaves 61.4Gi for pods.\n"
        "  Lower it, or leave it out to take the whole node."
    )
