"""`pulumi-resource-rayform`: the components for Pulumi's other languages.

Pulumi reads each class's schema from its annotations, and takes only simple types. So a block is `Any`, with
the keys of a stack file, and is checked when the component is made.
"""

import asyncio
from importlib import metadata
from typing import Any, NotRequired, TypedDict

import pulumi
from pulumi import Input, Output, ResourceOptions
from pulumi.provider.experimental import component_provider_host
from pydantic import SecretStr

import rayform
from rayform.nested import whole_numbers


class EnvironmentArgs(TypedDict):
    stack: NotRequired[Any]
    """The keys of a stack file, without `rayform:`. By default the stack's own configuration."""


class KubeRayOperatorArgs(TypedDict):
    spec: NotRequired[Any]
    """The keys of a target's `operator`."""
    kubeconfig: NotRequired[Input[str]]
    context: NotRequired[Input[str]]


class WorkloadArgs(TypedDict):
    spec: Any
    """The keys of one cluster, service or job of a stack file."""
    namespace: Input[str]
    pools: NotRequired[Any]
    verify: NotRequired[Any]
    """The gate's settings."""
    operator_namespace: NotRequired[str]
    kubeconfig: NotRequired[Input[str]]
    context: NotRequired[Input[str]]


async def _settled(value: Any, is_secret: bool = False) -> Any:
    """Replaces Outputs by their values. The engine passes secrets and other resources' outputs that way."""
    if isinstance(value, Output):
        if not await value.is_known():
            raise pulumi.RunError(
                "An Environment's stack must be known at preview. A RayCluster's spec need not."
            )
        return await _settled(await value.future(), is_secret or await value.is_secret())
    if isinstance(value, dict):
        return {key: await _settled(item, is_secret) for key, item in value.items()}
    if isinstance(value, list):
        return [await _settled(item, is_secret) for item in value]
    return SecretStr(str(whole_numbers(value))) if is_secret else value


def _arguments(args: WorkloadArgs, parent: pulumi.Resource) -> dict[str, Any]:
    others = {key: whole_numbers(value) for key, value in args.items() if key not in ("spec", "verify")}
    return others | {"opts": ResourceOptions(parent=parent)}


class _Wrapper(pulumi.ComponentResource):
    def __init__(self, name: str, opts: ResourceOptions | None) -> None:
        super().__init__(f"rayform:index:{type(self).__name__}", name, None, opts)

    def _finish(self, **outputs: Any) -> None:
        for key, value in outputs.items():
            setattr(self, key, Output.from_input(value))
        self.register_outputs({})


class Environment(_Wrapper):
    """A whole stack on any target, verified."""

    clusters: Output[Any]
    services: Output[Any]
    verification: Output[Any]

    def __init__(self, name: str, args: EnvironmentArgs, opts: ResourceOptions | None = None) -> None:
        super().__init__(name, opts)

        async def declare() -> dict[str, Any]:
            made = rayform.Environment(
                name, whole_numbers(await _settled(args.get("stack"))), ResourceOptions(parent=self)
            )
            return {
                "clusters": {key: cluster.outputs() for key, cluster in made.clusters.items()},
                "services": {key: service.outputs() for key, service in made.services.items()},
                "verification": made.verification.report,
            }

        async def output(key: str) -> Any:
            return (await declared)[key]

        declared = asyncio.ensure_future(declare())
        self._finish(**{key: output(key) for key in ("clusters", "services", "verification")})


class KubeRayOperator(_Wrapper):
    """The KubeRay operator with its CRDs."""

    def __init__(self, name: str, args: KubeRayOperatorArgs, opts: ResourceOptions | None = None) -> None:
        super().__init__(name, opts)
        connection = {"kubeconfig": args.get("kubeconfig"), "context": args.get("context")}
        rayform.KubeRayOperator(
            name, whole_numbers(args.get("spec")), ResourceOptions(parent=self), **connection
        )
        self._finish()


class _Verified(_Wrapper):
    address: Output[str]
    dashboard_url: Output[str | None]
    token: Output[str | None]
    verification: Output[Any]

    def _verify(self, name: str, made: "rayform.RayCluster | rayform.RayService", args: WorkloadArgs) -> None:
        gate = rayform.Verification(
            name, {name: made}, whole_numbers(args.get("verify")), ResourceOptions(parent=self)
        )
        self._finish(
            address=made.address, dashboard_url=made.dashboard_url, token=made.token, verification=gate.report
        )


class RayCluster(_Verified):
    """A Ray cluster on Kubernetes, verified."""

    def __init__(self, name: str, args: WorkloadArgs, opts: ResourceOptions | None = None) -> None:
        super().__init__(name, opts)
        self._verify(
            name, rayform.RayCluster(name, whole_numbers(args["spec"]), **_arguments(args, self)), args
        )


class RayService(_Verified):
    """Serve applications on a cluster of their own, verified."""

    url: Output[str | None]

    def __init__(self, name: str, args: WorkloadArgs, opts: ResourceOptions | None = None) -> None:
        super().__init__(name, opts)
        made = rayform.RayService(name, whole_numbers(args["spec"]), **_arguments(args, self))
        self.url = Output.from_input(made.url)
        self._verify(name, made, args)


class RayJob(_Wrapper):
    """A job on a cluster of its own."""

    status: Output[str]

    def __init__(self, name: str, args: WorkloadArgs, opts: ResourceOptions | None = None) -> None:
        super().__init__(name, opts)
        self._finish(
            status=rayform.RayJob(name, whole_numbers(args["spec"]), **_arguments(args, self)).status
        )


def main() -> None:
    classes: list[type[pulumi.ComponentResource]]
    classes = [Environment, KubeRayOperator, RayCluster, RayService, RayJob]
    component_provider_host(classes, "rayform", version=metadata.version("rayform"))
