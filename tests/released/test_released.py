"""Today's code against the state that each release left, and against what a release has running."""

import contextlib
import json
import re
import shutil

import pytest
from pulumi.dynamic import ResourceProvider
from pulumi.dynamic.dynamic import serialize_provider

from rayform import steps
from rayform.targets.local import processes, providers
from tests import released, running_work
from tests.harness import ROOT
from tests.released import sites

# The classes that each release added to those that it can have pickled into a user's state.
FIRST = {
    "credentials": "Authority",
    "dynamic": "Attempt Token",
    "verification": "Gate",
    "targets.kubernetes.rollout": "Rollout",
    "targets.kubernetes.run": "Run",
    "targets.kubernetes.sharing": "Crds Seat",
    "targets.kubernetes.teardown": "Teardown",
    "targets.kubernetes.upgrade": "Upgrade",
    "targets.local.providers": "Home Node Roster",
    "targets.local.run": "Run",
    "targets.local.serving": "Serve",
    "targets.slurm.providers": "Allocation Home Serve",
    "targets.slurm.run": "Run",
}
SECOND = {
    "verification": "Look",
    "targets.aws.foundation": "Foundation",
    "targets.aws.node_change": "NodeChange",
    "targets.kubernetes.run": "Schedule",
    "targets.kubernetes.scripts": "Script",
    "targets.kubernetes.teams.providers": "AggregatedRoles Kueue Tenancy",
}
PROVIDERS = {"ec9649f": [*FIRST.items()], "ad74743": [*FIRST.items(), *SECOND.items()]}


def load_all(release=released.LATEST):
    return [released.load_provider(pickled) for pickled in released.pickled_providers(release)]


@pytest.mark.parametrize("release", released.RELEASES)
def test_every_provider_of_the_release_is_in_a_state_and_loads(release):
    loaded = load_all(release)

    assert all(isinstance(provider, ResourceProvider) for provider in loaded)
    # A class may have a new name beside its old one, so the old names are looked up in the pickles.
    assert set(map(released.pickled_name, released.pickled_providers(release))) == {
        f"rayform.{module}.{name}Provider" for module, names in PROVIDERS[release] for name in names.split()
    }


def test_a_pickle_names_only_the_registry_and_a_kind():
    for kind in steps.PROVIDERS:
        pickled = serialize_provider(provider := steps.load(kind))
        assert released.pickled_name(pickled) == "rayform.steps.load"
        assert type(released.load_provider(pickled)) is type(provider)


def test_every_provider_is_in_the_registry():
    sources = "".join(file.read_text() for file in (ROOT / "components").rglob("*.py"))
    classes = re.findall(r"^class (\w+Provider)\(\w*Provider\)", sources, re.MULTILINE)
    assert sorted(classes) == sorted(
        ["AnchorProvider", "BilledProvider", *(steps.provider_class(k).__name__ for k in steps.PROVIDERS)]
    )


def test_a_provider_that_has_moved_does_not_load(monkeypatch):
    monkeypatch.delattr(providers, "RosterProvider")

    with pytest.raises(AttributeError, match="RosterProvider"):
        load_all()


@pytest.fixture
def local(new_project, release):
    project = new_project(stack=released.STACK)
    released.configure(project, "local", release)
    return project


@pytest.fixture
def on_kubernetes(testbed, new_project, release):
    if "operator" not in testbed.target:
        pytest.skip("the stack file names the testbed's own chart and images")
    project = new_project("oldest", testbed.programs, released.STACK)
    sites.on_testbed(project, testbed)
    released.configure(project, "kubernetes", release)
    with sites.volume(testbed) as project.volume:
        yield project
        project.clean_up()  # The next release's stack has the same namespace.


@pytest.fixture
def on_slurm(site, new_project, release):
    project = new_project(programs=[site.openssh], stack=released.STACK)
    sites.on_slurm(project, site)
    released.configure(project, "slurm", release)
    yield project
    project.clean_up()  # This needs Slurm, which may stop before `new_project` cleans up.


def without_restarts(losses):
    """On Kubernetes an upgrade restarts pods. It replaces nothing, and repeats no job.

    A `Schedule` was a step that held nothing.
    """
    harmless = ("restart Rollout", "restart Upgrade", "delete Schedule")
    return [loss for loss in losses if not loss.startswith(harmless)]


def take_over_the_state(project, name, release, **places):
    """A refresh drops the resources that no longer run, so the state is restored again for the destroy."""
    released.restore(project, name, release, **places)
    assert without_restarts(released.losses(project)) == []
    project.pulumi("refresh", "--yes", "--skip-preview").ok()

    released.restore(project, name, release, **places)
    project.destroy().ok()
    assert project.resources() == []


@pytest.mark.engine
def test_the_state_of_a_local_stack_is_previewed_refreshed_and_destroyed(local, release):
    take_over_the_state(local, "local", release)


def create_previewed_objects(project, testbed, name, release):
    # The preview of an update is a dry run against the live object, so those that change must exist.
    released.restore(project, name, release)
    for kind in (":Namespace", ":ConfigMap", ":Deployment", ":NetworkPolicy"):
        for stored in project.resources(kind):
            owners = stored["outputs"]["metadata"].get("managedFields", [])
            manager = [f"--field-manager={o['manager']}" for o in owners if o["operation"] == "Apply"]
            testbed.kubectl("apply", "--server-side", *manager, "-f-", stdin=json.dumps(stored["inputs"]))


@pytest.mark.testbed
def test_the_state_of_a_stack_on_kubernetes_is_previewed_refreshed_and_destroyed(
    on_kubernetes, testbed, release
):
    create_previewed_objects(on_kubernetes, testbed, "kubernetes", release)
    take_over_the_state(on_kubernetes, "kubernetes", release)


@pytest.mark.testbed
@pytest.mark.slow
@pytest.mark.parametrize("name", ["components", "teams"])
def test_the_other_states_on_kubernetes_are_previewed_refreshed_and_destroyed(
    testbed, new_project, tool, name
):
    if "operator" not in testbed.target:
        pytest.skip("the stack names the testbed's own chart and images")
    project = new_project("oldest", testbed.programs, released.STACK)
    sites.on_testbed(project, testbed)
    if name == "teams":
        tool(sites.with_kueue, project)
    released.configure(project, name)
    create_previewed_objects(project, testbed, name, released.LATEST)

    assert without_restarts(released.losses(project)) == []
    # This drops Kueue's Helm release, which cannot be uninstalled from a cluster that never had it.
    project.pulumi("refresh", "--yes", "--skip-preview").ok()
    assert project.resources(":Tenancy" if name == "teams" else ":Script")
    project.destroy().ok()
    assert project.resources() == []


@pytest.mark.engine
@pytest.mark.lab
def test_the_state_of_a_stack_on_slurm_is_previewed_refreshed_and_destroyed(on_slurm, site, release):
    take_over_the_state(on_slurm, "slurm", release, SITE=site.home)


@pytest.mark.engine
@pytest.mark.slow
def test_a_renamed_provider_or_resource_and_a_new_default_are_noticed(local, release, tmp_path):
    package = shutil.copytree(ROOT / "components/rayform", tmp_path / "rayform")
    for file in package.rglob("*.py"):
        text = file.read_text().replace("RosterProvider", "CensusProvider")
        text = text.replace('name="Authority"', 'name="CertificateAuthority"')
        file.write_text(
            text.replace('"RAY_USAGE_STATS_ENABLED": "0"', '"RAY_USAGE_STATS_ENABLED": "0", "A": "b"')
        )
    released.restore(local, "local", release)
    today, local.env = local.env, local.env | {"PYTHONPATH": str(tmp_path)}
    try:
        assert {"delete Authority ray-main", "restart Node ray-main.head.0: spec"} <= set(
            released.losses(local)
        )
        local.destroy().failed("RosterProvider")
    finally:
        local.env = today


def deploy_with(release, project, tool):
    with contextlib.ExitStack() as stack:
        tool(stack.enter_context, released.running_the_release(project, release))
        project.up().ok()


def kept(project):
    """What an upgrade must leave as it is: each token, and the last run of each job."""
    outputs = project.outputs()
    tokens = {name: each["token"] for key in ("clusters", "services") for name, each in outputs[key].items()}
    runs = {job["outputs"]["run"] for job in project.resources("Run") if not job["outputs"].get("standing")}
    assert all(tokens.values()) and runs
    return tokens, runs


def finish(project, running):
    project.verify().ok()
    project.pulumi("refresh", "--yes", "--skip-preview").ok()
    project.destroy().ok()
    assert not running()


def upgrade(project, release, tool, running):
    """`running` gives the identities of the nodes. Today's first `up` must leave them as they are."""
    deploy_with(release, project, tool)
    nodes, before = running(), kept(project)
    assert released.losses(project) == []
    project.up().ok()
    assert nodes and running() == nodes
    assert kept(project) == before
    finish(project, running)


@pytest.mark.engine
@pytest.mark.slow
def test_an_upgrade_restarts_no_local_node(local, release, tool):
    homes = set()

    def raylets():
        homes.update(home["outputs"]["home"] for home in local.resources(":Home"))
        return {raylet.pid for home in homes for raylet in processes.raylets(home)}

    upgrade(local, release, tool, raylets)


@pytest.mark.testbed
@pytest.mark.slow
def test_an_upgrade_restarts_pods_only_when_it_may_and_keeps_their_data(
    on_kubernetes, testbed, release, tool
):
    def pods():
        found = testbed.get("pods", "-n", "rayform-released", "-l", "ray.io/is-ray-node=yes")
        return {pod["metadata"]["uid"] for pod in found if "deletionTimestamp" not in pod["metadata"]}

    project = on_kubernetes
    deploy_with(release, project, tool)
    (project.volume / "model").write_text("weights")
    old_pods, before = pods(), kept(project)
    claims = {claim["metadata"]["uid"] for claim in testbed.get("pvc", "-n", "rayform-released")}
    running_work.submit(project)

    project.up().failed("Cluster main runs by-hand", "The head restarts", "a new version of rayform")
    assert pods() == old_pods
    with running_work.variables(project, **running_work.RESTART):
        project.up().ok()

    assert kept(project) == before
    assert claims <= {claim["metadata"]["uid"] for claim in testbed.get("pvc", "-n", "rayform-released")}
    assert (project.volume / "model").read_text() == "weights"
    finish(project, pods)


@pytest.mark.engine
@pytest.mark.lab
@pytest.mark.slow
def test_an_upgrade_keeps_the_slurm_jobs(on_slurm, site, release, tool):
    upgrade(on_slurm, release, tool, lambda: set(site.queue("%A")))
