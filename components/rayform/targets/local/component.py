"""A Ray cluster of processes on this machine: one resource for each node."""

import json
import sys
from pathlib import Path

import pulumi
from pulumi import Output, dynamic

from rayform.dynamic import Token, encode
from rayform.plan import ClusterPlan, GroupPlan
from rayform.plan.expectation import Expectation
from rayform.targets.deployed import DeployedCluster
from rayform.targets.local.node import LOOPBACK, NodeSpec
from rayform.targets.local.providers import HomeProvider, NodeProvider


class _Home(dynamic.Resource, module="rayform", name="Home"):
    home: Output[str]


class _Node(dynamic.Resource, module="rayform", name="Node"):
    ports: Output[str]


class LocalRayCluster(DeployedCluster):
    def __init__(
        self, name: str, plan: ClusterPlan, expectation: Expectation, root: Path, opts: pulumi.ResourceOptions
    ) -> None:
        super().__init__("rayform:index:LocalRayCluster", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        home = _Home(HomeProvider(), name, {"home": None}, child).home
        self.token = Token(name, self).value if plan.auth else None

        def declare(group: GroupPlan, index: int, **head: Output[str]) -> _Node:
            spec = NodeSpec.of(plan.name, group, index, root)
            secret_env: dict[str, pulumi.Input[str]] = {
                k: v.get_secret_value() for k, v in group.secret_env.items()
            }
            if self.token is not None:
                secret_env["RAY_AUTH_TOKEN"] = self.token
            props = {
                "home": home,
                "spec": encode(spec.model_dump(exclude_defaults=True)),
                "secretEnv": Output.secret(secret_env).apply(encode),
                "ports": None,
                **head,
            }
            return _Node(NodeProvider(), f"{name}.{group.name}.{index}", props, child)

        head = declare(plan.head, 0)
        ports = head.ports.apply(json.loads)
        self.address = Output.format("{}:{}", LOOPBACK, ports["gcs"])
        workers = [
            declare(group, index, headAddress=self.address, headRun=head.id)
            for group in plan.workers
            for index in range(group.replicas.min)
        ]
        self.dashboard_url = (
            Output.format("http://{}:{}", LOOPBACK, ports["dashboard"]) if plan.dashboard else None
        )
        self.access = Output.from_input(
            {
                "kind": "local",
                "home": home,
                "ports": ports,
                "dashboard": plan.dashboard,
                "bin": str(Path(sys.executable).parent),
            }
        )
        self.revision = Output.all(*(node.id for node in (head, *workers))).apply(" ".join)
        self.expectation = expectation
        self.record(plan.name)
