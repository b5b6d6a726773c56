"""What Ray's own autoscaler makes of a rendered group that has no node yet."""

import gzip
import json
from importlib import resources

import pytest
from ray._private.accelerators.neuron import AWS_NEURON_INSTANCE_MAP
from ray._private.accelerators.nvidia_gpu import NvidiaGPUAcceleratorManager
from ray.autoscaler._private.kuberay.autoscaling_config import _node_type_from_group_spec
from ray.util.accelerators import accelerators

from rayform.catalog import gpus
from rayform.catalog.instances import shipped
from rayform.plan.kubernetes import manifests
from tests.plan.machines import K8S, aws, limits, on_premises, pod_of, rendered, worker
from tests.stacks import cluster_of, plan_of

# What nvidia-smi reports on these machines, from SpareCores/sc-inspector-data.
DRIVER_NAMES = {
    "g4dn.xlarge": "Tesla T4",
    "g5.xlarge": "NVIDIA A10G",
    "g5g.xlarge": "NVIDIA T4G",
    "g6.xlarge": "NVIDIA L4",
    "g6f.xlarge": "NVIDIA L4-3Q",
    "g6e.xlarge": "NVIDIA L40S",
    "g7e.2xlarge": "NVIDIA RTX PRO 6000 Blackwell Server Edition",
    "p4d.24xlarge": "NVIDIA A100-SXM4-40GB",
}


def node_type(text, target=K8S):
    return _node_type_from_group_spec(rendered(text, target)["a"], is_head=False)


def types_in(node):
    return [name.partition(":")[2] for name in node["resources"] if name.startswith("accelerator_type:")]


@pytest.mark.parametrize("instance_type", DRIVER_NAMES)
def test_an_empty_group_offers_the_type_that_ray_will_detect(instance_type):
    detected = NvidiaGPUAcceleratorManager._gpu_name_to_accelerator_type(DRIVER_NAMES[instance_type])
    node = node_type(worker("pool: p"), aws(instance_type, nodes="{min: 0, max: 3}"))
    assert node["min_workers"] == 0
    assert node["resources"][f"accelerator_type:{detected}"] == 1
    assert node["labels"] == {"ray.io/accelerator-type": detected}


def test_every_nvidia_family_has_the_model_that_ec2_gives_it():
    file = resources.files("moto.ec2") / "resources/instance_types.json.gz"
    of_ec2 = json.loads(gzip.decompress(file.read_bytes()))
    names = [name for name, facts in shipped().types.items() if facts.gpu_vendor == "nvidia"]
    assert len(names) > 50
    for name in names:
        ours = gpus.ray_names(gpus.OF_EC2_FAMILY[name.partition(".")[0]])[0]
        theirs = of_ec2[name]["GpuInfo"]["Gpus"][0]["Name"]
        assert ours.upper() == theirs.replace(" Server", "").replace(" ", "-").upper(), name


@pytest.mark.parametrize(
    ("text", "target", "types"),
    [
        ("pool: p", aws("p4de.24xlarge"), [accelerators.NVIDIA_A100, accelerators.NVIDIA_A100_80G]),
        ("pool: p, gpuModel: A10", aws("g5.xlarge"), ["A10G"]),
        ("pool: p, gpus: 0", aws("g5.xlarge"), []),
        ("pool: p", aws("[g5.2xlarge, g6.2xlarge]"), []),
        ("pool: p, resources: {'accelerator_type:ours': 1}", aws("g5.xlarge"), ["ours"]),
        ("pool: p", on_premises("cpu: 8, memory: 64Gi, gpus: 1, gpuModel: L40S"), ["L40S"]),
        ("gpus: 1, gpuModel: H200", K8S, ["H200"]),
        ("gpus: 1, gpuModel: A10", K8S, []),
        ("gpus: 1", K8S, []),
        (f"gpuModel: A100-80G, {limits('nvidia.com/mig-1g.10gb: 1')}", K8S, ["A100"]),
    ],
)
def test_a_type_is_stated_only_where_every_node_has_it(text, target, types):
    assert types_in(node_type(worker(text), target)) == types


@pytest.mark.parametrize(
    ("text", "target"),
    [
        (worker("gpus: 1, gpuModel: H100"), K8S),
        (worker("pool: p", "rayVersion: 2.40.0"), aws("g5.xlarge")),
        (worker("pool: p", "image: 'registry.example.com/train:1'"), aws("g5.xlarge")),
    ],
)
def test_no_label_replaces_rays_own_on_a_guess_or_reaches_a_ray_without_labels(text, target):
    assert "labels" not in rendered(text, target)["a"]


@pytest.mark.parametrize(
    ("asked", "count"),
    [
        ("nvidia.com/mig-3g.40gb: 1", 1),
        ("nvidia.com/mig-1g.10gb: 2, nvidia.com/mig-2g.20gb: '1'", 3),
        ("nvidia.com/gpu.shared: 1", 1),
        ("nvidia.com/gpu: 2", 2),
    ],
)
def test_gpus_that_only_a_pod_template_or_overrides_ask_for_reach_ray(asked, count):
    template = limits(asked).removeprefix("podTemplate: ")
    by_override = worker(cluster=f"overrides: {{workerGroupSpecs: [{{groupName: a, template: {template}}}]}}")
    for text in (worker(limits(asked)), by_override):
        assert node_type(text)["resources"]["GPU"] == count
        pod = pod_of(text)
        assert pod["containers"][0]["image"].endswith("-gpu")
        assert [item["key"] for item in pod["tolerations"]] == ["nvidia.com/gpu"]


def test_a_slice_on_a_gpu_pool_takes_no_whole_gpu_and_amd_gets_no_cuda():
    pool = on_premises("cpu: 8, memory: 64Gi, gpus: 4")
    ray = pod_of(worker(f"pool: p, {limits('nvidia.com/mig-1g.5gb: 1')}"), pool)["containers"][0]
    assert "nvidia.com/gpu" not in ray["resources"]["limits"]
    amd = worker(limits("amd.com/gpu: 2"))
    assert node_type(amd)["resources"]["GPU"] == 2
    assert pod_of(amd)["containers"][0]["image"] == "rayproject/ray:2.61.0"


def test_a_services_overrides_reach_ray_too():
    ray = {"name": "ray-worker", "resources": {"limits": {"nvidia.com/mig-1g.5gb": 1}}}
    groups = [{"groupName": "default", "template": {"spec": {"containers": [ray]}}}]
    service = {"applications": {"a": {"importPath": "m:app"}}}
    service["overrides"] = {"rayClusterConfig": {"workerGroupSpecs": groups}}
    assert plan_of(worker(), services={"s": service}).services[0].cluster.workers[0].resources["GPU"] == 1


@pytest.mark.parametrize(
    ("instance_type", "chips"), [("inf2.xlarge", 1), ("inf2.24xlarge", 6), ("trn1.32xlarge", 16)]
)
def test_a_worker_takes_its_nodes_neuron_chips_and_ray_offers_their_cores(instance_type, chips):
    text, target = worker("pool: p"), aws(instance_type)
    asked = pod_of(text, target)["containers"][0]["resources"]
    assert (
        asked["limits"]["aws.amazon.com/neuron"] == asked["requests"]["aws.amazon.com/neuron"] == str(chips)
    )
    node = node_type(text, target)
    assert node["resources"]["neuron_cores"] == AWS_NEURON_INSTANCE_MAP[instance_type]
    assert types_in(node) == [accelerators.AWS_NEURON_CORE]


@pytest.mark.parametrize(
    ("text", "target", "cores"),
    [
        ("pool: p, cpu: 8, memory: 32Gi, neuronDevices: 2", aws("inf2.24xlarge"), 4),
        (f"pool: p, {limits('aws.amazon.com/neuron: 3')}", aws("inf2.24xlarge"), 6),
        (limits("aws.amazon.com/neuroncore: 1"), K8S, 1),
        ("neuronDevices: 1, resources: {neuron_cores: 2}", K8S, 2),
    ],
)
def test_part_of_a_nodes_neuron_chips_reaches_ray(text, target, cores):
    assert node_type(worker(text), target)["resources"]["neuron_cores"] == cores


@pytest.mark.parametrize("instance_type", ["g5.xlarge", "inf2.xlarge", "m7i.2xlarge"])
def test_the_number_of_nodes_is_in_no_pod(instance_type):
    def revisions(nodes):
        groups = rendered(worker("pool: p"), aws(instance_type, nodes=nodes))
        return [manifests.revision_of(group["template"]) for group in groups.values()]

    assert revisions("{min: 0, max: 2}") == revisions("{min: 3, max: 7}")


@pytest.mark.parametrize("kind", ["local", "slurm"])
def test_a_process_gets_nothing_that_is_meant_for_pods(kind):
    for_pods = (
        f"gpuModel: H100, sharedMemory: 1Gi, ephemeralStorage: 9Gi, {limits('nvidia.com/mig-1g.5gb: 1')}"
    )
    plain, dressed = (cluster_of(worker(f"gpus: 1, {more}"), f"kind: {kind}") for more in ("", for_pods))
    assert (plain.head.cpu, plain.head.memory) == (1, 4 * 2**30)
    assert [(g.start_options, g.env) for g in dressed.groups] == [
        (g.start_options, g.env) for g in plain.groups
    ]
