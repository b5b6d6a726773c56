"""A stack that is not on `local`, to which the release's `make up` gave an empty passphrase."""

import pytest

from tests import released
from tests.harness import run
from tests.released import sites

pytestmark = [pytest.mark.engine, pytest.mark.lab, pytest.mark.slow]


@pytest.fixture(params=["oldest", "newest"])
def project(request, site, new_project):
    project = new_project(
        request.param, [site.openssh], released.STACK, destroy=False, env={"PULUMI_CONFIG_PASSPHRASE": ""}
    )
    sites.on_slurm(project, site)
    released.configure(project, "slurm")
    released.restore(project, "slurm", SITE=site.home)
    return project


def test_it_is_not_updated_but_is_refreshed_and_destroyed(project):
    project.up().failed("Stack released has an empty passphrase")

    project.pulumi("refresh", "--yes", "--skip-preview").ok()
    project.destroy().ok()
    assert project.resources() == []


def test_the_command_in_the_refusal_gives_it_a_passphrase_and_keeps_its_token(project):
    token = project.outputs()["clusters"]["main"]["token"]
    refusal = project.pulumi("preview").failed("Stack released has an empty passphrase").output
    command = next(line for line in refusal.splitlines() if "change-secrets-provider" in line)

    run(["sh", "-c", f"echo a-real-one | {command}"], project.folder, project.env).ok()

    project.pulumi("stack", "output", "--show-secrets").failed("incorrect passphrase")
    project.env["PULUMI_CONFIG_PASSPHRASE"] = "a-real-one"
    assert project.outputs()["clusters"]["main"]["token"] == token
    project.pulumi("preview").ok()
