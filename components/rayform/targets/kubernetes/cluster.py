"""A RayCluster with its Secrets, claims and Services."""

import hashlib
from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import pulumi
from pulumi import Input, Output, ResourceOptions, dynamic
from pulumi_kubernetes.apiextensions import CustomResource
from pulumi_kubernetes.core import v1 as core

from rayform import spec
from rayform.dynamic import Token, encode
from rayform.findings import RayformError, errors
from rayform.plan import ClusterPlan, Plan, manifests, pods, resolve_cluster
from rayform.plan.merge import merge
from rayform.plan.pods import Json
from rayform.plan.shape import Shape
from rayform.targets import findings
from rayform.targets.deployed import DeployedCluster
from rayform.targets.kubernetes import expectation
from rayform.targets.kubernetes.door import KubernetesAccess
from rayform.targets.kubernetes.rollout import RolloutProvider


class _Rollout(dynamic.Resource, module="rayform", name="Rollout"):
    pass


def _annotated(manifest: Json, **annotations: str) -> Any:
    added = {f"pulumi.com/{key}": value for key, value in annotations.items()}
    return merge(manifest["metadata"], {"annotations": added})


class RayCluster(DeployedCluster):
    """A Ray cluster in a namespace that a KubeRay operator watches.

    `name` is the RayCluster's name too. Objects are made through the provider in `opts`; `kubeconfig` (a path
    or its content) and `context` must lead to the same Kubernetes, for rollouts and the gate. With
    `nodes_boot`, they allow for nodes that have only just started and do not offer their devices yet.
    """

    def __init__(
        self,
        name: str,
        cluster: spec.Cluster | ClusterPlan,
        *,
        namespace: Input[str],
        pools: Mapping[str, spec.Pool | Shape] | None = None,
        kubeconfig: Input[str] | None = None,
        context: Input[str] | None = None,
        rollout_timeout: float = spec.Verify.model_fields["timeout"].default,
        nodes_boot: bool = False,
        opts: ResourceOptions | None = None,
    ) -> None:
        plan = cluster if isinstance(cluster, ClusterPlan) else _checked(name, cluster, dict(pools or {}))
        super().__init__("rayform:index:RayCluster", name, None, opts)
        # Manifests only place the namespace, so an Output can stand in for the text.
        self._namespace = cast(str, namespace)
        self.token = Token(name, self).value if plan.auth else None
        ports = plan.head.ports
        self.access = Output.from_input(
            {
                "kind": "kubernetes",
                "name": plan.name,
                "namespace": namespace,
                "ports": ports,
                "dashboard": plan.dashboard,
                **pods.compact(kubeconfig=kubeconfig, context=context, nodes_boot=nodes_boot or None),
            }
        )
        manifest = manifests.ray_cluster(plan, self._namespace)
        ray_cluster = self._ray_cluster(
            name, plan, manifest, [*self._secrets(name, plan), *self._claims(name, plan)]
        )
        for service in manifests.services(plan, self._namespace):
            core.Service(
                f"{name}.{service['spec']['ports'][0]['name']}",
                metadata=_annotated(service, skipAwait="true"),
                spec=service["spec"],
                opts=ResourceOptions(parent=self),
            )

        revisions = {
            key: manifests.revision_of(g["template"]) for key, g in manifests.groups_of(manifest).items()
        }
        props = {
            "access": self.access.apply(encode),
            "revisions": revisions,
            "manifest": hashlib.sha256(encode(manifests.cluster_objects(plan, "")).encode()).hexdigest()[:12],
            "timeout": rollout_timeout,
        }
        after = ResourceOptions(parent=self, depends_on=[ray_cluster], protect=False)
        self.revision = _Rollout(RolloutProvider(), name, props, after).id
        head_service = (
            manifest["spec"]["headGroupSpec"].get("headService", {}).get("metadata", {}).get("name")
        )
        host = Output.format("{}.{}.svc", head_service or f"{plan.name}-head-svc", namespace)
        self.address = Output.format("{}:{}", host, ports["gcs"])
        self.dashboard_url = (
            Output.format("http://{}:{}", host, ports["dashboard"]) if plan.dashboard else None
        )
        self.expectation = expectation(plan)
        self.record(plan.name)

    def _secrets(self, name: str, plan: ClusterPlan) -> list[pulumi.Resource]:
        env: dict[str, Input[str]] = {
            pods.env_secret_key(group, variable): secret.get_secret_value()
            for group in plan.groups
            for variable, secret in group.secret_env.items()
        }
        token: dict[str, Input[str]] = {} if self.token is None else {"auth_token": self.token}
        wanted = {
            "token": (manifests.token_secret_name(plan), token),
            "env": (pods.env_secret_name(plan), env),
        }
        return [
            core.Secret(
                f"{name}.{key}",
                metadata=cast(Any, manifests.metadata(secret_name, self._namespace)),
                string_data=Output.secret(data),
                opts=ResourceOptions(parent=self),
            )
            for key, (secret_name, data) in wanted.items()
            if data
        ]

    def _claims(self, name: str, plan: ClusterPlan) -> list[pulumi.Resource]:
        claims: list[pulumi.Resource] = []
        for claim_name, new in manifests.created_claims(plan).items():
            claim = manifests.claim(claim_name, new, self._namespace)
            claims.append(
                core.PersistentVolumeClaim(
                    f"{name}.{claim_name}",
                    # A claim may bind only once a pod uses it.
                    metadata=_annotated(claim, skipAwait="true"),
                    spec=claim["spec"],
                    opts=ResourceOptions(parent=self, retain_on_delete=new.retain),
                )
            )
        return claims

    def _ray_cluster(
        self, name: str, plan: ClusterPlan, manifest: Json, needs: list[pulumi.Resource]
    ) -> pulumi.Resource:
        metadata, body = manifest["metadata"], manifest["spec"]
        if plan.autoscaled:
            # The autoscaler takes over the list of groups by writing to it. Take it back, with its counts.
            live = Output.unsecret(self.access.apply(_live_replicas))
            groups = [
                group | {"replicas": live.apply(partial(_replicas, group))}
                for group in body["workerGroupSpecs"]
            ]
            metadata, body = _annotated(manifest, patchForce="true"), body | {"workerGroupSpecs": groups}
        return CustomResource(
            name,
            api_version=manifest["apiVersion"],
            kind=manifest["kind"],
            metadata=metadata,
            spec=body,
            opts=ResourceOptions(parent=self, depends_on=needs),
        )


def _live_replicas(stored: Json) -> dict[str, int]:
    access = KubernetesAccess.model_validate(stored)
    try:
        running = access.api.get("rayclusters", access.name)
    except RayformError as error:
        if pulumi.runtime.is_dry_run():
            return {}
        raise pulumi.RunError(f"The autoscaler's counts for {access.name} cannot be read. {error}") from None
    groups = manifests.groups_of(running) if running else {}
    return {key: group.get("replicas", 0) for key, group in groups.items()}


def _replicas(group: Json, live: dict[str, int]) -> int:
    at_least: int = max(live.get(group["groupName"], 0), group.get("minReplicas", 0))
    return min(at_least, int(group.get("maxReplicas", at_least)))


def _checked(name: str, cluster: spec.Cluster, pools: dict[str, spec.Pool | Shape]) -> ClusterPlan:
    shapes = {key: Shape.of(pool) for key, pool in pools.items()}
    plan = resolve_cluster(name, cluster, shapes)
    found = findings(Plan(spec.KubernetesTarget(kind="kubernetes"), (plan,), spec.Verify(), shapes))
    if errors(found):
        raise pulumi.RunError("\n\n".join(map(str, found)))
    return plan
