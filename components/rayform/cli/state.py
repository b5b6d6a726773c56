"""Reads a deployed stack through the Pulumi CLI.

It reads the state and not the stack's outputs. Pulumi records those only after a successful update, and a
cluster that failed its gate is the one that people most need to connect to.
"""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from rayform.checking import platforms
from rayform.findings import RayformError
from rayform.spec import Platform
from rayform.stackfile import StackSource
from rayform.stackfile.bases import secret_paths
from rayform.stackfile.pulumi_cli import run_pulumi
from rayform.support.nested import dig
from rayform.verify.report import Report

# The key by which Pulumi's state marks a value as a secret.
_SECRET = "4dabf18193072939515e22adb298388d"


def _reveal(value: dict[str, Any]) -> Any:
    is_secret = {_SECRET, "plaintext"} <= value.keys()
    return json.loads(value["plaintext"], object_hook=_reveal) if is_secret else value


def _pulumi(source: StackSource, *arguments: str) -> Any:
    return json.loads(run_pulumi(source.root, *arguments, f"--stack={source.stack}"), object_hook=_reveal)


class State:
    def __init__(self, source: StackSource, needs_cluster: bool = True) -> None:
        self._source = source
        deployment = _pulumi(source, "stack", "export", "--show-secrets")["deployment"]
        self._resources = deployment.get("resources", [])
        self.outputs: dict[str, Any] = next(
            (r.get("outputs", {}) for r in self._resources if r["type"] == "pulumi:pulumi:Stack"), {}
        )
        """The outputs of the last update that succeeded."""
        components = self._outputs("rayform:index:")
        self.clusters = {outputs["cluster"]: outputs for outputs in components if outputs.get("access")}
        self.jobs = {outputs["job"]: outputs["runs"] for outputs in components if outputs.get("runs")}
        self.queues = next((outputs["queues"] for outputs in components if outputs.get("queues")), None)
        """The access to a platform's Kubernetes cluster, if the stack has teams."""
        if not (self.clusters or self.jobs or self.queues):
            raise RayformError(
                f"Stack {source.stack} is not deployed. Run `pulumi up --stack {source.stack}`."
            )
        if needs_cluster and not self.clusters:
            raise RayformError(f"Stack {source.stack} has no cluster or service that is deployed.")

    def _outputs(self, type_prefix: str) -> list[dict[str, Any]]:
        return [item.get("outputs", {}) for item in self._resources if item["type"].startswith(type_prefix)]

    def of_platform(self, platform: Platform) -> dict[str, str] | None:
        """The platform's output `teams` as the last update read it."""
        references = (each.get("outputs") or {} for each in self._outputs("pulumi:pulumi:StackReference"))
        offers = (each.get(platforms.OUTPUT) or {} for each in references)
        return next((dict(each) for each in offers if platform.team in each), None)

    def cluster(self, name: str) -> dict[str, Any]:
        if name not in self.clusters:
            raise RayformError(
                f"Cluster {name} is not deployed. Run `pulumi up --stack {self._source.stack}`."
            )
        return self.clusters[name]

    def report(self, name: str) -> str:
        """Returns the report of this cluster's last gate, as JSON. A gate that failed stores no report."""
        attempts = {outputs["run"] for outputs in self._outputs("pulumi-python:dynamic/rayform:Attempt")}
        for outputs in self._outputs("pulumi-python:dynamic/rayform:Gate"):
            if outputs["cluster"] == name and outputs["attempt"] in attempts:
                return str(outputs["report"])
        raise RayformError(
            f"The last deploy did not verify cluster {name}. Run `rayform verify` without --last."
        )

    def secrets(self) -> Iterator[str]:
        """The secret variables and tokens of the nodes and jobs that `local` was last given."""
        for outputs in self._outputs("pulumi-python:dynamic/rayform:"):
            yield from outputs.get("secrets") or ()
            yield from json.loads(outputs.get("secretEnv") or "{}").values()
        yield from (outputs["value"] for outputs in self._outputs("pulumi-python:dynamic/rayform:Token"))

    def gates(self) -> dict[str, Report | None]:
        """The report of each cluster whose gate the last deploy has started, or None if that gate failed."""
        tried = (each for each in self._outputs("pulumi-python:dynamic/rayform:Attempt") if "demands" in each)
        gates: dict[str, Report | None] = dict.fromkeys(outputs["cluster"] for outputs in tried)
        for name in self.clusters:
            with contextlib.suppress(RayformError):
                gates[name] = Report.model_validate_json(self.report(name))
        return gates


def secret_values(source: StackSource) -> list[str]:
    """Returns the values of the secrets in the stack's file, so that they can be masked in quoted logs."""
    found = []
    for key, placed in source.keys.items():
        if key != "target" and (paths := list(secret_paths(placed.value))):
            config = _pulumi(source, "config", "get", f"rayform:{key}", "--json")["objectValue"]
            found += [str(dig(config, *map(str, path))) for path in paths]
    return found
