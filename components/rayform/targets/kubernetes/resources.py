"""Hands manifests to Pulumi's Kubernetes provider."""

from collections.abc import Iterable
from functools import cache
from importlib import metadata

import pulumi
from pulumi import ResourceOptions

from rayform.plan.merge import merge
from rayform.support.nested import Json

# Pulumi does not wait for these. A claim may bind only once a pod uses it, and the gate explains a Service
# that has no pod or address.
_NOT_AWAITED = ("PersistentVolumeClaim", "Service", "Ingress")
_version_of = cache(metadata.version)


def annotated(manifest: Json, **annotations: str) -> Json:
    added = {f"pulumi.com/{key}": value for key, value in annotations.items()}
    return merge(manifest, {"metadata": {"annotations": added}})


def declare(name: str, manifest: Json, opts: ResourceOptions) -> pulumi.CustomResource:
    """Declares the same resource as the SDK's class for the kind would, without the seconds to import it."""
    kind, version = manifest["kind"], manifest["apiVersion"]
    if kind in _NOT_AWAITED:
        manifest = annotated(manifest, skipAwait="true")
    own = ResourceOptions(
        version=_version_of("pulumi-kubernetes"),
        additional_secret_outputs=["data", "stringData"] if kind == "Secret" else None,
    )
    token = f"kubernetes:{version if '/' in version else f'core/{version}'}:{kind}"
    return pulumi.CustomResource(token, name, manifest, own.merge(opts))


def declare_all(prefix: str, manifests: Iterable[Json], opts: ResourceOptions) -> list[pulumi.Resource]:
    made: list[pulumi.Resource] = []
    for item in manifests:
        if not isinstance(name := item["metadata"]["name"], str):
            raise pulumi.RunError(f"The name of a {item['kind']} that rayform makes cannot be an Output.")
        made.append(declare(f"{prefix}.{name}", item, opts))
    return made
