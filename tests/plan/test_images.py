"""The default image of each kind of machine, and the Dockerfile for what no published image has."""

import json
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from rayform.cli import main
from tests.plan.machines import K8S, aws, limits, on_premises, pod_of, ray_container, rendered, worker
from tests.stacks import findings_of

EFA = "efa: true"
ARM = "nodeSelector: {kubernetes.io/arch: arm64}"


def tag(text, target, group="a"):
    return pod_of(text, target, group)["containers"][0]["image"].removeprefix("rayproject/ray:")


@pytest.mark.parametrize(
    ("group", "cluster", "target", "expected"),
    [
        ("pool: p", "", aws("m7i.xlarge"), "2.61.0"),
        ("pool: p", "rayVersion: 2.38.0", aws("m7g.xlarge"), "2.38.0-aarch64"),
        ("pool: p", "", aws("r8g.xlarge"), "2.61.0-aarch64"),
        ("pool: p", "", aws("g5g.2xlarge"), "2.61.0-gpu-aarch64"),
        (ARM, "rayVersion: 2.38.0", K8S, "2.38.0-aarch64"),
        ("pool: p", "", aws("g6.2xlarge"), "2.61.0-gpu"),
        ("pool: p", "", aws("g7e.2xlarge"), "2.61.0-cu128"),
        ("pool: p", "", aws("p6-b300.48xlarge"), "2.61.0-cu129"),
        ("pool: p", "", on_premises("cpu: 8, memory: 64Gi, gpus: 8, gpuModel: B200"), "2.61.0-cu128"),
        ("pool: p", "", aws("p5.48xlarge", EFA), "2.61.0-extra-cu128"),
        ("pool: p", "", aws("p6-b200.48xlarge", EFA), "2.61.0-extra-cu128"),
        ("pool: p", "", aws("p6-b300.48xlarge", EFA), "2.61.0-extra-cu130"),
        ("pool: p", "", aws("c5n.18xlarge", EFA), "2.61.0-extra-cpu"),
        ("pool: p", "", aws("c7gn.16xlarge", EFA), "2.61.0-extra-cpu-aarch64"),
        (f"gpus: 8, {limits('vpc.amazonaws.com/efa: 4')}", "", K8S, "2.61.0-extra-cu128"),
        ("gpus: 1", "head: {image: 'rayproject/ray:2.61.0-py312'}", K8S, "2.61.0-py312-gpu"),
        ("", "head: {image: 'rayproject/ray:2.61.0-py310'}", K8S, "2.61.0"),
        (
            "pool: p",
            "head: {image: 'rayproject/ray:2.55.1-py311'}",
            aws("p5.48xlarge", EFA),
            "2.55.1-extra-py311-cu128",
        ),
    ],
)
def test_the_default_image_fits_the_machine(group, cluster, target, expected):
    text = worker(group, cluster)
    assert tag(text, target) == expected
    assert [f for f in findings_of(text, target) if "image" in f.rule or f.rule == "python-version"] == []


def test_the_head_keeps_its_image_unless_that_cannot_run():
    assert tag(worker("pool: p"), aws("p5.48xlarge", EFA), "headgroup") == "2.61.0"
    on_graviton = "{head: {pool: p, runTasks: true}, rayVersion: %s}"
    assert tag(on_graviton % "2.38.0", aws("m7g.xlarge"), "headgroup") == "2.38.0-aarch64"
    assert tag(on_graviton % "2.61.0", aws("m7g.xlarge"), "headgroup") == "2.61.0"


def test_an_extra_image_runs_under_a_numeric_user():
    groups = rendered(worker("pool: p"), aws("p5.48xlarge", EFA))
    security = groups["a"]["template"]["spec"]["securityContext"]
    assert (security["runAsNonRoot"], security["runAsUser"]) == (True, 1000)
    assert "runAsUser" not in groups["headgroup"]["template"]["spec"]["securityContext"]


@pytest.mark.parametrize(
    ("image", "instance_type", "better"),
    [
        ("ray:2.61.0-py312-gpu", "p5.48xlarge", "ray:2.61.0-extra-py312-cu128"),
        ("ray:2.61.0-cu126", "p4d.24xlarge", "ray:2.61.0-extra-cu126"),
        ("ray-llm:2.61.0-py312-cu130", "p5.48xlarge", "ray-llm:2.61.0-extra-py312-cu130"),
        ("ray:2.61.0-extra-cu128", "p5.4xlarge", "ray:2.61.0-extra-cu130"),
    ],
)
def test_the_fix_for_an_image_without_efa_is_an_image_that_passes(image, instance_type, better):
    def found(name):
        every = findings_of(worker("pool: p", f"image: 'rayproject/{name}'"), aws(instance_type, EFA))
        return [finding.fix for finding in every if "image" in finding.rule]

    assert found(image) == [f"Use rayproject/{better}."]
    assert found(better) == []


@pytest.fixture
def image(tmp_path):
    def run(cluster, target, *options):
        target = yaml.safe_load(target) if isinstance(target, str) else target
        config = {"rayform:target": target, "rayform:clusters": {"main": yaml.safe_load(cluster)}}
        (tmp_path / "stack.yaml").write_text(yaml.safe_dump({"config": config}))
        result = CliRunner().invoke(main, ["image", str(tmp_path / "stack.yaml"), *options])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if options else result.stdout

    return run


def instructions(dockerfile):
    lines = dockerfile.replace("\\\n", "").splitlines()
    return [tuple(line.split(" ", 1)) for line in lines if line and not line.startswith("#")]


def test_image_says_so_when_nothing_is_missing(image):
    for target in (aws("p5.48xlarge", EFA), aws("m7i.xlarge")):
        assert "Nothing is missing" in image(worker("pool: p"), target)
        assert image(worker("pool: p"), target, "--json")["builds"] == []
    assert "Nothing is missing" in image(worker("allReduce: true, replicas: 2"), "kind: local")


def test_image_adds_efa_to_a_ray_that_has_no_such_tag_although_check_fails(image):
    text, target = worker("pool: p", "rayVersion: 2.48.0"), aws("p5.48xlarge", EFA)
    (finding,) = findings_of(text, target)
    assert (finding.severity, "rayform image" in finding.fix) == ("error", True)
    printed = image(text, target, "--json")
    assert printed["dockerfile"] == image(text, target)
    (build,) = printed["builds"]
    assert (build["adds"], build["groups"]) == (["libfabric", "aws-ofi-nccl"], ["clusters.main.workers.a"])
    steps = instructions(printed["dockerfile"])
    assert steps[0] == ("FROM", "rayproject/ray:2.48.0-cu128 AS image-1")
    assert [user for word, user in steps if word == "USER"] == ["root", "1000"]
    (command,) = (text for word, text in steps if word == "RUN")
    subprocess.run(["sh", "-n"], input=command, text=True, check=True)
    assert "aws-efa-installer-1." in command
    assert "latest" not in command


def test_image_has_one_stage_for_each_image(image):
    workers = {
        "own": {"pool": "p", "replicas": 1, "image": "registry.example.com/train:1"},
        "same": {"pool": "p", "replicas": 1, "image": "registry.example.com/train:1"},
        "gloo": {"replicas": 2, "allReduce": True},
    }
    printed = image(json.dumps({"workers": workers}), aws("c7gn.16xlarge", EFA), "--json")
    assert [(b["base"], b["platform"], b["adds"], len(b["groups"])) for b in printed["builds"]] == [
        ("registry.example.com/train:1", "linux/arm64", ["libfabric"], 2),
        ("rayproject/ray:2.61.0", "linux/amd64", ["PyTorch"], 1),
    ]
    assert "may have them already" in printed["dockerfile"]
    assert "torch==" in printed["dockerfile"]


def test_image_names_what_it_cannot_add_and_takes_no_instruction_from_an_images_name(image):
    assert "Neuron SDK" in image(worker("pool: p"), aws("inf2.xlarge"))
    odd = ray_container('image: "a:1\\nRUN touch /surprise"')
    printed = image(worker(f"pool: p, {odd}"), aws("c5n.18xlarge", EFA))
    assert instructions(printed) == []
    assert "cannot stand in a Dockerfile" in printed
