"""A team's own rules."""

import pytest

from rayform import checking, stackfile

OWNER = """from rayform import rule

@rule("needs-owner")
def needs_owner(stack):
    print("looking")
    for name, cluster in stack.clusters.items():
        if "OWNER" not in cluster.env:
            yield f"clusters.{name}.env", "It names no owner.", "Set OWNER."
        cluster.env["CHANGED"] = "by a rule"
"""
LOCAL = "{kind: local}"
BARE = "{workers: {w: {}}}"


def test_a_rule_is_located_and_accepted_like_rayforms_and_changes_nothing(files, capsys):
    files.write("stacks/policy/rules.py", OWNER)
    accepting = "{workers: {w: {}}, accept: {needs-owner: it is shared}}"
    files.stack(target=LOCAL, rules="[policy/rules.py]", clusters=f"{{a: {BARE}, b: {accepting}}}")
    assert list(map(str, files.findings())) == [
        "stacks/Pulumi.s.yaml:4  clusters.a.env\n  It names no owner.\n  Set OWNER."
    ]

    files.stack(target=LOCAL, rules="[policy/rules.py]", clusters=f"{{b: {accepting}}}")
    assert "CHANGED" not in checking.valid_plan(stackfile.load("s")).clusters[0].head.env
    assert capsys.readouterr().out == ""

    files.stack(target=LOCAL, rules="[policy/rules.py]", clusters="{b: {accept: {need-owner: it is shared}}}")
    assert "Did you mean needs-owner?" in [finding.fix for finding in files.findings()]


def test_every_rule_runs_whatever_its_function_is_called(files, monkeypatch):
    files.write(
        "lib/company_rules.py",
        """from rayform import rule

def needs(name):
    return rule(f"needs-{name}")(lambda stack: [("clusters", "It is missing.", "Add it.")])

wanted, unwanted = needs("import"), needs("nothing")
""",
    )
    files.write(
        "stacks/rules.py",
        """from company_rules import needs, wanted
from rayform import rule

@rule("first")
def check(stack):
    yield "clusters", "It is wrong.", "Correct it."

@rule("second")
def check(stack):
    yield "clusters", "It is wrong.", "Correct it."

alias = check

for name in ("owner", "team"):
    needs(name)
""",
    )
    monkeypatch.syspath_prepend(files.folder / "lib")
    files.stack(target=LOCAL, rules="[rules.py]", clusters=f"{{a: {BARE}}}")

    found = sorted(finding.rule for finding in files.findings())
    assert found == ["first", "needs-import", "needs-owner", "needs-team", "second"]


def test_a_stack_adds_to_the_rules_of_its_base(files):
    files.write("shared/rules.py", OWNER)
    files.config("shared/base.yaml", rules="[rules.py]")
    files.write("stacks/rules.py", OWNER.replace('"needs-owner"', '"other", severity="warning"'))
    files.stack(target=LOCAL, extends="[../shared/base.yaml]", rules="[rules.py]", clusters=f"{{a: {BARE}}}")

    assert {finding.rule: finding.severity for finding in files.findings()} == {
        "needs-owner": "error",
        "other": "warning",
    }


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            OWNER.replace('print("looking")', "1 / 0"),
            "The rule needs-owner raised ZeroDivisionError at line 5",
        ),
        (OWNER.replace('print("looking")', "exit(0)"), "The rule needs-owner raised SystemExit at line 5"),
        (OWNER.replace(', "Set OWNER."', ""), "a rule must yield a path, a trouble and a fix"),
        (OWNER.replace("(stack):", "(stack)"), "Loading rules.py raised SyntaxError at line 4"),
        (OWNER.replace('("needs-owner")', ""), "A rule needs a name"),
        (OWNER.replace("needs-owner", "small-head"), "small-head is the name of one of rayform's own rules"),
        ("def needs_owner(stack): ...", "rules.py has no rule"),
        (None, "There is no file rules.py"),
    ],
)
def test_a_rule_that_cannot_run_is_an_error_that_cannot_be_accepted(files, source, words):
    if source:
        files.write("stacks/rules.py", source)
    files.stack(
        target=LOCAL, rules="[rules.py]", clusters=f"{{a: {BARE}}}", accept="{rule-raised: we know better}"
    )

    (finding,) = files.findings()
    assert (finding.rule, finding.file, finding.line) == ("rule-raised", "stacks/Pulumi.s.yaml", 3)
    assert words in finding.message
