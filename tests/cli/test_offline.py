import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from rayform.cli import main
from tests.harness import ROOT

STACKS = sorted(file.stem.removeprefix("Pulumi.") for file in (ROOT / "stacks").glob("Pulumi.*.yaml"))
MISTAKES = """\
config:
  rayform:target:
    kind: local
  rayform:clusters:
    main:
      workers:
        cpu:
          replcas: 2
          memory: 2GB
          cpu: [1]
"""


@pytest.fixture
def rayform(monkeypatch):
    monkeypatch.chdir(ROOT)
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("stack", STACKS)
def test_a_shipped_stack_is_clean_and_meets_the_schema(rayform, stack):
    assert json.loads(rayform("check", stack, "--json").stdout) == {"ok": True, "findings": []}
    document = yaml.safe_load((ROOT / f"stacks/Pulumi.{stack}.yaml").read_text())
    jsonschema.validate(document, json.loads(rayform("schema").stdout))


def test_the_schema_refuses_each_mistake(rayform):
    validator = jsonschema.Draft202012Validator(json.loads(rayform("schema").stdout))
    errors = validator.iter_errors(yaml.safe_load(MISTAKES + "  rayform:cluster: {}\n"))
    assert len({(error.json_path, error.message) for error in errors}) == 4


@pytest.mark.parametrize("stack", ["onprem-cpu", "onprem-gpu", "prod", "staging"])
def test_a_shipped_stack_renders_as_it_did(rayform, stack):
    """A changed revision here means that upgrading rayform would restart users' pods."""
    rendered = rayform("render", stack).stdout
    assert rendered == (Path(__file__).parent / f"golden/{stack}.yaml").read_text()
    assert json.loads(rayform("render", stack, "--json").stdout)["items"] == list(
        yaml.safe_load_all(rendered)
    )


def test_check_reports_every_mistake_with_its_line(rayform, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("stacks").mkdir()
    Path("stacks/Pulumi.dev.yaml").write_text(MISTAKES)

    result = rayform("check", "stacks/Pulumi.dev.yaml")

    assert result.exit_code == 1
    assert result.stdout.startswith(
        "stacks/Pulumi.dev.yaml:8  clusters.main.workers.cpu.replcas\n"
        "  Unknown key.\n  Did you mean replicas?\n\n"
        "stacks/Pulumi.dev.yaml:9  clusters.main.workers.cpu.memory\n"
    )
    findings = json.loads(rayform("check", "stacks/Pulumi.dev.yaml", "--json").stdout)["findings"]
    assert [finding["line"] for finding in findings] == [8, 9, 10]
    rendered = rayform("render", "stacks/Pulumi.dev.yaml")
    assert (rendered.exit_code, rendered.stdout) == (1, "")


def test_render_quotes_what_kubernetes_would_read_as_another_type(rayform, tmp_path):
    file = tmp_path / "s.yaml"
    file.write_text(
        'config: {target: {kind: kubernetes}, clusters: {m: {env: {A: "y", B: "1e3", C: "0o7"}}}}'
    )
    assert re.findall("value: ('(?:y|1e3|0o7)')", rayform("render", file).stdout) == ["'y'", "'1e3'", "'0o7'"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["check", "dve"], "Did you mean dev?"),
        (["check", "nowhere.yaml"], "There is no file nowhere.yaml"),
        (["verify"], "Give a STACK or --address"),
        (["verify", "--address", "head:6379"], "the dashboard's URL"),
        (["verify", "dev", "--timeout", "5"], "Give a unit"),
        (["verify", "dev", "--cluster", "mian"], "Did you mean main?"),
        (["verify", "dev", "--junit", "no/folder/x.xml"], "There is no folder"),
    ],
)
def test_wrong_usage_exits_with_2(rayform, arguments, words):
    result = rayform(*arguments)
    assert result.exit_code == 2
    assert words in result.stderr


def test_check_and_render_load_no_engine_and_no_network_library():
    script = """
import contextlib, sys
from rayform.cli import main
for command in ("check", "render"):
    with contextlib.suppress(SystemExit):
        main([command, "onprem-gpu"])
print(sorted({"pulumi", "ray", "kubernetes", "requests"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).endswith("\n[]\n")
