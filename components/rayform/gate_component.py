"""The `Verification` component, which declares a gate for each cluster."""

from collections.abc import Mapping

import pulumi

from rayform import spec
from rayform.dynamic import Step, encode
from rayform.folders import zip_folder
from rayform.inputs import validation
from rayform.inputs.arguments import arguments
from rayform.stackfile.project import project_root
from rayform.targets.common.deployed import DeployedCluster
from rayform.text import digest
from rayform.verification import GateProvider, LookProvider
from rayform.verify.config import GateConfig
from rayform.verify.report import Check, Report


def _folder_digests(config: GateConfig) -> str:
    folders = {pipeline.folder for pipeline in config.pipelines.values() if pipeline.folder}
    return encode({folder: digest(zip_folder(project_root() / folder)) for folder in folders})


class _Gate(Step, module="rayform", name="Gate"):
    report: pulumi.Output[str]
    attempts = LookProvider()


class Verification(pulumi.ComponentResource):
    """Verifies each cluster after it is deployed or changed, and fails the update unless all pass."""

    report: pulumi.Output[dict[str, object]]

    def __init__(
        self,
        name: str,
        clusters: Mapping[str, DeployedCluster],
        verify: spec.Verify | validation.Block | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        settings = validation.validated(spec.Verify, verify)
        super().__init__("rayform:index:Verification", name, arguments(settings), opts)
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
