"""The providers of the gate's resource, whose creation fails when the cluster does.

Pulumi imports this module in every preview, so it loads the gate only when the gate is to run.
"""

import contextlib
import json
from typing import TYPE_CHECKING

from pulumi import dynamic

from rayform.findings import RayformError, printable
from rayform.steps.provider import AttemptProvider, Props, log
from rayform.targets.kubernetes.bill import BilledProvider

if TYPE_CHECKING:
    from rayform.verify.report import Stage


class GateProvider(BilledProvider):
    """The property `demands` holds a `GateConfig`. Its key is stored in users' state."""

    inputs = ("cluster", "access", "token", "demands", "revision", "folders")

    def make(self, props: Props) -> Props:
        from rayform import targets
        from rayform.plan.gate import GateConfig
        from rayform.stackfile.project import project_root
        from rayform.verify.gate import Gate
        from rayform.verify.report import Report

        access = targets.access(json.loads(props["access"]))
        config = GateConfig.model_validate_json(props["demands"])
        gate = Gate(props["cluster"], access, props.get("token"), config, project_root(), log, is_deploy=True)
        report = Report(checks=gate.run())
        if report.outcome == "fail":
            raise RayformError("\n".join([report.summary(), *report.explanations()]))
        if props.get("prices") and not config.expectation.site:
            report.stages = _stages(props, gate.started_at)
        for text in (*report.explanations(), *report.timings(), report.summary()):
            log(text)
        return {"report": report.model_dump_json()}

    def delete(self, _id: str, _props: Props) -> None:
        if not json.loads(_props["demands"]).get("every"):
            return
        from rayform import targets
        from rayform.verify.watching import stop_watching

        stop_watching(targets.access(json.loads(_props["access"])), _props.get("token"))


def _stages(props: Props, checked: float) -> list["Stage"]:
    from rayform.plan.pools.tariff import Tariff
    from rayform.targets.kubernetes.access import KubernetesAccess
    from rayform.targets.kubernetes.stages import stages

    tariff = Tariff.model_validate(json.loads(props["prices"])["tariff"])
    with contextlib.suppress(RayformError):  # These figures are no reason to fail a verified deploy.
        return stages(KubernetesAccess.model_validate_json(props["access"]), tariff, checked)
    return []


class LookProvider(AttemptProvider):
    """Provides the gate's `Attempt`, which asks Ray itself whether an unchanged cluster still works.

    If it does not, the new attempt makes every `pulumi up` run the whole gate until that passes. The gate
    itself could not remember a failure, because a failed update changes nothing in the state.
    """

    reads = ("cluster", "access", "token", "demands")

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        if (result := super().diff(_id, _olds, _news)).changes:
            return result
        from rayform import targets
        from rayform.plan.gate import GateConfig
        from rayform.verify.access import NotPermitted
        from rayform.verify.look import trouble

        config = GateConfig.model_validate_json(_news["demands"])
        try:
            found = trouble(targets.access(json.loads(_news["access"])), _news.get("token"), config)
        except NotPermitted as error:  # A role that only previews would otherwise always see a change.
            log(printable(f"rayform did not look whether cluster {_news['cluster']} still works. {error}"))
            return result
        if found:
            log(printable(f"Cluster {_news['cluster']} is verified again, because {found}"))
        return dynamic.DiffResult(bool(found))
