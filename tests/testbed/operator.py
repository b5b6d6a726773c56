"""An operator for many stacks, installed by a program that holds only the KubeRayOperator component."""

import contextlib
import http.server
import json
import tarfile
import threading
from functools import partial

from tests.harness import eventually
from tests.testbed import chart

PROGRAM = """
import pulumi, pulumi_kubernetes
from rayform import KubeRayOperator, spec

target = spec.KubernetesTarget.model_validate(pulumi.Config().require_object("target"))
provider = pulumi_kubernetes.Provider("theirs", kubeconfig=target.kubeconfig)
opts = pulumi.ResourceOptions(providers=[provider])
KubeRayOperator("operator", target.operator, opts)
"""


@contextlib.contextmanager
def _mirrored(operator, folder):
    """Yields the target's `operator`, with its local chart served from a Helm repository on loopback."""
    operator, files = dict(operator), partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        if path := operator.pop("chart", None):
            with tarfile.open(folder / "chart.tgz", "w:gz") as archive:
                archive.add(path, chart.NAME)
            entry = {"apiVersion": "v2", "name": chart.NAME, "version": chart.VERSION, "urls": ["chart.tgz"]}
            index = {"apiVersion": "v1", "entries": {chart.NAME: [entry]}}
            (folder / "index.yaml").write_text(json.dumps(index))
            operator["repository"] = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield operator
        finally:
            server.shutdown()


class SharedOperator:
    def __init__(self, testbed, new_project):
        self._testbed, self._new_project, self._project = testbed, new_project, None

    def install(self):
        if self._project and self._project.deployed:
            return
        project = self._project = self._project or self._new_project()
        (project.folder / "infra/__main__.py").write_text(PROGRAM)
        with _mirrored(self._testbed.target.get("operator", {}), project.folder) as operator:
            project.configure({}, self._testbed.target | {"operator": operator})
            project.up().ok()
        self._testbed.kubectl("-n", "kuberay-system", "rollout", "status", "deployment/kuberay-operator")

    def remove(self):
        if project := self._project:
            self._project = None
            project.destroy().ok()
            eventually(lambda: self._testbed.get("pods", "-n", "kuberay-system") == [])
