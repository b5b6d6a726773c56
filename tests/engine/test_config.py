"""`pulumi preview` and `rayform check` read a stack alike."""

import textwrap

import pytest

pytestmark = pytest.mark.engine

MISTAKES = """\
config:
  rayform:target:
    kind: local
  rayform:clusters:
    main:
      head: {cpu: lots}
      workers:
        cpu:
          replcas: 2
          memory: 2GB
          env: {VERSION: 1.10}
        gpu: {pool: h100}
"""
AS_PEOPLE_TYPE = """\
config:
  rayform:target:
    kind: local
  rayform:verify:
  rayform:clusters:
    main:
      head:
        env:
          I: 2024-02-01
          J: 2024-2-1 10:00:00
          K: 2024-02-01T10:00:00.50+02:00
          L: 1234567890123456789
          M: 0x0123456789abcdef0123456789abcdef01234567
          N: "True"
          O: 2024-13-45
      tls: False
      env: {A: on, B: no, C: 12, D: 0.5, E: true, F: "007", G: 1:30, H: ""}
      workers:
        first: &shape {cpu: 0.5, memory: 3000000000, replicas: "2"}
        second:
          <<: *shape
          replicas: 1.0
        third:
      overrides:
        {a: null, b: "1", c: "true", d: 2, e: false, f: "", i: "0.50", j: {},
         g: [x, "3", {h: ~}, ~, 2024-02-01, True, 0XFF]}
"""


@pytest.fixture(scope="module", params=["oldest", "newest"])
def project(new_project, request):
    return new_project(request.param)


def test_every_mistake_is_reported_before_any_resource(project):
    project.write(MISTAKES)

    check = project.rayform("check", project.stack).failed("5 errors")
    up = project.up().failed()

    for finding in check.stdout.split("\n\n")[:-1]:
        assert textwrap.indent(finding, "    ") in up.output
    assert "Traceback" not in up.output
    assert [resource["type"] for resource in project.resources()] in ([], ["pulumi:pulumi:Stack"])


def test_the_engine_plans_what_check_plans(project):
    project.write(AS_PEOPLE_TYPE)
    (project.folder / "infra/__main__.py").write_text(
        "import pulumi\n"
        "from rayform import checking, stackfile\n"
        "from rayform.stackfile.engine import from_engine\n"
        "ours, theirs = stackfile.load('test'), from_engine()\n"
        "plans = [checking.valid_plan(source) for source in (ours, theirs)]\n"
        "assert plans[0] == plans[1], (ours.values, theirs.values)\n"
        "pulumi.export('env', plans[1].clusters[0].head.env)\n"
    )

    project.up().ok()

    env = {name: value for name, value in project.outputs()["env"].items() if len(name) == 1}
    assert env == {
        **{"A": "on", "B": "no", "C": "12", "D": "0.5", "E": "true", "F": "007", "G": "1:30", "H": ""},
        **{"I": "2024-02-01", "J": "2024-2-1 10:00:00", "K": "2024-02-01T10:00:00.50+02:00"},
        **{"L": "1234567890123456789", "M": "0x0123456789abcdef0123456789abcdef01234567"},
        **{"N": "True", "O": "2024-13-45"},
    }


def test_a_date_that_pulumi_rewrites_in_the_file_is_not_deployed(new_project):
    project = new_project()
    project.write(MISTAKES.partition("      head")[0] + "      env: {API_VERSION: 2024-02-01}\n")

    project.pulumi("config", "set", "--path", "rayform:clusters.main.env.MODE", "fast").ok()

    assert "Traceback" not in project.pulumi("preview").failed("has rewritten an unquoted date").output


def test_clusters_can_be_declared_once_in_the_project_file(new_project):
    project = new_project()
    with (project.folder / "Pulumi.yaml").open("a") as file:
        file.write("config:\n  rayform:clusters:\n    value:\n      main: {workers: {cpu: {replicas: 2}}}\n")
    project.write("config:\n  rayform:target: {kind: local}\n")

    project.rayform("check", project.stack).ok()
    assert "ray-main.cpu.1 create" in project.pulumi("preview").ok().output
