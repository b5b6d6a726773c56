"""Refuses a change that would replace the EKS cluster under the nodes and everything on them."""

import json
from typing import TYPE_CHECKING

from pulumi import Resource, ResourceOptions, dynamic

from rayform.dynamic import Props, Provider, encode, quietly
from rayform.findings import failure

if TYPE_CHECKING:
    from rayform.plan.aws.resolve import AwsPlan

_NODE_ROLE = "iam.nodes.role"


class FoundationProvider(Provider):
    inputs = ("settings",)

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        old, new = json.loads(_olds["settings"]), json.loads(_news["settings"])
        pairs = {key: (old.get(key, "the default"), new.get(key, "the default")) for key in old | new}
        if changed := [f"{key}: {was} becomes {now}" for key, (was, now) in pairs.items() if was != now]:
            what = "every node group" if changed[0].startswith(_NODE_ROLE) else "the EKS cluster"
            with quietly():
                raise failure(
                    f"This change would replace {what}, and stop every node and job.",
                    "; ".join(changed),
                    "Undo it and deploy the new settings as another stack, or run `pulumi destroy` first.",
                )
        return super().diff(_id, _olds, _news)


class _Foundation(dynamic.Resource, module="rayform", name="Foundation"):
    pass


def foundation(name: str, plan: "AwsPlan", parent: Resource) -> Resource:
    """Records what a cluster can never change. The network and the cluster must depend on it."""
    network, existing = plan.target.network, plan.target.eks.existing
    settings = {
        "region": plan.target.region,
        "VPC": network.existing.vpc if network.existing else network.cidr,
        "cluster": existing or f"its own, in {' and '.join(plan.network.control_zones)}",
    }
    iam = plan.target.iam
    # A setting that has its default is left out, as it is in the state of an earlier release.
    further = {
        "iam.path": "" if iam.path == "/" else iam.path,
        "eks.secretsKey": "" if existing else plan.target.eks.secrets_key,
        _NODE_ROLE: iam.nodes.role,
    }
    settings |= {key: value for key, value in further.items() if value}
    opts = ResourceOptions(parent=parent, protect=False)
    return _Foundation(FoundationProvider(), name, {"settings": encode(settings)}, opts)
