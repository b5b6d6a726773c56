"""What the components for a cluster, a service and a job have in common."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast

import pulumi
from pulumi import Input, Output, ResourceOptions, dynamic

from rayform import spec
from rayform.credentials import credentials
from rayform.dynamic import Token, encode
from rayform.findings import RayformError
from rayform.inputs import validation
from rayform.inputs.deferred import DeferredPlan
from rayform.nested import Json, compact
from rayform.plan import ClusterPlan, JobPlan, Plan, ServicePlan, resolve
from rayform.plan.capacity import NodeCapacity
from rayform.plan.kubernetes import fault_tolerance, manifests, pods, security
from rayform.plan.kubernetes.footprint import Part, cluster_of, footprint
from rayform.plan.kubernetes.objects import manifest
from rayform.plan.rules import stack as rules
from rayform.spec.parse import parse
from rayform.stackfile.code import with_code
from rayform.stackfile.project import project_root
from rayform.targets.common.guard import Guard
from rayform.targets.common.lasting import record_data
from rayform.targets.kubernetes import objects, target
from rayform.targets.kubernetes.connection import KubeConnection
from rayform.targets.kubernetes.lasting import ClaimProvider
from rayform.targets.kubernetes.observe import Observer, connector
from rayform.targets.kubernetes.teardown import TeardownProvider

TIMEOUT: float = spec.Verify.model_fields["timeout"].default
OPERATOR_NAMESPACE: str = spec.Operator.model_fields["namespace"].default
Pools = Mapping[str, spec.Pool | NodeCapacity | validation.Block]
Needs = Output[list[pulumi.Resource]]

P = TypeVar("P", ClusterPlan, ServicePlan, JobPlan)
RAY_CRDS = ("CustomResourceDefinition", "ray.io")
# These options are for what an ordinary update deletes, such as the code of an earlier version.
UNPROTECTED = ResourceOptions(protect=False)


class _Teardown(dynamic.Resource, module="rayform", name="Teardown"):
    pass


def validated_plan(pools: Pools | None, **parts: Any) -> Plan:
    """Validates and plans the block of a component that is used without an `Environment`."""
    stack, found = parse({"target": {"kind": "kubernetes"}, **parts})
    validation.raise_on_errors(found)
    assert stack is not None
    capacities = {
        name: pool if isinstance(pool, NodeCapacity) else validation.validated(spec.Pool, pool)
        for name, pool in (pools or {}).items()
    }
    plan, found = with_code(resolve(stack, capacities), project_root())
    found += rules.findings(stack, plan, target.unsupported(plan), target.findings(plan))
    found += rules.unknown_accepted(plan, ())
    validation.raise_on_errors(found)
    return plan


def access_to(
    plan: ClusterPlan, namespace: Input[str], connection: KubeConnection, nodes_boot: bool
) -> Output[Json]:
    own = {"kind": "kubernetes", "name": plan.name, "ports": plan.head.ports, "dashboard": plan.dashboard}
    optional = compact(
        **connection,
        nodes_boot=nodes_boot or None,
        late_groups=[
            group.name for group in plan.groups if group.capacity and group.capacity.nodes_come_late
        ],
        is_service=plan.service and True,
        serve_service=plan.service and plan.service.expose.name,
    )
    return Output.from_input({**own, "namespace": namespace, **optional})


class SupportingResources:
    """A cluster's Secrets, claims, Services, policies and Valkey."""

    def __init__(
        self,
        owner: pulumi.Resource,
        name: str,
        deferred: DeferredPlan[P],
        namespace: Input[str],
        operator_namespace: str,
        access: Output[Json],
        after: Needs,
        live_token: Output[str | None] | None = None,
    ) -> None:
        # Manifests only copy the namespace, so an Output can be passed in place of the text.
        where, plan = cast(str, namespace), cluster_of(deferred.draft)
        child = ResourceOptions(parent=owner, depends_on=after)
        self.token, authority = credentials(name, plan, owner, live_token)
        secrets: dict[str, Json] = {
            security.credential_name(plan, "token"): {} if self.token is None else {"auth_token": self.token},
            security.credential_name(plan, "tls"): {"ca.crt": authority.certificate, "ca.key": authority.key}
            if authority
            else {},
            **deferred(lambda planned: _given_secrets(cluster_of(planned))),
        }
        if plan.spec.fault_tolerance and not plan.spec.fault_tolerance.address:
            password = Token(f"{name}.valkey", owner).value
            config = Output.format("requirepass {}\n", password)
            secrets[fault_tolerance.name(plan)] = {"password": password, "valkey.conf": config}
        made = (
            manifest("v1", "Secret", key, where, stringData=Output.secret(data))
            for key, data in secrets.items()
            if data
        )
        self.resources = objects.declare_all(name, made, child.merge(UNPROTECTED))
        for_pods = ResourceOptions(depends_on=list(self.resources))
        new_claims = {mount.claim: mount.create for mount in plan.spec.mounts.values() if mount.create}
        planned = deferred(
            lambda real: manifests.supporting_objects(cluster_of(real), where, operator_namespace)
        )
        for item in planned:
            own = item["metadata"]["name"]
            claim = new_claims.get(own) if item["kind"] == "PersistentVolumeClaim" else None
            opts = child.merge(ResourceOptions(retain_on_delete=(claim and claim.retain) or None))
            opts = opts.merge(for_pods) if "template" in item.get("spec", {}) else opts
            self.resources += objects.declare_all(name, [item], opts)
            if claim:
                record = {"kind": "claim", "name": own, "retain": claim.retain, "where": access.apply(encode)}
                record["described"] = Output.concat("a volume in namespace ", namespace)
                holder = self.resources[-1]
                self.resources.append(record_data(f"{name}.{own}", record, holder, owner, ClaimProvider()))


def once_cleared(
    owner: pulumi.Resource, block: object, deferred: DeferredPlan[P], access: Output[Json]
) -> Needs:
    """Guards a component that is used on its own, as an `Environment` guards its whole stack.

    The result is for `depends_on`, and resolves once the component may be changed.
    """

    if isinstance(block, ClusterPlan | ServicePlan | JobPlan):  # Only an `Environment` passes a plan.
        return Output.from_input([])

    def clear(given: list[Any]) -> list[pulumi.Resource]:
        part: Part = given[0]
        where: Json = given[1]
        connect = connector(where.get("kubeconfig"), where.get("context"))
        on: list[ClusterPlan] = [part.cluster] if isinstance(part, JobPlan) and not part.owns else []
        # A `KubeRayOperator` of the same program may bring the CRDs.
        observer = Observer(connect, where["namespace"], [*on, part], also_made=[RAY_CRDS])
        wanted = replace(footprint([part], where["namespace"]), is_partial=True)
        try:
            Guard(owner, wanted).clear(observer.observe)
        except RayformError as error:
            raise pulumi.RunError(str(error)) from None
        return []

    # The URN is there once the resources that the component depends on have been deployed.
    registered = owner.urn.future()
    return Output.unsecret(Output.all(deferred.whole(lambda real: real), access, registered).apply(clear))


def _given_secrets(plan: ClusterPlan) -> dict[str, Json]:
    env = {
        pods.env_secret_key(group, variable): secret.get_secret_value()
        for group in plan.groups
        for variable, secret in group.secret_env.items()
    }
    password = plan.spec.fault_tolerance and plan.spec.fault_tolerance.password
    store = {"password": password.get_secret_value()} if password else {}
    return {pods.env_secret_name(plan): env, fault_tolerance.name(plan): store}


def ray_object(
    name: str, ray: Json, plan: ClusterPlan, access: Output[Json], opts: ResourceOptions
) -> pulumi.CustomResource:
    """Declares a RayCluster, RayService, RayJob or RayCronJob so that it can be deleted cleanly.

    Its deletion does not hang on a missing operator, and leaves no keys behind in Redis.
    """
    ray = objects.annotated(ray, patchForce="true")
    if plan.spec.fault_tolerance:
        # A foreground deletion would remove the operator's cleanup job as soon as it is made.
        ray = objects.annotated(ray, deletionPropagationPolicy="background")
    made = objects.declare(name, ray, opts)
    if plan.spec.fault_tolerance or ray["kind"] != "RayCluster":
        props = {"access": access.apply(encode), "kind": ray["kind"], "name": ray["metadata"]["name"]}
        _Teardown(TeardownProvider(), name, props, UNPROTECTED.merge(ResourceOptions(opts.parent, [made])))
    return made
