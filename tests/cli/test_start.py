import json

import pytest
import yaml
from click.testing import CliRunner

from rayform import checking, stackfile
from rayform.catalog.instances import shipped
from rayform.cli import main

KINDS = ("local", "kubernetes", "slurm", "aws")
# The dataset, then the nodes, the GPUs of a node for a medium and a high need, and its RAM.
TABLE = [
    ("500MB", 1, 1, 1, 32),
    ("10GB", 1, 4, 4, 64),
    ("100 gb", 1, 4, 4, 64),
    ("300GB", 3, 4, 8, 128),
    ("500G", 4, 4, 8, 128),
    ("0.6TB", 5, 8, 8, 256),
    ("1TB", 8, 8, 8, 256),
    ("2TiB", 18, 8, 8, 512),
    ("5PB", 256, 8, 8, 512),
]
GPU_NEEDS = {
    "heuristic-filter": "none",
    "fuzzy-dedup": "medium",
    "classification": "high",
    "video": "high",
    "captioning": "very high",
}


def rayform(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("target", KINDS)
@pytest.mark.parametrize(("dataset", "nodes", "medium", "high", "memory"), TABLE)
def test_a_sized_stack_is_valid_and_follows_the_table(target, dataset, nodes, medium, high, memory, tmp_path):
    for workload, need in GPU_NEEDS.items():
        text = rayform("size", "--dataset", dataset, "--workload", workload, "--target", target).stdout
        (tmp_path / "sized.yaml").write_text(text)

        (group,) = checking.valid_plan(stackfile.load(str(tmp_path / "sized.yaml"))).clusters[0].workers

        gpus = {"none": 0, "medium": medium}.get(need, high)
        assert (group.replicas.max, f"# The need of {workload}" in text) == (nodes, True)
        if target == "aws":
            assert group.gpus >= gpus
            assert shipped().types[group.capacity.machine].memory_mib * 2**20 >= memory * 10**9
        else:
            assert (group.gpus, group.memory) == (gpus, memory * 10**9)


@pytest.mark.parametrize(
    ("dataset", "workload", "cheapest"),
    [
        ("5GB", "captioning", "g4dn.2xlarge"),
        ("50GB", "video", "g4dn.12xlarge"),
        ("5GB", "heuristic-filter", "c6a.4xlarge"),
    ],
)
def test_aws_gets_the_cheapest_type(dataset, workload, cheapest):
    result = rayform("size", "--dataset", dataset, "--workload", workload, "--target", "aws", "--json")
    target = yaml.safe_load(json.loads(result.stdout)["stack"])["config"]["rayform:target"]
    assert target["pools"]["work"]["instanceType"] == cheapest


@pytest.mark.parametrize("dataset", ["300", "0GB", "-1GB", "lots", "1,5TB"])
def test_a_dataset_that_is_no_size(dataset):
    result = rayform("size", "--dataset", dataset, "--workload", "video")
    assert (result.exit_code, "Write it like 300GB" in result.stderr) == (2, True)


def test_init_writes_a_clean_stack_and_overwrites_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (tmp_path / ".gitignore").write_text("mine")

    assert "pulumi stack init dev" in rayform("init", tmp_path).stdout

    assert rayform("check", tmp_path / "stacks/Pulumi.dev.yaml").stdout.endswith("0 errors, 0 warnings\n")
    assert (tmp_path / ".gitignore").read_text().startswith("mine\n.pulumi/")
    (tmp_path / "__main__.py").write_text("mine")
    assert "Nothing was written" in rayform("init", tmp_path).stderr
    assert (tmp_path / "__main__.py").read_text() == "mine"
