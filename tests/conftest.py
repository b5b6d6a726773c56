"""The tiers. One that this machine cannot run is skipped and named at the end; in CI it fails."""

import os
import shutil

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

NOT_RUN = pytest.StashKey[dict]()


def pytest_configure(config):
    config.stash[NOT_RUN] = {}


def pytest_collection_modifyitems(items):
    """The quick tiers first."""
    tiers = ("testbed", "engine", "ray")
    items.sort(key=lambda item: [bool(item.get_closest_marker(tier)) for tier in tiers])


def pytest_terminal_summary(terminalreporter, config):
    if config.stash[NOT_RUN]:
        terminalreporter.section("tiers that could not run here")
        for tier, reason in config.stash[NOT_RUN].items():
            terminalreporter.line(f"{tier}: {reason}")


def note_missing(config, tier, reason):
    if os.environ.get("CI"):
        pytest.fail(f"{tier}: {reason}")
    config.stash[NOT_RUN][tier] = reason


@pytest.fixture(scope="session")
def pulumi_programs(pytestconfig):
    """The folders of the `oldest` or `newest` supported CLI; none, for the one on the PATH, if it cannot be had."""

    def find(which):
        try:
            oldest = [toolchain.oldest_pulumi()]
            return [toolchain.current_pulumi(), *oldest] if which == "newest" else oldest
        except toolchain.Unavailable as reason:
            note_missing(pytestconfig, f"the {which} Pulumi CLI (the one on the PATH stood in)", reason)
            return []

    return find


@pytest.fixture(scope="module")
def new_project(tmp_path_factory, pulumi_programs):
    """Makes projects, and destroys whatever they hold after the module's last test."""
    made = []

    def make(cli="oldest", programs=(), stack="test"):
        made.append(Project(tmp_path_factory.mktemp("project"), pulumi_programs(cli), programs, stack))
        return made[-1]

    yield make
    for project in made:
        project.destroy().ok()


@pytest.fixture(scope="session")
def testbed(pytestconfig):
    try:
        with rig.running() as testbed:
            yield testbed
    except toolchain.Unavailable as reason:
        note_missing(pytestconfig, "the Kubernetes testbed", reason)
        pytest.skip(f"the Kubernetes testbed: {reason}")
