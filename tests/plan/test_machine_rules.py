"""The rules about devices, images, networks, scratch space and models, each on a stack that breaks it."""

import pytest
import yaml

from tests.plan.machines import K8S, aws, limits, on_premises, pod_spec, ray_container, sidecar, worker
from tests.stacks import findings_of

H100 = aws("p5.48xlarge", "efa: true")
HPC = aws("c5n.18xlarge", "efa: true", nodes=2)
CPU = aws("m7i.2xlarge")
ARM = aws("m7g.2xlarge")
NODE = on_premises("nodes: 2, cpu: 32, memory: 128Gi")
RANGE = "callers: [{cidr: 192.0.2.0/24}]"
NEURON_IMAGE = "image: 'registry.example.com/neuron:1'"


def pooled(text="", cluster=""):
    return worker(f"pool: p, {text}", cluster)


def stock(tag, name="ray"):
    return f"image: 'rayproject/{name}:{tag}'"


def without(resource):
    return ray_container(f"resources: {{limits: &gone {{{resource}: null}}, requests: *gone}}")


def claim(create):
    return f"mounts: {{/data: {{claim: data, create: {{size: 10Gi, {create}}}}}}}"


CASES = [
    ("efa-image", "error", "a.image", pooled(stock("2.61.0-gpu")), H100),
    ("efa-image", "error", "a.image", pooled(cluster=stock("2.61.0-py312-cu130", "ray-llm")), H100),
    ("efa-image", "error", "a.image", pooled(stock("2.61.0")), HPC),
    ("efa-image", "error", "a", pooled(ray_container(stock("2.61.0"))), HPC),
    ("efa-image", "error", "a", pooled(cluster="rayVersion: 2.46.0"), H100),
    ("efa-image", "warning", "a.image", pooled(f"allReduce: false, {stock('2.61.0-gpu')}"), H100),
    ("efa-image", "warning", "a.image", pooled(stock("2.61.0-extra-cu128")), aws("p5.4xlarge", "efa: true")),
    ("image-architecture", "error", "a.image", pooled(cluster=stock("2.38.0")), ARM),
    ("image-architecture", "error", "a.image", pooled(stock("2.61.0-aarch64")), CPU),
    ("image-architecture", "warning", "a.image", pooled(stock("2.61.0")), ARM),
    ("image-accelerator", "warning", "a.image", pooled(stock("2.61.0-gpu")), aws("p6-b200.48xlarge")),
    ("image-accelerator", "warning", "a", pooled(cluster="rayVersion: 2.40.0"), aws("g7e.2xlarge")),
    (
        "image-accelerator",
        "warning",
        "a.image",
        worker(f"gpus: 1, gpuModel: V100, {stock('2.61.0-cu130')}"),
        K8S,
    ),
    ("image-accelerator", "warning", "a", pooled(), aws("inf2.xlarge")),
    ("cpu-image", "warning", "gpus", worker("gpus: 1", stock("2.61.0")), K8S),
    ("python-version", "error", "a.image", worker(stock("2.61.0-py312")), K8S),
    ("fabric-unused", "error", "env.NCCL_NET", pooled("env: {NCCL_NET: Socket}"), H100),
    ("fabric-unused", "error", "main.env.NCCL_NET", pooled(cluster="env: {NCCL_NET: IB}"), H100),
    ("fabric-unused", "warning", "NCCL_NET", pooled("allReduce: false, env: {NCCL_NET: Socket}"), H100),
    ("fabric-unused", "error", "NCCL_NET_PLUGIN", pooled("env: {NCCL_NET_PLUGIN: none}"), H100),
    ("fabric-unused", "warning", "NCCL_NET_PLUGIN", pooled("env: {NCCL_NET_PLUGIN: spcx}"), H100),
    ("fabric-unused", "error", "FI_PROVIDER", pooled("env: {FI_PROVIDER: tcp}"), HPC),
    ("fabric-unused", "error", "FI_PROVIDER", pooled("env: {FI_PROVIDER: '^shm,efa'}"), H100),
    (
        "fabric-unused",
        "error",
        "podTemplate",
        pooled(ray_container("env: [{name: FI_PROVIDER, value: tcp}]")),
        H100,
    ),
    ("fabric-unused", "warning", "LD_LIBRARY_PATH", pooled("env: {LD_LIBRARY_PATH: /opt/mine}"), H100),
    ("fabric-unused", "warning", "RDMA", pooled("env: {FI_EFA_USE_DEVICE_RDMA: 0}"), H100),
    ("fabric-unused", "warning", "GDR_LEVEL", pooled("env: {NCCL_NET_GDR_LEVEL: LOC}"), H100),
    ("fabric-unused", "warning", "P2P_DISABLE", pooled("env: {NCCL_P2P_DISABLE: 1}"), H100),
    ("fabric-unused", "error", "IFNAME", pooled("env: {NCCL_SOCKET_IFNAME: lo}"), H100),
    ("fabric-unused", "warning", "IFNAME", pooled("env: {NCCL_SOCKET_IFNAME: ens5}"), H100),
    (
        "fabric-unused",
        "warning",
        "IFNAME",
        pooled(f"env: {{NCCL_SOCKET_IFNAME: eth0}}, {pod_spec('hostNetwork: true')}", RANGE),
        H100,
    ),
    ("fabric-unused", "error", "podTemplate", pooled(without("vpc.amazonaws.com/efa")), H100),
    ("fabric-unused", "warning", "podTemplate", pooled(without("hugepages-2Mi")), H100),
    (
        "fabric-unused",
        "warning",
        "NCCL_IB_DISABLE",
        worker(f"gpus: 8, env: {{NCCL_IB_DISABLE: 1}}, {limits('rdma/hca: 1')}"),
        K8S,
    ),
    ("device-limit", "error", "podTemplate", pooled(limits("vpc.amazonaws.com/efa: 4")), H100),
    ("device-limit", "error", "podTemplate", worker(f"gpus: 4, {limits('nvidia.com/gpu: 2')}"), K8S),
    ("missing-gpus", "warning", "podTemplate", worker(f"gpus: 4, {without('nvidia.com/gpu')}"), K8S),
    ("unused-devices", "warning", "a", pooled("cpu: 2, memory: 8Gi"), aws("inf2.8xlarge")),
    ("unused-devices", "warning", "a", worker(f"neuronDevices: 1, {NEURON_IMAGE}"), K8S),
    ("unused-devices", "warning", "head", "head: {pool: p, runTasks: true}", aws("inf2.8xlarge")),
    (
        "unused-devices",
        "warning",
        "head.podTemplate",
        f"head: {{runTasks: true, {limits('nvidia.com/mig-1g.5gb: 1').replace('ray-worker', 'ray-head')}}}",
        K8S,
    ),
    ("no-all-reduce", "warning", "a", worker(f"allReduce: true, {limits('nvidia.com/mig-1g.5gb: 1')}"), K8S),
    (
        "host-network",
        "warning",
        "podTemplate",
        worker(pod_spec("hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet"), RANGE),
        K8S,
    ),
    ("host-network", "error", "podTemplate", worker(pod_spec("hostNetwork: true")), K8S),
    (
        "exposed-without-auth",
        "error",
        "podTemplate",
        worker(pod_spec("hostNetwork: true"), f"auth: false, {RANGE}"),
        K8S,
    ),
    ("pod-cut-off", "error", "podTemplate", pooled(pod_spec("dnsPolicy: Default")), CPU),
    ("pod-cut-off", "warning", "podTemplate", worker(pod_spec("dnsPolicy: Default")), K8S),
    ("pod-cut-off", "error", "podTemplate", worker(pod_spec("dnsPolicy: None")), K8S),
    (
        "pod-cut-off",
        "error",
        "podTemplate",
        pooled(pod_spec("hostNetwork: true, dnsPolicy: ClusterFirst"), RANGE),
        CPU,
    ),
    (
        "pod-cut-off",
        "warning",
        "head.podTemplate",
        worker("", f"head: {{{pod_spec('hostNetwork: true, dnsPolicy: ClusterFirst')}}}, {RANGE}"),
        K8S,
    ),
    (
        "pod-cut-off",
        "warning",
        "podTemplate",
        worker("podTemplate: {metadata: {labels: {$patch: replace}}}"),
        K8S,
    ),
    (
        "pod-cut-off",
        "warning",
        "podTemplate",
        worker("podTemplate: {metadata: {labels: {sidecar.istio.io/inject: 'true'}}}"),
        K8S,
    ),
    (
        "pod-cut-off",
        "warning",
        "node-ip-address",
        worker("rayStartParams: {node-ip-address: 127.0.0.1}"),
        K8S,
    ),
    (
        "exceeds-pool",
        "error",
        "replicas",
        pooled(f"replicas: 3, cpu: 1, memory: 2Gi, {pod_spec('hostNetwork: true')}", RANGE),
        NODE,
    ),
    ("exceeds-node", "error", "a.cpu", pooled(f"cpu: 190, {sidecar('requests: {cpu: 3}')}"), H100),
    ("exceeds-node", "warning", "a.cpu", pooled(f"cpu: 7, {sidecar('requests: {cpu: 100m}')}"), CPU),
    (
        "exceeds-node",
        "error",
        "a.memory",
        pooled(sidecar("requests: {memory: 200Gi}", "initContainers")),
        NODE,
    ),
    ("exceeds-node", "error", "head.cpu", worker("replicas: {max: 2}", "head: {pool: p, cpu: 32}"), NODE),
    (
        "exceeds-pool",
        "error",
        "replicas",
        pooled(f"replicas: 4, cpu: 15, memory: 8Gi, {sidecar('requests: {cpu: 2}')}"),
        NODE,
    ),
    (
        "exceeds-node",
        "error",
        "neuronDevices",
        pooled(f"neuronDevices: 2, {NEURON_IMAGE}"),
        aws("inf2.xlarge"),
    ),
    ("exceeds-node", "error", "ephemeralStorage", pooled("ephemeralStorage: 1Ti"), CPU),
    ("small-head", "warning", "head", worker("gpus: 1", "head: {memory: 4Gi}"), K8S),
    (
        "small-shm",
        "error",
        "sharedMemory",
        worker("memory: 8Gi, sharedMemory: 1Gi, objectStore: {size: 2Gi}"),
        K8S,
    ),
    ("small-shm", "warning", "sharedMemory", worker("memory: 8Gi, sharedMemory: 16Gi"), K8S),
    ("small-disk", "warning", "a", pooled(), aws("r7i.16xlarge", "disk: 100Gi")),
    ("small-disk", "warning", "size", worker("memory: 64Gi, disks: {/tmp/ray: {size: 5Gi}}"), K8S),
    ("small-disk", "warning", "threshold", pooled("env: {RAY_local_fs_capacity_threshold: 0.95}"), CPU),
    ("invalid-value", "error", "disks./data", worker("disks: {/data: {size: 1Gi}}", claim("")), K8S),
    (
        "single-writer-claim",
        "warning",
        "accessMode",
        worker("replicas: 3", claim("accessMode: ReadWriteOnce")),
        K8S,
    ),
    ("single-writer-claim", "error", "accessMode", pooled(cluster=claim("accessMode: ReadWriteOnce")), NODE),
    ("single-writer-claim", "error", "accessMode", worker(cluster=claim("accessMode: ReadWriteOnce")), CPU),
    ("single-writer-claim", "warning", "storageClass", worker(cluster=claim("storageClass: gp3")), K8S),
]
SOUND = [
    (pooled("env: {NCCL_NET: AWS Libfabric, NCCL_NET_PLUGIN: ofi, FI_PROVIDER: 'efa,shm'}"), H100),
    (pooled("env: {NCCL_SOCKET_IFNAME: '^lo,docker', NCCL_IB_DISABLE: 1, FI_PROVIDER: ^tcp}"), H100),
    (pooled("env: {LD_LIBRARY_PATH: '/opt/amazon/efa/lib:/opt/amazon/ofi-nccl/lib'}"), H100),
    (pooled(f"env: {{FI_EFA_USE_HUGE_PAGE: 0}}, {without('hugepages-2Mi')}"), H100),
    (pooled(stock("2.61.0-gpu"), "mounts: {/opt/amazon: {hostPath: /opt/amazon}}"), H100),
    (pooled(cluster="image: 'registry.example.com/train:1'"), H100),
    (pooled("env: {NCCL_NET: Socket}"), aws("g5.xlarge")),
    (pooled(stock("2.61.0-with-our-own-efa")), HPC),
    (pooled("cpu: 2, memory: 8Gi, neuronDevices: 0"), aws("inf2.8xlarge")),
    (pooled(), aws("r7i.16xlarge", "disk: 500Gi")),
    (pooled(), aws("r6id.16xlarge")),
    (worker(f"rayStartParams: {{num-gpus: 1}}, {limits('nvidia.com/mig-1g.5gb: 1')}"), K8S),
    (f"{{head: {{runTasks: true}}, {claim('accessMode: ReadWriteOnce')}}}", K8S),
    (worker(stock("2.48.0-py39"), "rayVersion: 2.48.0"), K8S),
]


@pytest.mark.parametrize(("rule", "severity", "key", "text", "target"), CASES)
def test_each_case_breaks_only_its_own_rule(rule, severity, key, text, target):
    (finding,) = findings_of(text, target)
    assert (finding.rule, finding.severity) == (rule, severity)
    assert finding.dotted.endswith(key)
    if rule != "invalid-value":
        assert findings_of(text, target, accept={rule: "we know better"}) == []


@pytest.mark.parametrize(("text", "target"), SOUND)
def test_a_sound_setting_passes(text, target):
    assert findings_of(text, target) == []


def test_a_job_that_takes_the_fabric_away_is_named():
    job = {"entrypoint": "true", "runtimeEnv": {"env_vars": {"NCCL_NET": "Socket"}}}
    (finding,) = findings_of(pooled(), H100, jobs={"j": job})
    assert (finding.rule, finding.dotted) == ("fabric-unused", "jobs.j.runtimeEnv.env_vars.NCCL_NET")


def test_a_bandwidth_floor_that_applies_to_no_group_is_named():
    floor = {"thresholds": {"minBusBandwidth": "100G"}}
    assert [finding.rule for finding in findings_of(worker(), verify=floor)] == ["no-all-reduce"]
    assert findings_of(pooled(), H100, verify=floor) == []


def serving(args, target, group="pool: p, replicas: 2", builder="build_openai_app"):
    application = {"importPath": f"ray.serve.llm:{builder}", "args": yaml.safe_load(args)}
    service = {"cluster": yaml.safe_load(worker(group)), "applications": {"llm": application}}
    return findings_of(worker(), target, services={"chat": service})


def models(*configs):
    return f"llm_configs: [{', '.join(f'{{{config}}}' for config in configs)}]"


# A service can have two nodes, with four L4s each.
L4 = aws("g6.12xlarge", nodes=4)
FOUR = "engine_kwargs: {tensor_parallel_size: 4}"
MODEL_CASES = [
    ("error", "0.accelerator_type", models("accelerator_type: H200")),
    ("error", "llm_configs.0", models("engine_kwargs: {tensor_parallel_size: 4, pipeline_parallel_size: 3}")),
    ("error", "llm_configs.1", models("", f"{FOUR}, deployment_config: {{num_replicas: 3}}")),
    (
        "error",
        "llm_configs.0",
        models(f"{FOUR}, deployment_config: {{autoscaling_config: {{min_replicas: 3}}}}"),
    ),
    (
        "warning",
        "llm_configs.0",
        models(f"{FOUR}, deployment_config: {{autoscaling_config: {{max_replicas: 3}}}}"),
    ),
    ("error", "applications", models(FOUR, FOUR, "")),
    ("warning", "engine_kwargs", models("engine_kwargs: {tensor_parallel_size: 8}")),
    ("error", "placement_group_config", models("placement_group_config: {bundles: [{GPU: 8}]}")),
    (
        "error",
        "placement_group_config",
        models("engine_kwargs: {pipeline_parallel_size: 8}, placement_group_config: {strategy: STRICT_PACK}"),
    ),
    (
        "error",
        "decode_config.accelerator_type",
        "{prefill_config: {}, decode_config: {accelerator_type: T4}}",
    ),
]


@pytest.mark.parametrize(("severity", "key", "args"), MODEL_CASES)
def test_a_model_that_does_not_fit_is_named(severity, key, args):
    (finding,) = serving(args, L4)
    assert (finding.rule, finding.severity) == ("model-does-not-fit", severity)
    assert finding.dotted.endswith(key)


def test_data_parallel_ranks_count_and_a_cluster_without_gpus_holds_no_model():
    ranks = "llm_config: {engine_kwargs: {data_parallel_size: 16}}"
    assert [f.severity for f in serving(ranks, L4, builder="build_dp_openai_app")] == ["error"]
    assert [f.severity for f in serving(models(""), K8S, group="")] == ["error"]


@pytest.mark.parametrize(
    ("args", "target", "group"),
    [
        (
            models(
                "accelerator_type: L4, engine_kwargs: {tensor_parallel_size: 4, pipeline_parallel_size: 2}"
            ),
            L4,
            None,
        ),
        (models("accelerator_type: A10"), aws("g5.xlarge", nodes=4), None),
        (
            models("placement_group_config: {bundles: [{GPU: 0.5}]}, deployment_config: {num_replicas: 16}"),
            L4,
            None,
        ),
        (models("accelerator_type: H100"), K8S, "gpus: 1"),
        (models("accelerator_config: {kind: cpu}", "accelerator_type: TPU-V6E"), K8S, ""),
        ("llm_configs: [models/chat.yaml, 7, {engine_kwargs: odd, accelerator_type: [1]}]", L4, None),
    ],
)
def test_a_model_that_fits_or_cannot_be_sized_passes(args, target, group):
    assert serving(args, target, *([] if group is None else [group])) == []
