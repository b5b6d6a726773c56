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


@pytest.fixture(scope="session")
def cannot_run(pytestconfig):
    def give_up(tier, reason):
        if os.environ.get("CI"):
            pytest.fail(f"{tier}: {reason}")
        pytestconfig.stash[NOT_RUN][tier] = reason
        pytest.skip(f"{tier}: {reason}")

    return give_up


@pytest.fixture(scope="session")
def pulumi_programs(cannot_run):
    """The folders of a Pulumi CLI: the `oldest` or the `current` one, or `any` that this machine has."""

    def find(which):
        try:
            oldest = [toolchain.oldest_pulumi()]
            return [toolchain.current_pulumi(), *oldest] if which == "current" else oldest
        except toolchain.Unavailable as reason:
            if which == "any" and shutil.which("pulumi") and not os.environ.get("CI"):
                return []
            cannot_run(f"{which} Pulumi CLI", reason)

    return find


@pytest.fixture(scope="module")
def new_project(tmp_path_factory, pulumi_programs):
    """Makes projects, and destroys whatever they hold after the module's last test."""
    made = []

    def make(cli="any", programs=(), stack="test"):
        made.append(Project(tmp_path_factory.mktemp("project"), pulumi_programs(cli), programs, stack))
        return made[-1]

    yield make
    for project in made:
        project.destroy().ok()


@pytest.fixture(scope="session")
def testbed(cannot_run):
    try:
        with rig.running() as testbed:
            yield testbed
    except toolchain.Unavailable as reason:
        cannot_run("testbed", reason)
