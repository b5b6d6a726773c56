"""Every test is in a shard that a workflow runs, on a runner that can run it."""

import json
import os
import re
import sys

import pytest
import yaml

from tests.harness import ROOT, run
from tools import install

NEED_ROOT = {"testbed", "eks", "lab"}
TIERS = {"ray", "engine", "aws", *NEED_ROOT}
LIST_TESTS = """
import json, sys, pytest
from tests.scheduling import markers, shard

class Listing:
    def pytest_collection_finish(self, session):
        tests = [
            dict(id=t.nodeid, shard=shard(t), markers=[*markers(t)], uses=t.fixturenames)
            for t in session.items
        ]
        with open(sys.argv[1], "w") as file:
            json.dump(tests, file)

sys.exit(pytest.main(["--collect-only", "-qq", "-p", "no:cacheprovider"], [Listing()]))
"""


def jobs(workflow):
    return yaml.safe_load((ROOT / f".github/workflows/{workflow}.yml").read_text())["jobs"]


def shards_of(job):
    return job["strategy"]["matrix"]["shard"]


def needing_root(tests):
    return [test["id"] for test in tests if NEED_ROOT.intersection(test["markers"])]


@pytest.fixture(scope="module")
def tests(tmp_path_factory):
    """The whole suite, whichever tests were selected for this run."""
    file = tmp_path_factory.mktemp("listing") / "tests.json"
    run([sys.executable, "-c", LIST_TESTS, file], ROOT, None).ok()
    return json.loads(file.read_text())


def test_make_and_the_nightly_workflow_run_each_shard_once(tests):
    with_tests = sorted({test["shard"] for test in tests})
    of_make = run([sys.executable, "-m", "tools.shards"], ROOT, None).ok().stdout.split()
    nightly = [shard for job in jobs("test-all").values() for shard in shards_of(job)]

    assert sorted(of_make) == sorted(nightly) == with_tests


def test_make_builds_the_testbed_for_exactly_the_shards_that_use_it(tests):
    building = {
        shard
        for shard in {test["shard"] for test in tests}
        if install.testbed_files in install.builds_of(shard)
    }

    assert building == {test["shard"] for test in tests if {"testbed", "eks"}.intersection(test["markers"])}


def test_the_nightly_shards_on_githubs_runners_need_no_root(tests):
    hosted = [job for job in jobs("test-all").values() if job["runs-on"].startswith("ubuntu")]
    selected = [test for test in tests if any(test["shard"] in shards_of(job) for job in hosted)]

    assert selected
    assert needing_root(selected) == []


def test_the_quick_shard_has_the_pure_tests_and_one_deploy_and_needs_no_tool(tests):
    quick = [test for test in tests if test["shard"] == "quick"]
    pure = [test for test in tests if not {*TIERS, "slow"}.intersection(test["markers"])]

    assert {test["id"].partition("::")[0] for test in quick if test not in pure} == {
        "tests/engine/test_fresh_clone.py"
    }
    assert [test["id"] for test in pure if test not in quick] == []
    assert [test["id"] for test in quick if "pulumi_programs" in test["uses"]] == []


@pytest.mark.parametrize(
    ("goal", "shard", "lints"), [("test", "quick", True), ("test-integration", "integration", False)]
)
def test_make_runs_the_shard_and_only_the_quick_one_has_the_linters(goal, shard, lints):
    commands = run(["make", "--dry-run", goal], ROOT, {"PATH": os.environ["PATH"]}).ok().stdout

    assert re.findall(r"pytest .*--shard '?(\w+)", commands) == [shard]
    assert ("mypy" in commands) == lints


def test_a_pull_request_runs_the_quick_shard_and_exactly_the_integration_tests_that_need_no_root(tests):
    first, second = (step["run"] for step in jobs("test")["test"]["steps"][-2:])
    expression = re.fullmatch("make test-integration ARGS=\"-m '(.*)'\"", second)[1]
    left_out = {re.fullmatch(r"not (\w+)", term)[1] for term in expression.split(" and ")}
    shard = [test for test in tests if test["shard"] == "integration"]

    assert first == "make test"
    assert needing_root(shard)
    assert [test["id"] for test in shard if left_out.intersection(test["markers"])] == needing_root(shard)


def test_every_test_that_uses_the_testbed_is_marked_so(tests):
    using = [test["id"] for test in tests if {"testbed", "kuberay"}.intersection(test["uses"])]

    assert using == [test["id"] for test in tests if "testbed" in test["markers"]] != []
