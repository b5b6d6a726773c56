"""The step that makes a changed RayCluster take effect. `rolling.py` does its work."""

import json
import time

from rayform.findings import RayformError
from rayform.steps.provider import Props
from rayform.targets.kubernetes.bill import BilledProvider


class RolloutProvider(BilledProvider):
    inputs = ("access", "revisions", "workers", "manifest")

    def make(self, props: Props) -> Props:
        from rayform.targets.kubernetes import adoption, rolling
        from rayform.targets.kubernetes.access import KubernetesAccess

        access = KubernetesAccess.model_validate_json(props["access"])
        deadline = time.monotonic() + props["timeout"]
        rolling.make_room(access.api, props.get("replaces") or (), deadline)
        adoption.take_over(access.api, "rayclusters", access.name)
        if props.get("runs"):
            access.resume()
        if workers := props.get("workers"):
            rolling.write_groups(access.api, access.name, json.loads(workers))
        if props.get("adopt"):
            adoption.adopt_pods(access.api, access.name)
        rolling.roll(access, deadline)
        return {}

    def is_stale(self, state: Props) -> bool:
        """Pods that are outdated or not ready call for a rollout, and so for another run of the gate."""
        from rayform.targets.kubernetes.access import KubernetesAccess

        try:
            access = KubernetesAccess.model_validate_json(state["access"])
            return not access.is_settled() or bool(state.get("runs") and access.suspended_at())
        except RayformError:
            return True
