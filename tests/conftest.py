"""The tiers. One that this machine cannot run is skipped and named at the end; in CI it fails."""

import os
import warnings

import pytest
from hypothesis import settings

from tests.harness import Project
from tests.testbed import rig
from tools import toolchain

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true", RAY_USAGE_STATS_ENABLED="0", PULUMI_SKIP_UPDATE_CHECK="true"
)
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

NOT_RUN = "could not run "


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Three lanes of like length, each in order and with its quick tiers first."""
    lanes = {"testbed": "testbed", "lab": "aws", "aws": "aws", "eks": "aws"}
    tiers = ("testbed", "eks", "aws", "engine", "ray")
    items.sort(key=lambda item: [bool(item.get_closest_marker(tier)) for tier in tiers])
    for item in items:
        rest = "aws" if item.path.parent.name in ("aws", "pull_request") else "host"
        lane = next((lanes[tier] for tier in lanes if item.get_closest_marker(tier)), rest)
        item.add_marker(pytest.mark.xdist_group(lane))


def pytest_terminal_summary(terminalreporter):
    said = (warning.message.partition(NOT_RUN)[2] for warning in terminalreporter.stats.get("warnings", []))
    if tiers := sorted({text.partition("\n")[0] for text in said if text}):
        terminalreporter.section("tiers that could not run here")
        terminalreporter.line("\n".join(tiers))


def note_missing(tier, reason):
    if os.environ.get("CI"):
        pytest.fail(f"{NOT_RUN}{tier}: {reason}")
    warnings.warn(f"{NOT_RUN}{tier}: {reason}", stacklevel=1)


@pytest.fixture(scope="session")
def tool():
    """Calls a function of the toolchain, and skips the test if this machine cannot have the tool."""

    def get(build, *arguments):
        try:
            return build(*arguments)
        except toolchain.Unavailable as reason:
            note_missing(f"the tests that need {build.__name__}", reason)
            pytest.skip(str(reason))

    return get


@pytest.fixture(scope="session")
def pulumi_programs():
    """The folders of the `oldest` or `newest` CLI. If it cannot be had, the one on the PATH stands in."""

    def find(which):
        try:
            oldest = [toolchain.oldest_pulumi()]
            return [toolchain.current_pulumi(), *oldest] if which == "newest" else oldest
        except toolchain.Unavailable as reason:
            note_missing(f"the {which} Pulumi CLI (the one on the PATH stood in)", reason)
            return []

    return find


@pytest.fixture(scope="module")
def new_project(tmp_path_factory, pulumi_programs):
    """Makes projects, and destroys whatever they hold after the module's last test."""
    made = []

    def make(cli="oldest", programs=(), stack="test", example=None):
        made.append(
            Project(tmp_path_factory.mktemp("project"), pulumi_programs(cli), programs, stack, example)
        )
        return made[-1]

    yield make
    for project in made:
        project.destroy().ok()


@pytest.fixture(scope="session")
def testbed():
    try:
        with rig.running() as testbed:
            yield testbed
    except toolchain.Unavailable as reason:
        note_missing("the Kubernetes testbed", reason)
        pytest.skip(f"the Kubernetes testbed: {reason}")
