"""The `RayService` component."""

from typing import Any, cast

from pulumi import Input, Output, ResourceOptions

from rayform import spec
from rayform.dynamic import Step, encode
from rayform.inputs.arguments import deferred_arguments
from rayform.inputs.deferred import DeferredPlan
from rayform.inputs.validation import Block
from rayform.plan import ServicePlan, serve
from rayform.plan.kubernetes import manifests, workloads
from rayform.plan.kubernetes.footprint import release_of
from rayform.targets.common.deployed import DeployedCluster
from rayform.targets.kubernetes import base, objects
from rayform.targets.kubernetes.connection import kube_connection
from rayform.targets.kubernetes.scripts import declare_script
from rayform.targets.kubernetes.target import expectation
from rayform.targets.kubernetes.upgrade import UpgradeProvider
from rayform.text import digest


class _Upgrade(Step, module="rayform", name="Upgrade"):
    pass


class RayService(DeployedCluster):
    """Runs Serve applications at `url`. Each new version gets a new cluster, which takes the traffic once it
    passes its probes.

    It takes the same arguments as `RayCluster`, and `Verification` accepts it in place of one.
    """

    def __init__(
        self,
        name: str,
        service: spec.Service | Block | ServicePlan,
        *,
        namespace: Input[str],
        pools: base.Pools | None = None,
        kubeconfig: Input[str] | None = None,
        context: Input[str] | None = None,
        operator_namespace: str = base.OPERATOR_NAMESPACE,
        rollout_timeout: float = base.TIMEOUT,
        nodes_boot: bool = False,
        opts: ResourceOptions | None = None,
    ) -> None:
        def planned(block: Any) -> ServicePlan:
            if isinstance(block, ServicePlan):
                return block
            return base.validated_plan(pools, services={name: block}).services[0]

        deferred = DeferredPlan(service, planned)
        super().__init__(
            "rayform:index:RayService", name, deferred_arguments(deferred, lambda real: real.spec), opts
        )
        plan, where, child = deferred.draft.cluster, cast(str, namespace), ResourceOptions(parent=self)
        self.access = base.access_to(plan, namespace, kube_connection(self, kubeconfig, context), nodes_boot)
        self.plan = deferred.draft
        manifest = deferred(lambda real: workloads.ray_service(real, where))
        release = deferred.whole(release_of)
        idle = base.once_cleared(self, service, deferred, self.access)
        supporting = base.SupportingResources(
            self, name, deferred, namespace, operator_namespace, self.access, idle
        )
        (script, *code), unprotected = (
            workloads.service_code(deferred.draft, where),
            child.merge(base.UNPROTECTED),
        )
        needs = [
            *supporting.resources,
            declare_script(
                name, script, None if isinstance(service, ServicePlan) else self.access, unprotected
            ),
        ]
        needs += objects.declare_all(
            name, [*code, *workloads.disruption_budgets(deferred.draft, where)], unprotected
        )
        needs += objects.declare_all(name, deferred(lambda real: workloads.ingresses(real, where)), child)
        own = ResourceOptions(parent=self, depends_on=idle.apply(lambda _: needs))
        ray_service = base.ray_object(name, manifest, plan, self.access, own)

        props = {
            "access": self.access.apply(encode),
            "release": release,
            "config": deferred(serve.revision),
            "manifest": deferred(
                lambda real: digest(
                    [workloads.ray_service(real, ""), manifests.supporting_objects(real.cluster, "", "")]
                )
            ),
            "operatorNamespace": operator_namespace if plan.spec.network_policy else None,
            "timeout": rollout_timeout,
        }
        after = ResourceOptions(parent=self, depends_on=[ray_service])
        self.revision = _Upgrade(UpgradeProvider(), name, props, after).run
        head, ports = Output.format("{}-head-svc.{}.svc", plan.name, namespace), plan.head.ports
        self.address = Output.format("{}:{}", head, ports["gcs"])
        self.dashboard_url = Output.format("http://{}:{}", head, ports["dashboard"])
        exposed = deferred.draft.spec.expose
        port = exposed.port or ports["serve"]
        host = workloads.serve_service_name(plan.name, exposed.name)
        self.url = Output.format("http://{}.{}.svc:{}", host, namespace, port)
        self.token, self.expectation = supporting.token, deferred(lambda real: expectation(real.cluster))
        self.record(plan)
