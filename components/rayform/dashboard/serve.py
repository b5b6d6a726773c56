"""Reads from Ray's dashboard how a service's applications are doing."""

import re
from dataclasses import dataclass
from typing import Any

from rayform.dashboard.client import DashboardClient
from rayform.masking import log_tail, mask
from rayform.plan.serve import SENTINEL

PATH = "/api/serve/applications/"
FIX = "Correct the application, its `deployments` or its `probe`."


@dataclass(frozen=True)
class ServeStatus:
    revision: str | None
    """Of the configuration that Serve was last given."""
    applications: dict[str, Any]

    @classmethod
    def read(cls, dashboard: DashboardClient) -> "ServeStatus":
        applications = dashboard.request("GET", PATH).json()["applications"]
        sentinel = applications.get(SENTINEL, {}).get("deployed_app_config") or {}
        return cls(sentinel.get("args", {}).get("revision"), applications)

    @property
    def is_running(self) -> bool:
        return all(application["status"] == "RUNNING" for application in self.applications.values())

    def summary(self) -> str:
        own = (item for item in self.applications.items() if item[0] != SENTINEL)
        return ", ".join(f"{name} is {application['status'].lower()}" for name, application in own)

    def failure(self) -> str | None:
        """Why this configuration will never run."""
        for name, application in sorted(self.applications.items(), key=lambda item: item[0] == SENTINEL):
            said = "\n".join(_messages(application))
            # The sentinel has already repeated the probe, so its first failure counts.
            if name == SENTINEL and (probe := re.findall("RuntimeError: The probe failed: (.*)", said)):
                return f"the probe of {mask(probe[-1])}"
            if application["status"] == "DEPLOY_FAILED":
                return f"application {name} does not start\n{log_tail(said, lines=8)}".strip()
        return None

    def obstacles(self) -> str:
        """What Serve says that it is waiting for."""
        own = (application for name, application in self.applications.items() if name != SENTINEL)
        return "\n".join(mask(message)[:500] for application in own for message in _messages(application))


def _messages(application: dict[str, Any]) -> list[str]:
    parts = (application, *application["deployments"].values())
    return [part["message"] for part in parts if part["message"] and part["status"] != "HEALTHY"]
