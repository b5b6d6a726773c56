"""Ends the error of a failed step with what the stack's machines cost at that moment."""

import json
from typing import Any

from pulumi import ResourceTransformation, ResourceTransformationArgs, ResourceTransformationResult, dynamic

from rayform.findings import RayformError
from rayform.plan.pools.tariff import Tariff
from rayform.steps.provider import Props, Provider, Step, encode
from rayform.support.nested import Json


def with_prices(prices: Json) -> ResourceTransformation:
    """Hands the prices to each step that reaches a cluster. They are no input, so a change repeats no work.

    `prices` has the `fixed` cost, the nodes' `tariff`, the `most` that the stack can cost, and a sentence on
    how to `stop` that.
    """

    def add(args: ResourceTransformationArgs) -> ResourceTransformationResult | None:
        if isinstance(args.resource, Step) and "access" in args.props:
            return ResourceTransformationResult({**args.props, "prices": encode(prices)}, args.opts)
        return None

    return add


def running(access: Any, prices: Json) -> str:
    from rayform.targets.kubernetes.api import Api

    try:
        api = Api(access.get("kubeconfig"), access.get("context"), "")
        nodes = api.items("/api/v1/nodes")
    except RayformError:
        return (
            f"The nodes cannot be counted, and cost at most ${prices['most']:,.2f} an hour.\n{prices['stop']}"
        )
    costs = Tariff.model_validate(prices["tariff"]).hourly(node["metadata"]["labels"] for node in nodes)
    text = f"The stack now costs ${prices['fixed'] + sum(costs.values()):,.2f} an hour"
    if dearest := max(costs, key=costs.__getitem__, default=None):
        text += f", of which ${costs[dearest]:,.2f} is for pool {dearest}"
    return f"{text}.\n{prices['stop']}"


class BilledProvider(Provider):
    def create(self, props: Props) -> dynamic.CreateResult:
        try:
            return super().create(props)
        except RayformError as error:
            if not props.get("prices"):
                raise
            raise RayformError(
                f"{error}\n\n{running(json.loads(props['access']), json.loads(props['prices']))}"
            ) from None
