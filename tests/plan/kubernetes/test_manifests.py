import json
import re
import shlex

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from rayform.plan.kubernetes import manifests
from rayform.plan.merge import merge
from rayform.spec.values import parse_bytes
from tests.stacks import cluster_of


def groups(text):
    return manifests.groups_of(manifests.ray_cluster(cluster_of(text), "ns"))


def pod(text, group="a"):
    return groups(text)[group]["template"]["spec"]


def revisions(text):
    return {name: manifests.revision_of(group["template"]) for name, group in groups(text).items()}


@pytest.mark.parametrize(
    ("edit", "restarts"),
    [
        ("{workers: {b: {}, a: {}}}", set()),
        ("{workers: {a: {replicas: 5}, b: {}, c: {}}, expose: {serve: {}}}", set()),
        ("{workers: {a: {env: {X: y}}, b: {}}}", {"a"}),
        ("{workers: {a: {}, b: {labels: {x: z}}}}", {"b"}),
        ("{workers: {a: {}, b: {}}, overrides: {workerGroupSpecs: [{groupName: b, numOfHosts: 2}]}}", {"b"}),
        ("{workers: {a: {}, b: {}}, head: {cpu: 2}}", {"headgroup", "a", "b"}),
    ],
)
def test_an_edit_changes_the_revision_of_the_groups_it_touches(edit, restarts):
    before, after = revisions("workers: {a: {}, b: {}}"), revisions(edit)
    assert {name for name in before if before[name] != after[name]} == restarts


def test_a_changed_secret_restarts_its_group_and_is_never_rendered():
    one, other = ({"workers": {"a": {"env": {"KEY": SecretStr(value)}}}} for value in ("hunter2", "hunter3"))
    assert revisions(one)["a"] != revisions(other)["a"]
    assert revisions(one)["headgroup"] == revisions(other)["headgroup"]
    assert "hunter2" not in json.dumps(groups(one))


def test_shared_memory_holds_the_object_store_and_requests_equal_limits():
    spec = pod("workers: {a: {cpu: 1500m, memory: 64Gi, gpus: 1, gpuVendor: amd, objectStore: {size: 20Gi}}}")
    resources = spec["containers"][0]["resources"]
    assert (
        resources["requests"] == resources["limits"] == {"cpu": "1500m", "memory": "64Gi", "amd.com/gpu": "1"}
    )
    shm = next(volume["emptyDir"] for volume in spec["volumes"] if volume["name"] == "shared-mem")
    assert shm["medium"] == "Memory"
    assert parse_bytes("24Gi") < parse_bytes(shm["sizeLimit"]) <= parse_bytes("64Gi")


def test_mounts_share_a_volume_and_cover_rays_directories():
    spec = pod("""
        mounts:
          /data: {claim: c}
          /more: {claim: c, subPath: more, readOnly: true}
          /nfs: {nfs: {server: filer, path: /export}}
        workers: {a: {objectStore: {spillDirectory: /data/spill, plasmaDirectory: /dev/shm}}}
    """)
    sources = {volume["name"]: sorted(volume.keys() - {"name"}) for volume in spec["volumes"]}
    assert {
        mount["mountPath"]: sources[mount["name"]] for mount in spec["containers"][0]["volumeMounts"]
    } == {
        "/data": ["persistentVolumeClaim"],
        "/more": ["persistentVolumeClaim"],
        "/nfs": ["nfs"],
        "/dev/shm": ["emptyDir"],
        "/tmp/ray": ["emptyDir"],
    }
    assert len(sources) == 4


def test_an_older_ray_is_stopped_by_a_hook_and_a_newer_one_drains():
    old, new = (
        pod(f"{{rayVersion: {v}, gracefulStop: 2m, workers: {{a: {{}}}}}}") for v in ("2.58.0", "2.61.0")
    )
    assert old["terminationGracePeriodSeconds"] == new["terminationGracePeriodSeconds"] == 120
    assert old["containers"][0]["lifecycle"]["preStop"]["exec"]["command"][-1] == "ray stop"
    assert "lifecycle" not in new["containers"][0]
    assert {"name": "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S", "value": "90"} in new["containers"][0]["env"]


@given(st.text(st.sampled_from("a $(){}'\"`\\\n;é")))
def test_a_start_parameter_stays_one_word_through_the_kubelet_and_the_shell(text):
    rendered = groups({"workers": {"a": {"rayStartParams": {"node-name": text}}}})["a"]["rayStartParams"]
    assert "$" not in rendered["node-name"].replace("$$", "")
    assert shlex.split(re.sub(r"\$\$", "$", f"--node-name={rendered['node-name']}")) == [
        f"--node-name={text}"
    ]


def test_overrides_reach_the_object_or_its_spec():
    cluster = cluster_of(
        "overrides: {metadata: {annotations: {a: b}}, spec: {rayVersion: 2.60.0}, suspend: true}"
    )
    manifest = manifests.ray_cluster(cluster, "ns")
    assert manifest["metadata"]["annotations"] == {"a": "b"}
    assert (manifest["spec"]["rayVersion"], manifest["spec"]["suspend"]) == ("2.60.0", True)


def test_each_exposed_port_gets_its_own_service():
    cluster = cluster_of("""
        head: {ports: {serve: 9000}}
        expose: {client: {}, dashboard: {nodePort: 30265}, serve: {type: LoadBalancer, port: 80}}
    """)
    assert [(s["spec"]["type"], *s["spec"]["ports"]) for s in manifests.services(cluster, "ns")] == [
        ("ClusterIP", {"name": "client", "port": 10001, "targetPort": 10001}),
        ("NodePort", {"name": "dashboard", "port": 8265, "targetPort": 8265, "nodePort": 30265}),
        ("LoadBalancer", {"name": "serve", "port": 80, "targetPort": 9000}),
    ]


@pytest.mark.parametrize(
    ("base", "patch", "merged"),
    [
        ("{a: {b: 1, c: 2}}", "{a: {b: null, d: 3}}", "{a: {c: 2, d: 3}}"),
        ("{a: {b: 1}}", "{a: {$patch: replace, c: 2}}", "{a: {c: 2}}"),
        ("{env: [{name: a}]}", "{env: [{$patch: replace}, {name: b}]}", "{env: [{name: b}]}"),
        ("{args: [1, 2]}", "{args: [3]}", "{args: [3]}"),
        (
            "{containers: [{name: r, image: i}]}",
            "{containers: [{name: s}, {name: r, tty: true}]}",
            "{containers: [{name: r, image: i, tty: true}, {name: s}]}",
        ),
        ("{env: [{name: a}, {name: b}]}", "{env: [{name: a, $patch: delete}]}", "{env: [{name: b}]}"),
        (
            "{volumes: [{name: v, emptyDir: {}}]}",
            "{volumes: [{name: v, nfs: {}}]}",
            "{volumes: [{name: v, nfs: {}}]}",
        ),
    ],
)
def test_strategic_merge(base, patch, merged):
    assert merge(yaml.safe_load(base), yaml.safe_load(patch)) == yaml.safe_load(merged)


def test_a_pod_is_probed_from_its_start_at_its_agents_port():
    ray = pod("workers: {a: {ports: {dashboardAgent: 5555}}}")["containers"][0]
    for probe, period in (("startupProbe", 1), ("readinessProbe", 5)):
        assert ray[probe]["httpGet"] == {"path": "/api/healthz", "port": 5555}
        assert (ray[probe]["periodSeconds"], ray[probe].get("initialDelaySeconds")) == (period, None)


@pytest.mark.parametrize(
    "text",
    [
        "{rayVersion: 2.52.0, workers: {a: {}}}",
        "workers: {a: {podTemplate: {spec: {containers: [{name: ray-worker, "
        "livenessProbe: {grpc: {port: 1}}}]}}}}",
    ],
)
def test_probes_are_left_to_kuberay_for_an_older_ray_and_beside_one_of_the_users(text):
    assert not {"startupProbe", "readinessProbe"} & pod(text)["containers"][0].keys()
