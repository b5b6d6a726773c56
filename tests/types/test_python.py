"""mypy and pyright on programs that use the components, as strict as a user can make them."""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import yaml

from tests.harness import ROOT, run
from tests.test_docs import snippets
from tools import toolchain

pytestmark = pytest.mark.slow

START = """\
import pulumi
from rayform import EksCluster, Environment, Network, NodePool, RayCluster, RayJob, spec

text = pulumi.Output.from_input("a")
eks = EksCluster("eks", network=Network("net", region="us-east-1"))
print(Environment, NodePool, RayCluster, RayJob, spec)
"""
SOUND = """
workers = spec.Workers(replicas=2, memory="8Gi", cpu="500m", env={"A": 1, "B": text})
RayCluster("a", spec.Cluster(image=text, workers={"a": workers, "b": {"cpu": 2}}), namespace=text)
Environment("a", spec.Stack(target=spec.LocalTarget(kind="local"), clusters={"a": {"faultTolerance": True}}))
print(NodePool("a", spec.AwsPool(instance_type="m7i.large", nodes={"max": 2}), cluster=eks).shape.efas + 1)
"""
MISTAKES = {
    "a misspelt key": 'RayCluster("a", {"wrokers": {}}, namespace="a")',
    "a misspelt inner key": 'RayCluster("a", {"workers": {"a": {"memroy": "8Gi"}}}, namespace="a")',
    "snake case": 'RayCluster("a", {"ray_version": "2.61.0"}, namespace="a")',
    "an Output for a count": 'RayCluster("a", {"workers": {"a": {"replicas": text}}}, namespace="a")',
    "an unknown choice": 'RayCluster("a", {"whenBusy": "never"}, namespace="a")',
    "no namespace": 'RayCluster("a", {})',
    "no entrypoint": 'RayJob("a", {"retries": 1}, namespace="a")',
    "a list of groups": 'RayCluster("a", {"workers": [{"cpu": 1}]}, namespace="a")',
    "text for a switch": 'NodePool("a", {"instanceType": "p5.48xlarge", "efa": "yes"}, cluster=eks)',
    "a key of another target": 'Environment("a", {"target": {"kind": "local", "region": "us-east-1"}})',
    "a misspelt keyword": "spec.Workers(replica=2)",
    "a misspelt output": "print(eks.kube_config)",
}


def _of_the_manual():
    """Each stack file of the manual and of `stacks` that is whole in itself, as a program."""
    texts = [each.values[0] for each in snippets("yaml")] + [
        f.read_text() for f in (ROOT / "stacks").glob("*.yaml")
    ]
    for config in (yaml.safe_load(text).get("config") for text in texts):
        if config and "rayform:extends" not in config:
            values = {
                key.removeprefix("rayform:"): value for key, value in config.items() if "rayform:" in key
            }
            plain = re.sub(r"\{'secure': '[^']*'\}", "text", repr(values))
            yield f"{START}Environment('ray', {plain})\n"


def _sound():
    examples = [file.read_text() for file in sorted((ROOT / "examples").glob("*/*.py"))]
    examples = [text for text in examples if re.search("(from|import) rayform", text)]
    programs = [each.values[0] for each in snippets("python") if "@rule" not in each.values[0]]
    return [START + SOUND, *examples, *programs, *_of_the_manual()]


def _by_mypy(folder, tool):
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "--output=json", "."]
    lines = run([*command, f"--cache-dir={toolchain.CACHE}/mypy-users"], folder, None, 1200).stdout.split(
        "\n"
    )
    return [(each["file"], each["message"]) for each in map(json.loads, filter(None, lines))]


def _by_pyright(folder, tool):
    (folder / "pyrightconfig.json").write_text(json.dumps({"typeCheckingMode": "strict"}))
    command = [tool(toolchain.node_modules) / ".bin/pyright", "--outputjson", "--pythonpath", sys.executable]
    found = run(command, folder, None, 1200).json()["generalDiagnostics"]
    return [(each["file"], each["message"]) for each in found if each["severity"] == "error"]


@pytest.fixture(scope="module", params=[_by_mypy, _by_pyright], ids=["mypy", "pyright"])
def errors(request, tmp_path_factory, tool):
    """The messages for each program, by its text. One run checks all, since most of its time is the SDKs'."""
    folder, programs = (
        tmp_path_factory.mktemp("types"),
        [*_sound(), *(START + line for line in MISTAKES.values())],
    )
    for number, text in enumerate(programs):
        (folder / f"program_{number}.py").write_text(text)
    found = defaultdict(list)
    for file, message in request.param(folder, tool):
        found[programs[int(Path(file).stem.removeprefix("program_"))]].append(message)
    return found


def test_the_examples_and_every_value_of_the_manual_pass(errors):
    assert len(_sound()) > 30
    assert [(text[-300:], errors[text]) for text in _sound() if errors[text]] == []


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_fails(errors, mistake):
    assert errors[START + MISTAKES[mistake]]
