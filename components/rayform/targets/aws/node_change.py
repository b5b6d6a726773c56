"""The step between a change to a cluster's node groups and its gate.

Pulumi deletes a removed node group only after the whole update, and so after the gate, and Karpenter keeps
outdated nodes. This step first moves the cluster's pods off both, so that the gate proves the nodes that
stay.
"""

from collections.abc import Sequence

from pulumi import Input, Output, Resource, ResourceOptions, dynamic

from rayform.steps.provider import Props, Step, encode
from rayform.support.nested import Json
from rayform.targets.kubernetes.bill import BilledProvider


class NodeChangeProvider(BilledProvider):
    inputs = ("access", "machines", "sizes")

    def make(self, props: Props) -> Props:
        from rayform.targets.aws.draining import await_sizes, drain, refill

        refill(props)
        await_sizes(props)
        drain(props)
        return {}

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        return dynamic.DiffResult(True) if _news.get("emptied") else super().diff(_id, _olds, _news)


class NodeChange(Step, module="rayform", name="NodeChange"):
    """Its `run` changes whenever one of the `machines` does, which is what makes the gate run again."""

    def __init__(
        self,
        name: str,
        access: Output[Json],
        machines: dict[str, Input[str]],
        leaving: Sequence[str],
        timeout: float,
        needs: Sequence[Resource],
        parent: Resource,
        claims: Input[Json] | None,
        moves_pods: bool,
        sizes: Json | None = None,
        emptied: Input[Json] | None = None,
    ) -> None:
        """`machines` has a revision of each node group that stays, by its name in EKS. `claims` says which of
        Karpenter's nodes stay. `emptied` has what `refill` needs."""
        props = {
            "access": access.apply(encode),
            "machines": Output.from_input(machines).apply(encode),
            "staying": sorted(machines),
            "leaving": list(leaving),
            "timeout": timeout,
            "sizes": encode(sizes or {}),
            **({} if emptied is None else {"emptied": Output.from_input(emptied).apply(encode)}),
            **({} if claims is None else {"claims": Output.from_input(claims).apply(encode)}),
            **({} if moves_pods else {"keeps_pods": True}),
        }
        super().__init__(NodeChangeProvider(), name, props, ResourceOptions(parent=parent, depends_on=needs))
