"""Asks each image's registry whether it has the image for the architecture of the machines that run it."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from rayform.catalog.images import IN_ECR
from rayform.findings import Finding, KeyPath, RayformError
from rayform.inputs.outputs import is_placeholder
from rayform.plan.aws.resolve import AwsPlan
from rayform.plan.rules.image import image_of, image_path, machine_of
from rayform.targets.aws.aws_cli import Login


class User(NamedTuple):
    path: KeyPath
    group: str
    architecture: str
    has_pull_secret: bool


def users_of(plan: AwsPlan) -> dict[str, list[User]]:
    found = defaultdict(list)
    for cluster in (cluster for cluster in plan.all_clusters if not cluster.spec.suspend):
        for group in (group for group in cluster.members if not is_placeholder(image_of(group))):
            architecture = "arm64" if machine_of(group).arm64 else "amd64"
            has_secret = bool(cluster.spec.pull_secrets or group.patch.pod.get("imagePullSecrets"))
            found[image_of(group)].append(
                User(image_path(cluster, group), group.name, architecture, has_secret)
            )
    return found


def findings(login: Login, image: str, users: list[User], is_final: bool) -> Iterator[Finding]:
    from rayform.targets.aws.preflight.registry import architectures

    credentials = None
    if in_ecr := IN_ECR.match(image):
        (given, *_) = replace(login, region=in_ecr["region"]).call("ecr", "get-authorization-token")[
            "authorizationData"
        ]
        name, _, password = base64.b64decode(given["authorizationToken"]).decode().partition(":")
        credentials = (name, password)
    built = architectures(image, credentials)
    if built is None and in_ecr:
        rules = replace(login, region=in_ecr["region"]).call("ecr", "describe-pull-through-cache-rules")[
            "pullThroughCacheRules"
        ]
        prefixes = tuple(f"{rule['ecrRepositoryPrefix']}/".removeprefix("ROOT/") for rule in rules)
        if in_ecr["name"].startswith(prefixes):
            raise RayformError("It is not in ECR's pull-through cache yet.")
    for user in users:
        # A private registry may deny to a stranger that it has an image.
        if built is None and not user.has_pull_secret:
            message, fix = (
                f"The registry has no image {image}.",
                "Correct the name and the tag, or push the image.",
            )
            yield Finding("missing-image", user.path, message, fix, "error" if is_final else "warning")
        elif built and user.architecture not in built:
            message = (
                f"{image} is for {' and '.join(sorted(built))}, "
                f"and group {user.group} runs on {user.architecture}."
            )
            yield Finding(
                "image-architecture", user.path, message, f"Build it for linux/{user.architecture}."
            )
