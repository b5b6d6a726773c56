"""The manual's example under the real engine, from an empty state, where every ID is unknown."""

import re
import shlex
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.harness import ROOT
from tests.targets.aws.recording import record
from tools import toolchain

pytestmark = pytest.mark.engine

EXAMPLE = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/aws.md").read_text(), re.DOTALL)[1]


@pytest.fixture(scope="module", params=["oldest", "newest"])
def project(request, new_project, tool, tmp_path_factory):
    plugin = tmp_path_factory.mktemp("plugin") / "pulumi-resource-aws"
    plugin.write_text(
        f"#!/bin/sh\nexec {shlex.join([sys.executable, str(Path(__file__).with_name('stand_in.py'))])}\n"
    )
    plugin.chmod(0o755)
    project = new_project(request.param, [plugin.parent, tool(toolchain.kubernetes_provider)])
    project.write(EXAMPLE)
    return project


def test_the_preview_shows_every_resource(project):
    project.env["STAND_IN_QUOTA"] = "1000"

    steps = project.pulumi("preview", "--json").ok().json()["steps"]

    previewed = Counter(
        s["newState"]["type"] for s in steps if s["op"] == "create" and s["newState"]["custom"]
    )
    values = {key.removeprefix("rayform:"): value for key, value in yaml.safe_load(EXAMPLE)["config"].items()}
    del previewed["pulumi:providers:pulumi-python"]
    assert previewed == Counter(resource.token for resource in record(values).values())
    assert previewed["aws:eks/nodeGroup:NodeGroup"] == 8


@pytest.mark.parametrize("project", ["newest"], indirect=True)
def test_a_quota_or_a_budget_fails_the_preview(project):
    project.env["STAND_IN_QUOTA"] = "100"
    project.pulumi("preview").failed(
        "target.pools.h100\n", "need 384 to 384 vCPUs", "quota L-417A185B is 100"
    )

    project.write(EXAMPLE.replace("hourly: 150", "hourly: 100"))
    project.pulumi("preview").failed("target.budget.hourly", "over the budget of $100.00")
