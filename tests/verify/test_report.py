import contextlib
import io
import json
import re
import zipfile
from collections import Counter
from xml.etree import ElementTree

import pytest

from rayform.findings import RayformError
from rayform.folders import zip_folder
from rayform.verify import formats
from rayform.verify.page import page
from rayform.verify.quarantine import culprits, require_few
from rayform.verify.report import Check, NodeResult, Pair, Report


def check(outcome, seen="seen"):
    return Check(cluster="main", name=outcome, outcome=outcome, expected="expected", seen=seen, fix="mend it")


@pytest.mark.parametrize(
    ("outcomes", "overall", "summary"),
    [
        (["pass", "skipped"], "pass", "Verified: 1 passed, 1 skipped."),
        (["pass", "warn"], "warn", "Verified: 1 passed, 1 warned."),
        (["pass", "warn", "fail"], "fail", "Not verified: 1 passed, 1 warned, 1 failed."),
        (["skipped"], "skipped", "Not verified: 1 skipped."),
    ],
)
def test_the_report_has_its_worst_outcome(outcomes, overall, summary):
    report = Report(checks=list(map(check, outcomes)))
    assert (report.outcome, report.summary()) == (overall, summary)
    assert Report.joined([report.model_dump_json()]) == report


def test_a_quoted_log_stays_text(capsys):
    report = Report(checks=[check("fail", "[red]<a>&\x1b[2J\x00 :smile:\nsecond line"), check("skipped")])

    formats.print_table(report)
    table = capsys.readouterr().out
    suite = ElementTree.fromstring(formats.junit(report)).find("testsuite")

    assert table.count(r"[red]<a>&\x1b[2J\x00 :smile:") == 2
    assert "    | second line\n  fix: mend it" in table
    assert suite.find("testcase/failure").get("message").startswith(r"[red]<a>&\x1b")
    assert (suite.get("failures"), suite.get("skipped")) == ("1", "1")


def test_an_uploaded_folder_leaves_out_hidden_files_and_ignores_times(tmp_path):
    for name in ("job.py", "lib/a.py", ".env", ".pulumi/state.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    archive = zip_folder(tmp_path)
    (tmp_path / "job.py").touch()

    assert zipfile.ZipFile(io.BytesIO(archive)).namelist() == [".rayform", "job.py", "lib/a.py"]
    assert zip_folder(tmp_path) == archive


def node(name, outcome, **more):
    return NodeResult(id=name * 8, group="gpu", host=name, address="10.0.0.1", outcome=outcome, **more)


def test_a_report_of_the_first_release_reads_and_the_stack_output_keeps_its_form():
    old = {
        "cluster": "main",
        "name": "nodes",
        "outcome": "pass",
        "expected": "1",
        "seen": "1",
        "fix": "",
        "duration": 0.1,
    }
    stored = {"format": 1, "outcome": "pass", "checks": [old]}

    report = Report.joined([json.dumps(stored)])
    report.checks[0].nodes.append(node("a", "pass"))

    assert report.stack_output() == stored


def test_a_failure_names_the_machine_and_the_page_keeps_its_text_as_text():
    hostile = '<script>alert("x")</script>'
    slow = node("a", "fail", pod="train-1", kubernetes_node=hostile, instance="i-0123", seen=hostile)
    pairs = [Pair(round=1, nodes=("a" * 8, "b" * 8), bandwidth=1e9, is_slow=True)]
    failed = check("fail", hostile).model_copy(update={"nodes": [slow, node("b", "pass")], "pairs": pairs})

    html = page(Report(checks=[failed]))

    assert f"\n  machine: pod train-1, node {hostile}, instance i-0123\n  fix:" in failed.explanation()
    assert "<script" not in html
    picture = ElementTree.fromstring(re.search("(?s)<svg.*</svg>", html)[0])
    assert [(item.tag, item.get("class")) for item in picture if item.tag != "text"] == [
        ("line", "fail"),
        ("circle", "pass"),
        ("circle", "fail"),
    ]
    assert picture[-1].text == hostile


@pytest.mark.parametrize(
    ("named", "size", "is_allowed"), [(1, 2, True), (2, 9, False), (2, 10, True), (21, 100, False)]
)
def test_a_quarantine_takes_at_most_a_fifth_of_a_group_or_one_node(named, size, is_allowed):
    nodes = [node(str(number), "fail") for number in range(named)]
    with (
        contextlib.nullcontext() if is_allowed else pytest.raises(RayformError, match="Nothing was taken out")
    ):
        require_few(nodes, Counter(gpu=size))


def check_on(name, **outcomes):
    """Each node's group is the first letter of its name."""
    nodes = [node(key, outcome).model_copy(update={"group": key[0]}) for key, outcome in outcomes.items()]
    return check("fail").model_copy(update={"name": name, "nodes": nodes})


@pytest.mark.parametrize(
    ("outcomes", "sizes", "words"),
    [
        (
            {"a1": "fail", "b1": "pass"},
            {"a": 8, "b": 1},
            "tried 1 of the 8 nodes of group a, and failed on 1",
        ),
        ({"a1": "fail", "a2": "fail", "a3": "pass"}, {"a": 50}, "tried 3 of the 50 nodes of group a"),
        ({"a1": "fail", "b1": "fail"}, {"a": 1, "b": 1}, "failed on every worker that it tried"),
    ],
)
def test_a_quarantine_takes_no_node_that_may_be_like_its_peers(outcomes, sizes, words):
    with pytest.raises(RayformError, match=f"{words}.* Nothing was taken out"):
        culprits([check_on("pipeline:mine", **outcomes)], Counter(sizes))


def test_a_quarantine_takes_only_the_node_that_differs_from_its_peers():
    checks = [check_on("pipeline:mine", a1="fail"), check_on("gpus", a1="pass", a2="fail", a3="pass")]

    assert [each.host for each in culprits(checks, Counter(a=10))] == ["a2"]


def test_a_quarantine_never_takes_the_head():
    with pytest.raises(RayformError, match="The head is at fault"):
        require_few([node("a", "fail").model_copy(update={"group": "head"})], Counter(head=1))
