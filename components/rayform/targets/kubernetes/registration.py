"""Keeps the list of stacks that use the shared KubeRay operator, in a ConfigMap beside it."""

import contextlib
import json
import os
from functools import cached_property

from packaging.version import Version

from rayform.findings import RayformError
from rayform.plan.kubernetes.manifests import namespace_object
from rayform.plan.kubernetes.objects import manifest
from rayform.steps.provider import Props, log
from rayform.support.nested import Json
from rayform.support.polling import poll
from rayform.targets.kubernetes import release
from rayform.targets.kubernetes.api import Api, Refused
from rayform.targets.kubernetes.problem import condition

USERS = "rayform-operator-users"


class OperatorRegistration:
    def __init__(self, props: Props) -> None:
        self._props, self._id = props, props["seat"]

    @cached_property
    def _api(self) -> Api:
        return Api(self._props.get("kubeconfig"), self._props.get("context"), self._props["namespace"])

    def _users(self) -> dict[str, Json]:
        entries = (self._api.get("configmaps", USERS) or {}).get("data", {})
        return {key: json.loads(text) for key, text in entries.items()}

    def _write(self, **progress: bool) -> None:
        """`installed` says that the stack's state has the Helm release, and `done` that the CRDs followed.

        `first` says that the cluster had none of Ray's CRDs before that release.
        """
        entry = {key: self._props[key] for key in ("stack", "version", "settings")} | progress
        users = manifest("v1", "ConfigMap", USERS, self._api.namespace, data={self._id: json.dumps(entry)})
        self._api.apply(self._api.path("configmaps", USERS), users, f"rayform-{self._id}")

    def is_unfinished(self) -> bool:
        with contextlib.suppress(RayformError):
            return not self._users().get(self._id, {}).get("done")
        return False

    def register(self, is_update: bool) -> None:
        """Enters the stack, and clears the way for its Helm release."""
        api, users = self._api, self._users()
        if conflict := self._conflict(users):
            raise RayformError(f"The KubeRay operator in namespace {api.namespace} {conflict}")
        api.apply(f"/api/v1/namespaces/{api.namespace}", namespace_object(api.namespace), "rayform")
        installed = is_update and users.get(self._id, {}).get("installed", True)
        self._write(installed=installed, done=False, first=not api.find("/apis/ray.io"))
        # Helm refuses to touch a release whose last revision an interrupted update left pending.
        release.forget(api, release.PENDING)
        # Pulumi can only begin with an install, which Helm allows if it has no record or a failed one.
        last = release.take_back(api)[-1:]
        if last and not installed and last[0]["metadata"]["labels"]["status"] != "failed":
            release.set_aside(api)

    def _conflict(self, users: dict[str, Json]) -> str | None:
        if release.records(self._api) and not self._api.get("configmaps", USERS):
            return "was not installed by rayform.\nUse it with `operator: {install: false}`."
        version, others = self._props["version"], [user for key, user in users.items() if key != self._id]
        if newer := [user for user in others if Version(user["version"]) > Version(version)]:
            return (
                f"is shared with stack {newer[0]['stack']}, which has it at {newer[0]['version']}.\n"
                "Raise `operator.version` to that, or set `operator: {install: false}`."
            )
        peers = [user for user in others if user["version"] == version and self._id not in users]
        if peers and all(user["settings"] != self._props["settings"] for user in peers):
            return (
                f"is shared with stack {peers[0]['stack']}, whose image or values differ.\n"
                "Give `operator` the same ones, or set `operator: {install: false}`."
            )
        return None

    def finish(self) -> None:
        """Brings the CRDs up to the chart's, which Helm does only on the very first install."""
        api = self._api
        if not (records := release.take_back(api)):
            raise RayformError(f"KubeRay is not in namespace {api.namespace}.\nRun `pulumi up --refresh`.")
        is_first = self._users().get(self._id, {}).get("first")
        self._write(installed=True, done=False)
        for crd in () if is_first else release.crds(records[-1]):
            live = api.find(path := api.locate(crd))
            # Applying a CRD takes a second, so one that is up to date is left alone.
            if not live or any(live["spec"].get(key) != value for key, value in crd["spec"].items()):
                api.apply(path, crd, "rayform")
                live = None
            for _ in poll(0.5, timeout=60):
                if condition(live or api.read(path), "Established").get("status") == "True":
                    break
                live = None
        self._write(installed=True, done=True)

    def unregister(self) -> None:
        """Removes the stack's entry, and the operator too if nothing else uses it."""
        api = self._api
        try:
            users = self._users()
        except RayformError:
            if os.environ.get("PULUMI_K8S_DELETE_UNREACHABLE") == "true":
                return
            raise
        records = release.take_back(api)
        if users.pop(self._id, None):
            api.patch("configmaps", USERS, {"data": {self._id: None}})
        if others := [f"stack {user['stack']}" for user in users.values()] or _ray_objects(api):
            log(f"The KubeRay operator stays, for {', '.join(others[:5])}.")
            return
        if not records:
            log(f"Helm has no record of a KubeRay operator in namespace {api.namespace}, so none is removed.")
        for item in release.objects(records[-1]) if records else ():
            api.remove(api.locate(item))
        release.forget(api)
        api.delete("configmaps", USERS)


def _ray_objects(api: Api) -> list[str]:
    names = []
    for kind in ("rayclusters", "rayservices", "rayjobs", "raycronjobs"):
        with contextlib.suppress(Refused):
            found = api.items(f"/apis/ray.io/v1/{kind}", limit=5)
            names += ["{kind} {metadata[namespace]}/{metadata[name]}".format(**item) for item in found]
    return names
