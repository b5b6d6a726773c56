"""The provider of the gate's resource, whose creation fails when the cluster does.

Pulumi imports this module in every preview, so it loads the gate only when the gate is to run.
"""

import json

from rayform.dynamic import Props, Provider, log
from rayform.findings import RayformError


class GateProvider(Provider):
    """The property `demands` holds a `GateConfig`. Its key is stored in users' state."""

    inputs = ("cluster", "access", "token", "demands", "revision", "folders")

    def make(self, props: Props) -> Props:
        from rayform import targets
        from rayform.stackfile.project import project_root
        from rayform.verify.config import GateConfig
        from rayform.verify.gate import Gate
        from rayform.verify.report import Report

        access = targets.access(json.loads(props["access"]))
        config = GateConfig.model_validate_json(props["demands"])
        gate = Gate(props["cluster"], access, props.get("token"), config, project_root(), log)
        report = Report(checks=gate.run())
        if report.outcome == "fail":
            raise RayformError("\n".join([report.summary(), *report.explanations()]))
        for text in (*report.explanations(), report.summary()):
            log(text)
        return {"report": report.model_dump_json()}
