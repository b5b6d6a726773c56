"""Probes with which a Ray pod is ready within a second of its node's start.

KubeRay's own readiness probe is first tried after 10 s, and then every 5 s. Each try asks the GCS, so a
shorter period would burden a large cluster for ever. A startup probe ends with the first answer, and the
kubelet then tries the readiness probe at once.
"""

from packaging.version import InvalidVersion, Version

from rayform.catalog import versions
from rayform.plan import ports
from rayform.support.nested import Json

# KubeRay's liveness probe ends a pod that has not answered after this long.
_START_SECONDS = 630
# A startup probe would hold back the user's own.
_OWN = ("startupProbe", "readinessProbe", "livenessProbe")


def quick_to_ready(cluster_spec: Json, group: Json, is_head: bool) -> Json:
    """The fields to add to the group's Ray container. Apart from the delay, they are KubeRay's."""
    option, ray = ports.OPTIONS["dashboardAgent"], group["template"]["spec"]["containers"][0]
    port = str(group.get("rayStartParams", {}).get(option, ports.NODE_DEFAULTS["dashboardAgent"]))
    if any(key in ray for key in _OWN) or not (port.isdigit() and int(port) and _has_endpoint(cluster_spec)):
        return {}

    def probe(period: int, failures: int) -> Json:
        return {
            "httpGet": {"path": "/api/healthz", "port": int(port)},
            "timeoutSeconds": 5 if is_head else 2,
            "periodSeconds": period,
            "failureThreshold": failures,
        }

    return {"startupProbe": probe(1, _START_SECONDS), "readinessProbe": probe(5, 10)}


def _has_endpoint(cluster_spec: Json) -> bool:
    try:
        return Version(str(cluster_spec.get("rayVersion"))) >= versions.RAY_WITH_HEALTH_ENDPOINT
    except InvalidVersion:
        return False
