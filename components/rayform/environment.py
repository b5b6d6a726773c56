"""A whole stack as one component."""

from collections.abc import Mapping
from functools import cache
from typing import Any, cast

import pulumi

from rayform import checking, platforms, spec, summary, targets
from rayform.causes import public
from rayform.dynamic import encode
from rayform.findings import InvalidStack, RayformError, errors
from rayform.gate_component import Verification
from rayform.guarding import guard_of
from rayform.inputs.arguments import arguments
from rayform.inputs.deferred import DeferredPlan
from rayform.plan.cost import Cost
from rayform.plan.offer import Offer
from rayform.plan.teams.platform import shares
from rayform.remote_heads import stack_output, with_remote_heads
from rayform.spec.parse import parse
from rayform.stackfile.engine import from_engine
from rayform.stackfile.passphrase import require_passphrase
from rayform.stackfile.project import StackSource, from_values
from rayform.targets.common.deployed import DeployedCluster, DeployedJob


def _read_once(name: str) -> platforms.Outputs:
    read = cache(lambda stack: stack_output(f"{name}.platform", stack, platforms.OUTPUT))
    return lambda platform: read(platform.stack)


class Environment(pulumi.ComponentResource):
    """Declares the target's infrastructure, the clusters and services on it, the gate, and then the jobs.

    Without `stack`, it reads the `rayform:` keys of the Pulumi stack's configuration. A mapping has the keys
    of a stack file, without that prefix. Every mistake is reported before any resource is registered.
    """

    clusters: dict[str, DeployedCluster]
    services: dict[str, DeployedCluster]
    jobs: dict[str, DeployedJob]
    verification: Verification

    def __init__(
        self,
        name: str,
        stack: spec.Stack | Mapping[str, Any] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        try:
            source = from_engine() if stack is None else DeferredPlan(dict(stack), from_values, only=()).draft
            of_platform = _read_once(name)
            plan, findings = checking.review(source, of_platform=of_platform)
            if plan is None:
                raise RayformError(
                    f"The stack has {len(errors(findings))} error(s).\n\n" + "\n\n".join(map(str, findings))
                )
            require_passphrase(pulumi.get_stack(), plan.target.kind)
            for warning in findings:
                pulumi.log.warn(str(warning))
            super().__init__(
                "rayform:index:Environment", name, arguments(cast(spec.Stack, parse(source.values)[0])), opts
            )
            target = targets.of(plan.target.kind)
            try:
                plan = with_remote_heads(name, plan, self)
                guard = guard_of(name, plan, source, of_platform, self)
                guard.is_alone = stack is None and not (opts and opts.depends_on)
                self._deployment = deployed = target.declare(name, plan, source.root, guard)
            except InvalidStack as error:  # These mistakes show only in the account, or in another stack.
                raise InvalidStack(map(source.locate, error.findings)) from None
            self.clusters, self.services = deployed.clusters, deployed.services
            after = pulumi.ResourceOptions(parent=self, depends_on=deployed.others)
            self.verification = Verification(name, self.clusters | self.services, plan.verify, after)
            self.jobs = {job.name: deployed.job(job, self.verification) for job in plan.jobs}
            self._offer, self._shares = Offer.of(plan, cost := target.cost(plan)), shares(plan, cost)
            self._record(name, cost, source)
        except RayformError as error:
            raise pulumi.RunError(str(error)) from None
        self.register_outputs({})

    def _record(self, name: str, cost: Cost, source: StackSource) -> None:
        """Declares the summary, which enters the state only once everything else has succeeded."""
        parts = [*self.clusters.values(), *self.services.values(), *self.jobs.values()]
        after = pulumi.ResourceOptions(self, [*parts, *self._deployment.others, self.verification])
        brief = {"summary": summary.Summary.of(cost).model_dump_json(exclude_defaults=True)}
        last = pulumi.ComponentResource(summary.TYPE, name, brief, after)
        self._deployment.close(last)
        # The values are outputs, so that writing out a default does not show as a change.
        last.register_outputs({"values": encode(public(source.values))})

    def _stored_shares(self, kubeconfig: str | None) -> dict[str, str]:
        """Each share is JSON text, because the engine would turn every number into a float."""
        return {
            team: share.model_copy(update={"kubeconfig": kubeconfig}).model_dump_json(exclude_defaults=True)
            for team, share in self._shares.items()
        }

    def export(self) -> None:
        """Exports `clusters`, `services`, `jobs`, `teams`, `verification`, `fleet` and AWS's `kubeconfig`."""
        pulumi.export("clusters", {name: cluster.outputs() for name, cluster in self.clusters.items()})
        if self.services:
            pulumi.export("services", {name: service.outputs() for name, service in self.services.items()})
        if self.jobs:
            pulumi.export("jobs", {name: {"status": job.status} for name, job in self.jobs.items()})
        if (kubeconfig := self._deployment.kubeconfig) is not None:
            pulumi.export("kubeconfig", kubeconfig)
        if self._shares:
            way_in = pulumi.Output.from_input(self._deployment.teams_kubeconfig)
            pulumi.export(platforms.OUTPUT, way_in.apply(self._stored_shares))
        pulumi.export("verification", self.verification.report)
        offer: dict[str, Any] = self._offer.model_dump() | {"network": self._deployment.network}
        for name, cluster in self.clusters.items():
            offer["clusters"][name] |= {
                "address": cluster.address,
                "access": cluster.access,
                "token": cluster.token,
            }
        pulumi.export("fleet", pulumi.Output.secret(offer))
