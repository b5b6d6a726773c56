"""Helm's record of the operator's release, which holds the chart with its CRDs."""

import base64
import gzip
import json
from dataclasses import dataclass

import yaml

from rayform.nested import Json
from rayform.targets.kubernetes.api import Api

NAME = "kuberay-operator"


@dataclass
class Release:
    api: Api
    secret: str
    record: Json

    @classmethod
    def latest(cls, api: Api) -> "Release | None":
        if not (secrets := _secrets(api)):
            return None
        secret = max(secrets, key=lambda item: int(item["metadata"]["labels"]["version"]))
        packed = base64.b64decode(base64.b64decode(secret["data"]["release"]))
        return cls(api, secret["metadata"]["name"], json.loads(gzip.decompress(packed)))

    @property
    def version(self) -> str:
        return str(self.record["chart"]["metadata"]["version"])

    @property
    def status(self) -> str:
        return str(self.record["info"]["status"])

    def set_status(self, status: str) -> None:
        self.record["info"]["status"] = status
        packed = base64.b64encode(gzip.compress(json.dumps(self.record).encode())).decode()
        body = {"metadata": {"labels": {"status": status}}, "stringData": {"release": packed}}
        self.api.patch("secrets", self.secret, body)

    def crds(self) -> list[Json]:
        files = (file for file in self.record["chart"].get("files") or [] if file["name"].startswith("crds/"))
        return [crd for file in files for crd in _documents(base64.b64decode(file["data"]))]

    def uninstall(self) -> None:
        for item in _documents(self.record["manifest"]):
            self.api.remove(self.api.locate(item))
        for secret in _secrets(self.api):
            self.api.delete("secrets", secret["metadata"]["name"])


def _secrets(api: Api) -> list[Json]:
    return api.items(api.path("secrets"), labelSelector=f"owner=helm,name={NAME}")


def _documents(text: str | bytes) -> list[Json]:
    return list(filter(None, yaml.load_all(text, yaml.CSafeLoader)))
