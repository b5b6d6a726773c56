"""Which Kubernetes a component's provider leads to. Rollouts and the gate go there themselves."""

from typing import Any

import pulumi
from pulumi import Input, Output
from pulumi.resource import DependencyProviderResource

KubeConnection = dict[str, Input[str] | None]


def kube_connection(
    owner: pulumi.Resource, kubeconfig: Input[str] | None, context: Input[str] | None
) -> KubeConnection:
    """Unless either is given, both are the provider's. An empty `kubeconfig` stands for the usual file."""
    if kubeconfig is not None or context is not None:
        return {"kubeconfig": kubeconfig or None, "context": context}
    provider = owner.get_provider("kubernetes:core/v1:Pod")
    if provider is None:
        config = pulumi.Config("kubernetes")
        return {"kubeconfig": config.get_secret("kubeconfig"), "context": config.get("context")}
    if isinstance(provider, DependencyProviderResource):
        raise pulumi.RunError(
            "From another language, give the component its provider's `kubeconfig` or `context`."
        )
    return {key: _setting(provider, getattr(provider, key)) for key in ("kubeconfig", "context")}


def _setting(provider: pulumi.ProviderResource, value: Output[Any]) -> Output[Any]:
    """A setting that was left out counts as unknown in every preview, though the provider's id is known."""

    async def read(_: str) -> Any:
        known = await value.future()
        return Output.secret(known) if await value.is_secret() else known

    return provider.id.apply(read)
