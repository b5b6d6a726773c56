"""Real Ray nodes on loopback, started as the local target starts them but without Pulumi."""

import secrets
import sys
from pathlib import Path

from rayform.dashboard.client import DashboardClient
from rayform.plan.expectation import expect
from rayform.plan.gate import GateConfig
from rayform.targets.local import node
from rayform.targets.local.access import LocalAccess
from rayform.targets.local.providers import HomeProvider
from rayform.verify.access import UrlAccess
from rayform.verify.gate import Gate
from tests.harness import run
from tests.stacks import cluster_of, plan_of
from tools import toolchain


def with_pytorch(folder):
    """The `env` with which this Python finds PyTorch for CPUs."""
    python = "{}.{}".format(*sys.version_info)
    prefix = toolchain.pytorch(python)
    (folder / "sitecustomize.py").write_text(
        f"import sys; sys.path.append('{prefix}/lib/python{python}/site-packages')"
    )
    for library in (prefix / "lib").glob("*.so*"):
        if not library.name.startswith("libpython"):
            (folder / library.name).symlink_to(library)
    return {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder)}


class Running:
    def __init__(self, folder):
        self.home, self.folder = secrets.token_hex(5), folder

    def start(self, text):
        self.text, plan = text, cluster_of(text, "kind: local")
        self.token = secrets.token_hex(16) if plan.auth else None
        address = None
        for group in plan.groups:
            for index in range(group.replicas.min):
                spec = node.NodeSpec.of(plan, group, index, self.folder)
                ports = node.start(
                    self.home, spec, {"RAY_AUTH_TOKEN": self.token} if self.token else {}, address
                )
                if group.is_head:
                    address = f"127.0.0.1:{ports['gcs']}"
                    bin_ = str(Path(sys.executable).parent)
                    self.access = LocalAccess(home=self.home, ports=ports, dashboard=plan.dashboard, bin=bin_)
        self.url = f"http://127.0.0.1:{self.access.ports['dashboard']}"
        self.expectation = expect(plan)
        return self

    def verify(self, declared=None, by_url=False, **settings):
        """The gate's checks by name, against the cluster as it was started or as `declared`."""
        plan = plan_of(declared or self.text, "kind: local", verify=settings)
        config = GateConfig.of("main", expect(plan.clusters[0]), plan.verify)
        access = UrlAccess(self.url) if by_url else self.access
        return {
            check.name: check for check in Gate("main", access, self.token, config, self.folder, print).run()
        }

    def python(self, script):
        """Runs a driver beside the cluster, and returns what it prints."""
        with self.access.open(self.expectation) as endpoint:
            env = endpoint.env | {"RAY_AUTH_MODE": "token" if self.token else "disabled"}
            env |= {"RAY_AUTH_TOKEN": self.token or "", "RAY_USAGE_STATS_ENABLED": "0"}
            script = f"import ray\nray.init(namespace='test', log_to_driver=False)\n{script}"
            return run([sys.executable, "-c", script], self.folder, env).ok().stdout.strip()

    def job_records(self):
        with self.access.open(self.expectation) as endpoint:
            jobs = DashboardClient(endpoint)._call("GET", "/api/jobs/", self.token).json()
        return [job for job in jobs if job["submission_id"]]

    def stop(self):
        HomeProvider().delete("", {"home": self.home})
