import json
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rayform.cli import main
from rayform.pull_request.deployed import standing
from rayform.verify import formats
from rayform.verify.report import Check, Report

HOSTILE = st.lists(
    st.sampled_from(
        ["`", "```", "\n", "\r", " ", "|", "\\", "@team", "<img src=x>", "[a](b)", "</details>", "# ", "x"]
    )
).map("".join)


def rayform(*arguments, stdin=None):
    return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)


def step(op, name, stack="nowhere", **more):
    state = {"custom": True, "inputs": {"password": "hunter2"}}
    return {"op": op, "urn": f"urn:pulumi:{stack}::p::a:b:C$aws:s3:Bucket::{name}", "newState": state, **more}


def preview(*steps, **more):
    return json.dumps({"steps": steps, "changeSummary": {"same": 1}, **more}, indent=4)


def outside_code(markdown):
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    leaves = [leaf for token in tokens for leaf in token.children or [token]]
    return [(leaf.type, leaf.content) for leaf in leaves if leaf.type not in ("fence", "code_inline")]


@given(HOSTILE)
def test_what_users_wrote_stays_text(text):
    def comment(text):
        diagnostics = [{"severity": severity, "message": f"a{text}"} for severity in ("error", "warning")]
        steps = step("replace", text, replaceReasons=[f"a{text}"]), step("create", text)
        return rayform("report", stdin=preview(*steps, diagnostics=diagnostics)).stdout

    def summary(text):
        return formats.markdown(Report(checks=[Check(name="n", outcome="fail", expected=text, seen=text)]))

    assert outside_code(comment(text)) == outside_code(comment("plain"))
    assert outside_code(summary(text)) == outside_code(summary("plain"))


def test_a_huge_change_fits_and_keeps_its_worst_first(tmp_path):
    for stack in range(40):
        steps = [step("create", f"{'é' * 300}{n}", f"s{stack}") for n in range(200)]
        steps += [step("delete", "the-data", "s39")] * (stack == 39)
        (tmp_path / f"s{stack}.json").write_text(preview(*steps))

    comment = rayform("report", str(tmp_path)).stdout

    assert len(comment.encode()) < 65_536
    assert comment.count("\n## ") == 40
    assert comment.index("- **delete** `the-data`") < comment.index("- create")
    assert "hunter2" not in comment


def test_the_comment_lists_the_effects_that_the_preview_logged():
    logged = {
        "warning: Cluster main: Group cpu restarts 3 node(s). Cause: clusters.main.env.": "warning",
        "<{%reset%}>Job train: It is new.\n<{%reset%}>": "info",
        "warning: File system scratch: It leaves the stack with its data.": "warning",
        "warning: Cluster main runs driver-2, and `whenBusy` is refuse.": "warning",
    }
    diagnostics = [{"message": message, "severity": severity} for message, severity in logged.items()]

    comment = rayform("report", "--stack", "nowhere", stdin=preview(diagnostics=diagnostics * 2)).stdout

    _, heading, ray, effects, warnings, warned = comment.strip().split("\n\n")
    assert (heading, ray, warnings) == ("## `nowhere`: no resource changes", "### Ray", "### Warnings")
    assert effects.splitlines() == [
        "- `cluster main`: Group cpu restarts 3 node(s). Cause: clusters.main.env.",
        "- `job train`: It is new.",
        "- `file system scratch`: It leaves the stack with its data.",
    ]
    assert warned.splitlines()[1:-1] == ["Cluster main runs driver-2, and `whenBusy` is refuse."]


@pytest.mark.parametrize("op", ["create", "update", "replace", "delete"])
def test_the_steps_of_a_deploy_do_not_count_as_infrastructure(op):
    def comment(*kinds):
        urn = "urn:pulumi:nowhere::p::rayform:index:Environment$pulumi-python:dynamic/rayform:{}::ray"
        return rayform(
            "report", stdin=preview(*(step(op, "", urn=urn.format(kind)) for kind in kinds))
        ).stdout

    steps = ("NodeChange", "SlurmRun", "SlurmServe", "Schedule", "Script", "Data", "AccountAnchor")
    steps += ("ClusterAnchor", "Gate", "Rollout", "Run")

    assert comment(*steps) == "<!-- rayform preview -->\n\n## `nowhere`: no changes\n"
    assert f"## `nowhere`: 2 {op}d\n" in comment(*steps, "Node", "Allocation")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_preview_as_a_shell_saves_it_reads_like_a_clean_one(encoding):
    clean = preview(step("replace", "é"))
    saved = f"warning: a newer version\n{clean}\n".replace("\n", "\r\n").encode(encoding)
    assert rayform("report", stdin=saved).stdout == rayform("report", stdin=clean).stdout


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"steps": 3}', "[" * 10**5, preview(step("create", "a"))[:-60]], ids=range(6)
)
def test_an_incomplete_preview_counts_as_a_failed_one(text):
    result = rayform("report", "--stack", "nowhere", stdin=text)
    assert (result.exit_code, "`nowhere`: the preview failed" in result.stdout) == (1, True)
    assert "hunter2" not in result.stdout


@pytest.mark.parametrize(
    ("file", "touched"),
    [
        ("Pulumi.a.yaml", ["a"]),
        ("serve/é app.py", ["b"]),
        ("README.md", []),
        ("../elsewhere.py", []),
        ("requirements.txt", ["a", "b"]),
        ("Pulumi.yaml", ["a", "b"]),
    ],
)
def test_a_changed_file_selects_the_stacks_that_use_it(file, touched, tmp_path, monkeypatch):
    (tmp_path / "infra/serve").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "infra")
    Path("Pulumi.yaml").write_text("name: infra\n")
    Path("Pulumi.a.yaml").write_text("config: {\n")
    Path("Pulumi.b.yaml").write_text("config: {'rayform:jobs': {j: {workingDir: serve}}}\n")
    commit = "git add -A .. && git -c user.name=test -c user.email=test@example.com commit -qm test"
    subprocess.run(f"git init -qb main .. && {commit} && git checkout -qb change", shell=True, check=True)
    with Path(file).open("a") as edited:
        edited.write("# changed\n")
    subprocess.run(commit, shell=True, check=True)

    assert rayform("changed", "--base", "main").stdout.split() == touched
    assert "must be fetched" in rayform("changed", "--base", "absent").stderr


def commit(**files):
    for name, text in files.items():
        Path(name).write_text(text)
    who = "-c user.name=test -c user.email=test@example.com"
    script = f"git add -A .. && git {who} commit -qm test --allow-empty && git rev-parse HEAD"
    return subprocess.check_output(script, shell=True, text=True).strip()


@pytest.fixture
def first_commit(tmp_path, monkeypatch):
    """A project with the stacks `a`, which extends a file outside the project, and `b`."""
    (tmp_path / "infra").mkdir()
    monkeypatch.chdir(tmp_path / "infra")
    subprocess.run(["git", "init", "-qb", "main", ".."], check=True)
    files = {
        "Pulumi.yaml": "name: infra",
        "Pulumi.b.yaml": "",
        "../base.yaml": "config: {'rayform:site': {}}",
    }
    return commit(**files, **{"Pulumi.a.yaml": "config: {'rayform:extends': [../base.yaml]}"})


@pytest.mark.parametrize("text", ["config: {'rayform:site': {region: office}}", "config: {"])
def test_a_changed_base_selects_the_stacks_that_extend_it(first_commit, text):
    commit(**{"../base.yaml": text})

    assert rayform("changed", "--base", first_commit).stdout.split() == ["a"]


def test_a_stack_is_behind_until_its_last_change_is_deployed_and_never_goes_back(first_commit):
    def after(kind, result, deployed):
        history = [
            {"kind": "refresh"},
            {"kind": kind, "result": result, "environment": {"git.head": deployed}},
        ]
        return [standing(stack, history) for stack in "ab"]

    commit(**{"Pulumi.b.yaml": "# The check of this push has failed."})
    last = commit()
    assert after("update", "succeeded", first_commit) == ["current", "behind"]
    assert after("update", "failed", last) == after("update", "succeeded", "f" * 40) == ["behind"] * 2
    assert after("destroy", "succeeded", first_commit) == ["current"] * 2

    subprocess.run(["git", "checkout", "-q", first_commit], check=True)
    assert after("update", "succeeded", last) == ["newer"] * 2
