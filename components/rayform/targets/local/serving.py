"""Gives a local cluster its Serve applications."""

import json

from rayform.dashboard.client import DashboardClient
from rayform.dashboard.endpoint import Endpoint
from rayform.dynamic import Props, Provider
from rayform.plan.serve import SENTINEL_MODULE
from rayform.targets.common.serving import bring_up, is_up
from rayform.targets.local.home import code_folder, store_code
from rayform.text import source_of_probe


def _dashboard(props: Props) -> DashboardClient:
    return DashboardClient(Endpoint(props["dashboard"]), props.get("token"))


class ServeProvider(Provider):
    inputs = ("config", "headRun")

    def make(self, props: Props) -> Props:
        store_code(props["home"], props["folders"])
        (code_folder(props["home"]) / f"{SENTINEL_MODULE}.py").write_text(source_of_probe())
        bring_up(_dashboard(props), props["name"], json.loads(props["config"]), props["timeout"])
        return {}

    def is_stale(self, state: Props) -> bool:
        return not is_up(_dashboard(state))
