"""The code that the tests of services and jobs deploy."""

import shlex

from tests.harness import AWKWARD

APPLICATION = """
import os
from ray import serve

@serve.deployment(name="it's $(x)")
class Greeter:
    def __init__(self, note):
        {at_start}
        self.note, self.fault = note, ""

    async def __call__(self, request):
        self.fault = request.query_params.get("fault", self.fault)
        assert self.fault != "on"
        return dict(version="{version}", note=self.note, group=os.environ["RAY_NODE_TYPE_NAME"])

def build(args):
    return Greeter.bind(args["note"])
"""
# This job fails at its first attempt. At the second it prints its argument and two variables.
JOB = """
import json, os, pathlib, sys
first = pathlib.Path("first-attempt")
if not first.exists():
    first.touch()
    sys.exit(3)
print("given", json.dumps([sys.argv[1], os.environ["NOTE"], os.environ["MODE"]]))
"""
RETRIED_JOB = {
    "entrypoint": f"python -m tasks.main {shlex.quote(AWKWARD)}",
    "workingDir": "job",
    "runtimeEnv": {"env_vars": {"MODE": "y"}},
    "retries": 1,
    "wait": True,
}


def write_application(project, version, at_start="pass"):
    (project.folder / "serve").mkdir(exist_ok=True)
    (project.folder / "serve/greeter.py").write_text(APPLICATION.format(version=version, at_start=at_start))


def write_job(project):
    (project.folder / "job/tasks").mkdir(parents=True)
    (project.folder / "job/tasks/main.py").write_text(JOB)


def service(cluster, group):
    application = {
        "importPath": "greeter:build",
        "workingDir": "serve",
        "route": "/greet",
        "args": {"note": AWKWARD},
        "deployments": {"it's $(x)": {"replicas": 1, "cpu": 0.25, "group": group}},
        "probe": {"body": {"name": "probe"}, "expect": '"version":"v'},
    }
    return {"cluster": cluster, "applications": {"greet": application}}
