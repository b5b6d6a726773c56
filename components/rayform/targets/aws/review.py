"""The IAM roles, security groups and launch templates of a stack, for a review before it is deployed.

The stack's real program runs under Pulumi's mocks, so that the review cannot differ from the deploy.
"""

import base64
import email
import json
import logging
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import pulumi
from pulumi.runtime import MockCallArgs, MockResourceArgs

from rayform.plan.aws.resolve import AwsPlan
from rayform.plan.changes.model import Footprint
from rayform.support.nested import Json, whole_numbers
from rayform.targets.aws.stack import declare_stack
from rayform.targets.common.guard import Guard

_SHOWN = (
    *("Role", "RolePolicy", "RolePolicyAttachment", "PodIdentityAssociation", "Addon", "AccessEntry"),
    *("AccessPolicyAssociation", "DefaultSecurityGroup", "SecurityGroup", "LaunchTemplate"),
    *("InstanceProfile", "QueuePolicy", "EC2NodeClass"),
)


def _cluster(name: str) -> Json:
    """What only AWS can say of an EKS cluster, in the shapes of both the resource and the lookup."""
    authority, network = {"data": f"<CA of {name}>"}, {"serviceIpv4Cidr": f"<service range of {name}>"}
    return {
        "endpoint": f"<endpoint of {name}>",
        "certificateAuthority": authority,
        "certificateAuthorities": [authority],
        "kubernetesNetworkConfig": network,
        "kubernetesNetworkConfigs": [network],
        "vpcConfig": {"vpcId": f"<VPC of {name}>", "clusterSecurityGroupId": f"<security group of {name}>"},
    }


class _Recorder(pulumi.runtime.Mocks):
    def __init__(self) -> None:
        self.shown: list[Json] = []

    def _show(self, kind: str, name: str, properties: Json) -> None:
        """Pulumi hands over keys in an order that differs from run to run, and every number as a float."""
        properties = whole_numbers(json.loads(json.dumps(properties, sort_keys=True)))
        self.shown.append({"kind": kind, "name": name, "properties": properties})

    def new_resource(self, args: MockResourceArgs) -> tuple[str, Json]:
        kind = args.typ.rpartition(":")[2]
        if args.typ.startswith("aws:") and kind in _SHOWN:
            self._show(kind, args.name, _readable(args.inputs))
        elif kind == "EC2NodeClass":  # Karpenter makes its launch templates from this.
            self._show(kind, args.name, args.inputs["spec"])
        own = f"{kind} {args.name}"
        made: Json = {
            key: f"<{key} of {own}>" for key in ("arn", "name", "url", "latestVersion", "value", "run")
        }
        made["resources"] = [{"autoscalingGroups": [{"name": own}]}]
        return f"<id of {own}>", made | args.inputs | (_cluster(own) if kind == "Cluster" else {})

    def call(self, args: MockCallArgs) -> tuple[Json, list[tuple[str, str]]]:
        of = args.args.get("name") or args.args.get("id") or ""
        network = {"vpcId": "<the VPC>", "cidrBlock": f"<range of {of}>", "insecureValue": f"<value of {of}>"}
        return args.args | _cluster(of) | network | {
            "cidrBlockAssociations": [{"cidrBlock": "<ranges of the VPC>"}]
        }, []


def _readable(value: Any, key: str = "") -> Any:
    if key in ("policy", "assumeRolePolicy"):
        return json.loads(value)
    if key == "userData":
        parts: Any = email.message_from_bytes(base64.b64decode(value)).get_payload()
        return [part.get_payload(decode=True).decode() for part in parts]
    if isinstance(value, dict):
        return {name: item if name == "tags" else _readable(item, name) for name, item in value.items()}
    return list(map(_readable, value)) if isinstance(value, list) else value


def resources(plan: AwsPlan, root: Path, stack: str) -> list[Json]:
    # The program's warnings are about the account, which is not asked here.
    quiet = logging.Logger(__name__, logging.CRITICAL)
    recorder = _Recorder()
    pulumi.runtime.set_mocks(recorder, project="rayform", stack=stack, logger=quiet)

    def program() -> None:
        environment = pulumi.ComponentResource("rayform:index:Environment", "ray")
        declare_stack("ray", plan, root, Guard(environment, Footprint()), lambda infrastructure: ())

    # Pulumi records the whole Python stack of each resource, which only its engine would read.
    with mock.patch.object(sys, "tracebacklimit", 1, create=True):
        pulumi.runtime.test(program)()  # type: ignore[no-untyped-call]
    return sorted(recorder.shown, key=lambda each: (_SHOWN.index(each["kind"]), each["name"]))
