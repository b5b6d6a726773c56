import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from rayform import checking, spec, targets
from rayform.stackfile.project import from_values
from tests.stacks import findings_of


@pytest.mark.parametrize(
    ("worker", "key", "message", "fix"),
    [
        ("replcas: 2", "replcas", "Unknown key", "Did you mean replicas?"),
        ("gpu_vendor: amd", "gpu_vendor", "Unknown key", "Did you mean gpuVendor?"),
        ("objectStore: {sise: 1Gi}", "objectStore.sise", "Unknown key", "Did you mean size?"),
        ("tolerations: [{efect: x}]", "tolerations.0.efect", "Unknown key", "Did you mean effect?"),
        ("replicas: {max: 2, mim: 1}", "replicas.mim", "Unknown key", "Did you mean min?"),
        ("memory: 2GB", "memory", "'2GB' is not a size", "Write 2Gi (powers of 1024) or 2G"),
        ("memory: 512m", "memory", "'512m' is not a size", "Write 512Mi"),
        ("memory: 2 Gi", "memory", "'2 Gi' is not a size", "Write 2Gi"),
        ("memory: 16", "memory", "only 16 bytes", "16Gi"),
        ("memory: [2Gi]", "memory", "found a list", "8Gi"),
        ("cpu: 2Gi", "cpu", "Expected a number of CPUs", "500m"),
        ("cpu: 0", "cpu", "cannot have 0 CPUs", "1m"),
        ("cpu: true", "cpu", "found true", "500m"),
        ("gpus: 0.5", "gpus", "Expected a whole number, found 0.5", "such as 2"),
        ("gpus: true", "gpus", "found true", "plain number"),
        ("gpus: -1", "gpus", "out of range", "at least 0"),
        ("gpuVendor: nvdia", "gpuVendor", "not allowed", "Did you mean nvidia?"),
        ("replicas: two", "replicas", "'two' is not a number of replicas", "{min: 0, max: 4}"),
        ("replicas: {min: 3, max: 1}", "replicas", "min 3 is above max 1", "Lower min"),
        ("replicas: {min: 3}", "replicas.max", "required", "Add it"),
        ("resources: {GPU: 1}", "resources.GPU", "not a custom resource", "`gpus`"),
        ("env: [A=1]", "env", "Expected a map, found a list", "key: value"),
        ("env: {A B: x}", "env.A B", "not a variable name", "letters"),
        ("labels: {a: b c}", "labels.a", "not a label value", "63"),
        ("rayStartParams: {--block: x}", "rayStartParams.--block", "not a `ray start` option", "no dashes"),
        ("memoryMonitor: {threshold: 95}", "memoryMonitor.threshold", "out of range", "at most 1"),
        ("memoryMonitor: {refresh: 250}", "memoryMonitor.refresh", "Expected a duration", "250ms"),
        ("tempDirectory: tmp", "tempDirectory", "not an absolute path", "'/'"),
        ("ports: {metrics: 70000}", "ports.metrics", "out of range", "at most 65535"),
    ],
)
def test_a_mistake_names_its_key_and_its_fix(worker, key, message, fix):
    (finding,) = findings_of(f"workers: {{a: {{{worker}}}}}")
    assert finding.dotted == f"clusters.main.workers.a.{key}"
    assert message in finding.message
    assert fix in finding.fix


@pytest.mark.parametrize(
    ("cluster", "target", "path", "words"),
    [
        ("workers: {headgroup: {}}", "kind: local", "clusters.main.workers.headgroup", "belongs to the head"),
        ("workers: {GPU_1: {}}", "kind: local", "clusters.main.workers.GPU_1", "lower-case"),
        ("mounts: {/m: {}}", "kind: local", "clusters.main.mounts./m", "exactly one source"),
        ("expose: {dash: {}}", "kind: local", "clusters.main.expose.dash", "Did you mean dashboard?"),
        ("{}", "kind: kubernets", "target.kind", "Did you mean kubernetes?"),
        ("{}", "{}", "target.kind", "local, kubernetes, aws"),
        ("{}", "{kind: kubernetes, contxt: a}", "target.contxt", "Did you mean context?"),
        ("{}", "{kind: local, pools: {p: {cpu: 1, memry: 1Gi}}}", "target.pools.p.memry", "memory?"),
    ],
)
def test_a_mistake_outside_a_group(cluster, target, path, words):
    (finding,) = findings_of(cluster, target)
    assert finding.dotted == path
    assert words in str(finding)


def test_rules_still_run_beside_mistakes_but_do_not_echo_them():
    target = "{kind: kubernetes, pools: {ok: {cpu: 8, memory: 32Gi}, bad: {cpu: x, memory: 1Gi}}}"
    findings = findings_of("workers: {a: {pool: ok, memory: 1Ti, gpuz: 1}, b: {pool: bad}}", target)
    assert {(finding.rule, finding.dotted) for finding in findings} == {
        ("invalid-value", "target.pools.bad.cpu"),
        ("unknown-key", "clusters.main.workers.a.gpuz"),
        ("exceeds-node", "clusters.main.workers.a.memory"),
    }


@pytest.mark.parametrize("key", ["image", "cpu", "gpus", "podTemplate"])
def test_a_secret_outside_env_is_refused_without_being_shown(key):
    secret = SecretStr("hunter2")
    (finding,) = findings_of({"head": {key: {"spec": secret} if key == "podTemplate" else secret}})
    assert "secret" in finding.message
    assert "hunter2" not in str(finding)


def aliases(*models):
    return sorted({field.alias for model in models for field in model.model_fields.values()})


KEYS = [*aliases(spec.Cluster, spec.Head, spec.Workers, spec.Mount), "spec", "containers", "name", "a", "/m"]
SCALARS = st.sampled_from([None, True, 0, 1, -1, 0.5, 10**30, "", "a", "2Gi", "/m", "1s", "ray-worker", "\0"])
ANYTHING = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=8,
)


@given(st.sampled_from(KEYS), ANYTHING, st.sampled_from(["cluster", "head", "worker", "target"]))
def test_any_value_anywhere_gives_findings_or_a_plan_that_renders(key, value, place):
    entry = {key: value}
    cluster = {"cluster": entry, "head": {"head": entry}, "worker": {"workers": {"a": entry}}}.get(place, {})
    target = {"kind": "kubernetes", **(entry if place == "target" else {})}

    plan, findings = checking.review(from_values({"target": target, "clusters": {"main": cluster}}))

    assert all(finding.message and finding.fix for finding in findings)
    assert targets.of("kubernetes").render(plan) if plan else findings
