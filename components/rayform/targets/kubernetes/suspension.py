"""Stops a cluster's pods before its machines go. Pending pods would make an autoscaler start new ones."""

import time

from pulumi import Input, ResourceOptions, dynamic

from rayform.steps.provider import Props, Provider

_SECONDS = 180


class SuspensionProvider(Provider):
    def make(self, props: Props) -> Props:
        from rayform.targets.kubernetes.access import KubernetesAccess

        access = KubernetesAccess.model_validate_json(props["access"])
        if access.api.get("rayclusters", access.name):
            access.api.patch("rayclusters", access.name, {"spec": {"suspend": True}})
            access.wait_until_suspended(time.monotonic() + _SECONDS)
        return {}


class Suspension(dynamic.Resource, module="rayform", name="Suspension"):
    def __init__(self, name: str, access: Input[str], opts: ResourceOptions) -> None:
        super().__init__(
            SuspensionProvider(), name, {"access": access}, opts.merge(ResourceOptions(protect=False))
        )
