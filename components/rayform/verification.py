"""The gate as a Pulumi resource, whose creation fails when the cluster does."""

import json
from collections.abc import Mapping

import pulumi

from rayform import spec, targets
from rayform.dynamic import Props, Provider, Step, encode, log
from rayform.findings import RayformError
from rayform.folders import zip_folder
from rayform.inputs import validation
from rayform.stackfile.project import project_root
from rayform.targets.common.deployed import DeployedCluster
from rayform.text import digest
from rayform.verify.gate import Gate, GateConfig
from rayform.verify.report import Check, Report


class GateProvider(Provider):
    inputs = ("cluster", "access", "token", "demands", "revision", "folders")

    def make(self, props: Props) -> Props:
        access, demands = (
            targets.access(json.loads(props["access"])),
            GateConfig.model_validate_json(props["demands"]),
        )
        report = Report(
            checks=Gate(props["cluster"], access, props.get("token"), demands, project_root(), log).run()
        )
        if report.outcome == "fail":
            raise RayformError("\n".join([report.summary(), *report.explanations()]))
        for text in (*report.explanations(), report.summary()):
            log(text)
        return {"report": report.model_dump_json()}


def _folders(demands: GateConfig) -> str:
    folders = {pipeline.folder for pipeline in demands.pipelines.values() if pipeline.folder}
    return encode({folder: digest(zip_folder(project_root() / folder)) for folder in folders})


class _Gate(Step, module="rayform", name="Gate"):
    report: pulumi.Output[str]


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
        super().__init__("rayform:index:Verification", name, None, opts)
        settings = validation.validated(spec.Verify, verify)
        reports = [
            self._gate(f"{name}-{key}", key, cluster, settings) for key, cluster in sorted(clusters.items())
        ]
        self.report = pulumi.Output.all(*reports).apply(lambda stored: Report.joined(stored).model_dump())
        self.register_outputs({})

    def _gate(self, name: str, key: str, cluster: DeployedCluster, verify: spec.Verify) -> pulumi.Input[str]:
        if verify.when == "never":
            reason = "`verify.when` is never"
            skipped = Check(cluster=key, name="gate", outcome="skipped", expected="every check", seen=reason)
            return Report(checks=[skipped]).model_dump_json()
        demands = pulumi.Output.from_input(cluster.expectation).apply(
            lambda found: GateConfig.of(key, found, verify)
        )
        props = {
            "cluster": key,
            "access": cluster.access.apply(encode),
            "token": cluster.token,
            "demands": demands.apply(lambda asked: encode(asked.model_dump(exclude_defaults=True))),
            "revision": cluster.revision,
            "folders": demands.apply(_folders),
            "report": None,
        }
        opts = pulumi.ResourceOptions(parent=self, depends_on=[cluster])
        return _Gate(GateProvider(), name, props, opts, always=verify.when == "always").report
