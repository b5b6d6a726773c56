"""Lets stacks share one operator: the first installs it, any may upgrade it, and the last removes it.

Each stack has a Helm release of the same name, which Pulumi never uninstalls, between two resources. `Seat`
enters the stack in a ConfigMap beside the operator, and `Crds` finishes what Helm leaves undone.
"""

import contextlib
import json
import os
import time

from packaging.version import Version
from pulumi import dynamic

from rayform.dynamic import Props, Provider, log, quietly
from rayform.findings import RayformError
from rayform.nested import Json
from rayform.plan.kubernetes.manifests import namespace_object
from rayform.plan.kubernetes.objects import manifest
from rayform.targets.kubernetes.api import Api, Refused
from rayform.targets.kubernetes.diagnosis import condition
from rayform.targets.kubernetes.release import Release

SEATS = "rayform-operator-users"
_RAY_KINDS = ("rayclusters", "rayservices", "rayjobs", "raycronjobs")


def _api(props: Props) -> Api:
    return Api(props.get("kubeconfig"), props.get("context"), props["namespace"])


def _seats(api: Api) -> dict[str, Json]:
    return {
        key: json.loads(text) for key, text in (api.get("configmaps", SEATS) or {}).get("data", {}).items()
    }


def _sit(api: Api, props: Props, done: bool) -> None:
    seat = {key: props[key] for key in ("stack", "version", "settings")} | {"done": done}
    seats = manifest("v1", "ConfigMap", SEATS, api.namespace, data={props["seat"]: json.dumps(seat)})
    api.apply(api.path("configmaps", SEATS), seats, f"rayform-{props['seat']}")


class SeatProvider(Provider):
    inputs = ("seat", "namespace", "version", "settings", "kubeconfig", "context")

    def make(self, props: Props) -> Props:
        api = _api(props)
        seats, release = _seats(api), Release.latest(api)
        where = f"The KubeRay operator in namespace {api.namespace}"
        if release and not api.get("configmaps", SEATS):
            raise RayformError(
                f"{where} was not installed by rayform.\nUse it with `operator: {{install: false}}`."
            )
        others = [seat for key, seat in seats.items() if key != props["seat"]]
        if newer := [seat for seat in others if Version(seat["version"]) > Version(props["version"])]:
            raise RayformError(
                f"{where} is shared with stack {newer[0]['stack']}, which has it at {newer[0]['version']}.\n"
                "Raise `operator.version` to that, or set `operator: {install: false}`."
            )
        peers = [seat for seat in others if seat["version"] == props["version"]]
        if (
            props["seat"] not in seats
            and peers
            and all(seat["settings"] != props["settings"] for seat in peers)
        ):
            raise RayformError(
                f"{where} is shared with stack {peers[0]['stack']}, whose image or values differ.\n"
                "Give `operator` the same ones, or set `operator: {install: false}`."
            )
        api.apply(f"/api/v1/namespaces/{api.namespace}", namespace_object(api.namespace), "rayform")
        _sit(api, props, done=False)
        if release:
            # Helm installs over a release, or upgrades one that was interrupted, only if it has failed.
            release.set_status("failed")
        return {}

    def is_stale(self, state: Props) -> bool:
        with contextlib.suppress(RayformError):
            return not _seats(_api(state)).get(state["seat"], {}).get("done")
        return False

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        """To replace a seat is to leave it, so only a move to another namespace does."""
        moved = ["namespace"] if _olds["namespace"] != _news["namespace"] else []
        return dynamic.DiffResult(super().diff(_id, _olds, _news).changes, moved, delete_before_replace=True)

    def delete(self, _id: str, _props: Props) -> None:
        with quietly():
            api = _api(_props)
            try:
                seats = _seats(api)
            except RayformError:
                if os.environ.get("PULUMI_K8S_DELETE_UNREACHABLE") == "true":
                    return
                raise
            if seats.pop(_props["seat"], None):
                api.patch("configmaps", SEATS, {"data": {_props["seat"]: None}})
            if users := [f"stack {seat['stack']}" for seat in seats.values()] or _ray_objects(api):
                log(f"The KubeRay operator stays, for {', '.join(users[:5])}.")
                return
            if release := Release.latest(api):
                release.uninstall()
            api.delete("configmaps", SEATS)


def _ray_objects(api: Api) -> list[str]:
    names = []
    for kind in _RAY_KINDS:
        with contextlib.suppress(Refused):
            found = api.items(f"/apis/ray.io/v1/{kind}", limit=5)
            names += ["{kind} {metadata[namespace]}/{metadata[name]}".format(**item) for item in found]
    return names


def _establish(api: Api, crd: Json) -> None:
    """Applying one takes a second, and after a first install Helm has done it."""
    path, deadline = api.locate(crd), time.monotonic() + 60
    live = api.find(path)
    if not live or any(live["spec"].get(key) != value for key, value in crd["spec"].items()):
        api.apply(path, crd, "rayform")
        live = api.read(path)
    while condition(live, "Established").get("status") != "True" and time.monotonic() < deadline:
        time.sleep(0.5)
        live = api.read(path)


class CrdsProvider(Provider):
    """Applies the CRDs of the chart that Helm has just installed. They never enter the state."""

    inputs = ("seat", "namespace", "version", "settings", "revision")

    def make(self, props: Props) -> Props:
        api = _api(props)
        if not (release := Release.latest(api)):
            raise RayformError(
                f"Namespace {api.namespace} has no KubeRay operator.\nRun `pulumi up --refresh`."
            )
        for crd in release.crds():
            _establish(api, crd)
        if release.status == "failed":  # As the seat left it: Helm had nothing to do.
            release.set_status("deployed")
        _sit(api, props, done=True)
        return {}

    def is_stale(self, state: Props) -> bool:
        return SeatProvider().is_stale(state)
