"""The `Verification` component, which declares a gate for each cluster."""

from collections.abc import Mapping
from typing import Any

import pulumi

from rayform import spec
from rayform.args import VerifyArgs
from rayform.folders import zip_folder
from rayform.gate.providers import GateProvider, LookProvider
from rayform.inputs import validation
from rayform.inputs.component import Component
from rayform.plan.gate import GateConfig
from rayform.stackfile.project import project_root
from rayform.steps.provider import Step, encode
from rayform.support.text import digest
from rayform.targets.common.deployed import DeployedCluster
from rayform.verify.report import Check, Report


def _folder_digests(config: GateConfig) -> str:
    folders = {pipeline.folder for pipeline in config.pipelines.values() if pipeline.folder}
    return encode({folder: digest(zip_folder(project_root() / folder)) for folder in folders})


class _Gate(Step, module="rayform", name="Gate"):
    report: pulumi.Output[str]
    attempts = LookProvider()


class Verification(Component):
    """Verifies each cluster after it is deployed or changed, and fails the update unless all pass."""

    report: pulumi.Output[dict[str, Any]]
    """The report of every check, with its overall `outcome`."""

    def __init__(
        self,
        name: str,
        clusters: Mapping[str, DeployedCluster],
        verify: VerifyArgs | spec.Verify | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """
        :param clusters: The clusters and services to verify, by the names that the report gives them.
        :param verify: The keys of a stack file's `verify`.
        """
        settings, given = validation.validated(spec.Verify, verify)
        self._register("Verification", name, settings, given.options(opts))
        reports = [
            self._gate(f"{name}-{key}", key, cluster, settings) for key, cluster in sorted(clusters.items())
        ]
        self.report = pulumi.Output.all(*reports).apply(lambda stored: Report.joined(stored).stack_output())
        self.register_outputs({})

    def _gate(self, name: str, key: str, cluster: DeployedCluster, verify: spec.Verify) -> pulumi.Input[str]:
        if verify.when == "never":
            reason = "`verify.when` is never"
            skipped = Check(cluster=key, name="gate", outcome="skipped", expected="every check", seen=reason)
            return Report(checks=[skipped]).model_dump_json()
        expectation = pulumi.Output.from_input(cluster.expectation)
        config = expectation.apply(lambda known: GateConfig.of(key, known, verify))
        props = {
            "cluster": key,
            "access": cluster.access.apply(encode),
            "token": cluster.token,
            "demands": config.apply(lambda known: encode(known.model_dump(exclude_defaults=True))),
            "revision": cluster.revision,
            "folders": config.apply(_folder_digests),
            "report": None,
        }
        opts = pulumi.ResourceOptions(parent=self, depends_on=[cluster])
        return _Gate(GateProvider(), name, props, opts, always=verify.when == "always").report
