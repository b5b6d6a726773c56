"""A local service with a key is upgraded under load, and comes back from bad edits."""

import contextlib
import json
import subprocess
import sys

import pytest
import requests
import websocket

from rayform.targets.local import processes
from rayform.targets.local.folder import code_folder
from tests import workloads
from tests.harness import ONE_NODE, QUICK, SECRET, SMALL, UNGATED, eventually

pytestmark = [pytest.mark.engine, pytest.mark.slow]

NEEDS_A_BODY = """
from ray import serve

@serve.deployment(ray_actor_options={"num_cpus": 0})
async def echo(request):
    return await request.json()

app = echo.bind()
"""


def chat(replicas=2):
    worker = SMALL | {"cpu": 2, "resources": {"slot": 3}}
    return workloads.on_slots({"head": SMALL, "workers": {"a": worker}}, "a", replicas)


@pytest.fixture(scope="module")
def project(new_project):
    made = new_project()
    made.version = 1
    return made


@pytest.fixture
def serving(project):
    workloads.write_application(project, f"v{project.version}")
    project.ensure({}, services={"chat": chat()}, verify=QUICK)
    outputs = project.outputs()["services"]["chat"]
    project.url, project.key = outputs["url"] + "/greet", outputs["apiKey"]
    return project


@pytest.fixture
def answers(serving, tmp_path):
    def read():
        return json.loads(file.read_text())

    file = tmp_path / "seen"
    with subprocess.Popen([sys.executable, "-c", workloads.LOAD, serving.url, file, serving.key]) as load:
        try:
            eventually(file.exists)
            yield read
            print(read())
        finally:
            load.kill()


def version_of(project):
    return requests.get(project.url, headers={"Authorization": f"Bearer {project.key}"}).json()["version"]


def test_a_request_without_the_key_gets_401(serving):
    assert version_of(serving) == f"v{serving.version}"
    assert requests.get(serving.url).status_code == 401
    with pytest.raises(websocket.WebSocketBadStatusException, match="401"):
        websocket.create_connection(serving.url.replace("http", "ws"))
    checks = {check["name"]: check["outcome"] for check in serving.outputs()["verification"]["checks"]}
    assert (checks["api-key"], checks["probes"]) == ("pass", "pass")
    assert serving.key not in serving.stored_text()
    serving.up("--expect-no-changes").ok()


def test_the_gate_fails_if_a_proxy_answers_without_the_key(serving):
    def restart_proxy(status):
        def has_it():
            with contextlib.suppress(requests.ConnectionError):
                return requests.get(serving.url).status_code == status

        (proxy,) = (process for process in processes.marked(home) if "ProxyActor" in process.cmdline()[0])
        proxy.kill()
        eventually(has_it, 120)

    home = serving.resources(":Home")[0]["outputs"]["home"]
    source = (guard := code_folder(home) / "rayform_api_key.py").read_text()
    guard.write_text("def middlewares(): return []")
    try:
        restart_proxy(200)
        serving.up().failed("is verified again", "FAIL chat/api-key", "without the key got 200, not 401")
    finally:
        guard.write_text(source)
        restart_proxy(401)


def test_a_bad_version_gets_no_request(serving, answers):
    workloads.write_application(serving, "broken")

    serving.up().failed("application greet: POST /greet answered 500", "is serving again")

    assert workloads.versions(answers()) == {f"v{serving.version}"}


def test_a_configuration_that_serve_refuses_is_named_and_changes_nothing(serving):
    (edited := chat())["applications"]["greet"]["options"] = {"logging_config": {"encoding": "Morse"}}
    serving.configure({}, services={"chat": edited}, verify=UNGATED)

    failed = serving.up().failed("logging_config.encoding", "Got 'Morse'", "Correct the key that Serve names")

    assert "input_value" not in failed.output
    assert version_of(serving) == f"v{serving.version}"


@pytest.mark.parametrize("replicas", [2, 3], ids=["one spare slot", "no spare slot"])
def test_a_good_version_drops_no_request(serving, answers, replicas):
    old, new = f"v{serving.version}", f"v{serving.version + 1}"
    serving.ensure({}, services={"chat": chat(replicas)}, verify=UNGATED)
    workloads.write_application(serving, new)

    output = serving.up().ok().output
    serving.version += 1

    eventually(lambda: f"{new} (long)" in answers())
    assert workloads.versions(answers()) == {old, new}
    assert ("an old replica of greet gives way" in output) == (replicas == 3)


@pytest.mark.parametrize(
    ("group", "edit", "phrase"),
    [
        ("head", {"env": {"PYTHONHOME": "/no/such/folder"}}, "Group head of cluster chat exited at start"),
        ("a", {"env": {"BREAKS": "the replicas"}}, "OSError"),
    ],
    ids=["a node does not start", "the application does not start on it"],
)
def test_a_bad_edit_to_the_cluster_is_rolled_back(serving, group, edit, phrase):
    fragile = "assert 'BREAKS' not in os.environ, OSError"
    workloads.write_application(serving, current := f"v{serving.version}", at_start=fragile)
    serving.up().ok()
    cluster = (edited := chat())["cluster"]
    holder = cluster if group == "head" else cluster["workers"]
    holder[group] = holder[group] | edit
    serving.configure({}, services={"chat": edited}, verify=UNGATED)

    for _ in range(2):
        serving.up().failed(phrase, "The last version that worked is serving again.")
        assert version_of(serving) == current

    serving.configure({}, services={"chat": chat()}, verify=QUICK)
    serving.up().ok()
    serving.up("--expect-no-changes").ok()


def test_without_a_probe_an_answer_of_500_fails_unless_the_application_only_lacks_a_body(project):
    project.destroy().ok()
    service = workloads.service(ONE_NODE, "head")
    del service["applications"]["greet"]["probe"]
    service["applications"]["echo"] = {"importPath": "echo:app", "workingDir": "serve", "route": "/echo"}
    workloads.write_application(project, "broken")
    (project.folder / "serve/echo.py").write_text(NEEDS_A_BODY)
    project.configure({}, services={"chat": service}, verify=QUICK)
    project.up().failed("application greet: GET /greet answered 500")

    workloads.write_application(project, "v1")
    project.up().ok()


def test_a_key_of_ones_own_guards_the_service_and_must_not_be_empty(project):
    def deploy(key):
        project.configure({}, services={"chat": workloads.service(ONE_NODE, "head")}, verify=UNGATED)
        project.pulumi("config", "set", "--secret", "--path", "rayform:services.chat.apiKey", key).ok()
        return project.up()

    workloads.write_application(project, "v1")
    deploy(" ").failed("The `apiKey` of service chat is empty")
    output = deploy(SECRET).ok().output

    project.url, project.key = project.outputs()["services"]["chat"]["url"] + "/greet", SECRET
    assert (requests.get(project.url).status_code, version_of(project)) == (401, "v1")
    assert SECRET not in output + project.stored_text()
