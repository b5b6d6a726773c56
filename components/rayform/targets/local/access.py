"""The way into a local cluster."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from rayform.catalog import versions
from rayform.dashboard.endpoint import DASHBOARD_VARIABLES, Endpoint
from rayform.findings import RayformError
from rayform.plan.expectation import Expectation
from rayform.spec.target import LOOPBACK
from rayform.targets.local import node, processes
from rayform.targets.local.home import tls_variables
from rayform.verify.access import Progress, parked
from rayform.verify.report import Check


class LocalAccess(BaseModel):
    home: str
    ports: dict[str, int]
    dashboard: bool
    bin: str
    tls: bool = False
    host_address: str = LOOPBACK
    ray_version: str = versions.RAY

    def wait(self, expectation: Expectation, deadline: float, progress: Progress) -> Check:
        """There is nothing to wait for: a node's resource exists once the node is up."""
        self._hide_secrets(expectation)
        running = {raylet.info["environ"][processes.MARK] for raylet in processes.raylets(self.home)}
        if expectation.suspended:
            return parked(len(running))
        expected = "a raylet runs for every replica"
        for name, group in expectation.groups.items():
            for index in range(group.min):
                if node.mark(self.home, name, index) not in running:
                    log = node.log_tail(self.home, name, index)
                    seen = f"replica {index} of group {name} is not running\n{log}"
                    fix = "Run `pulumi up`, which starts it."
                    return Check(
                        name="started", outcome="fail", expected=expected, seen=seen.strip(), fix=fix
                    )
        return Check(
            name="started", outcome="pass", expected=expected, seen=f"raylets running: {len(running)}"
        )

    def _hide_secrets(self, expectation: Expectation) -> None:
        node.hide_secrets(
            self.home, {name for group in expectation.groups.values() for name in group.secret_env}
        )

    def inspect(self, expectation: Expectation) -> Iterable[Check]:
        return ()

    @contextlib.contextmanager
    def open(self, expectation: Expectation) -> Iterator[Endpoint]:
        if not self.ports:
            raise RayformError("The cluster is suspended.")
        self._hide_secrets(expectation)
        host = self.host_address
        url = f"http://{host}:{self.ports['dashboard' if self.dashboard else 'dashboardAgent']}"
        env = {
            "RAY_ADDRESS": f"{host}:{self.ports['gcs']}",
            "RAY_CLIENT_ADDRESS": f"ray://{host}:{self.ports['client']}",
            # A driver must run on the cluster's own Python and Ray.
            "PATH": os.pathsep.join((self.bin, os.environ.get("PATH", os.defpath))),
            **node.binding(host, self.ray_version, os.environ),
            **(tls_variables(self.home) if self.tls else {}),
            **(dict.fromkeys(DASHBOARD_VARIABLES, url) if self.dashboard else {}),
        }
        serve = f"http://{host}:{self.ports['serve']}" if expectation.applications else None
        yield Endpoint(url, not self.dashboard, env, serve_url=serve, client_port=self.ports["client"])
