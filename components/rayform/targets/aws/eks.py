"""An EKS cluster with its roles, add-ons and system pool."""

import json
from collections.abc import Mapping, Sequence
from functools import partial

import pulumi
import pulumi_aws as aws
from pulumi import Input, InvokeOutputOptions, Output, ResourceOptions

from rayform import spec
from rayform.catalog import versions
from rayform.inputs import validation
from rayform.inputs.arguments import deferred_arguments
from rayform.inputs.deferred import DeferredPlan
from rayform.nested import Json
from rayform.plan.aws import policies
from rayform.plan.aws.derived_pools import system_pool
from rayform.plan.aws.network import WARM_ADDRESSES, endpoint_ranges
from rayform.plan.aws.node_groups.updates import PoolUpdate
from rayform.plan.aws.pools import PoolPlan, Region
from rayform.plan.kubernetes.scale import SMALL, Scale
from rayform.spec.aws_iam import Iam
from rayform.targets.aws.access_entries import admit, caller
from rayform.targets.aws.iam import Role, new_role
from rayform.targets.aws.network import tcp_rule
from rayform.targets.aws.node_pool import EksHandle, NodePool

# Left alone, the CNI holds a whole interface's addresses spare: 50 on a large node.
_CNI = {
    "enableNetworkPolicy": "true",
    "env": {"MINIMUM_IP_TARGET": str(WARM_ADDRESSES), "WARM_IP_TARGET": "2"},
}


def login_words(region: str, cluster: Input[str], profile: str | None) -> list[Input[str]]:
    words = ["eks", "get-token", "--region", region, "--cluster-name", cluster, "--output", "json"]
    return [*words, *(["--profile", profile] if profile else [])]


def kubeconfig_of(endpoint: Input[str], authority: Input[str | None], words: list[Input[str]]) -> Json:
    login = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "aws", "args": words}
    server = {"server": endpoint, "certificate-authority-data": authority}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "eks",
        "clusters": [{"name": "eks", "cluster": server}],
        "users": [{"name": "eks", "user": {"exec": login}}],
        "contexts": [{"name": "eks", "context": {"cluster": "eks", "user": "eks"}}],
    }


class EksCluster(pulumi.ComponentResource):
    """An EKS cluster with its add-ons and system pool. With `existing`, it creates only a role for nodes.

    `subnets` are the control plane's, by zone ID: at least two, which can never change. Nodes wait
    for `nodes_need`, such as the `Network` with its NAT gateway, but the control plane does not.
    With `defer_system`, the caller adds the system pool and CoreDNS later, through `add_system_pool`, and
    then calls `add_extra_addons`. `iam` and `machines` are the blocks of those names in the `aws` target.
    """

    cluster: EksHandle
    """What a `NodePool` needs in order to join."""
    kubeconfig: Output[str]
    """It holds no credential and does not expire: it has the AWS CLI make a token for each use."""
    kubeconfig_without_profile: Output[str]
    creator: Output[str] | None = None
    """The ARN of whoever created the cluster, if rayform did."""
    api: list[pulumi.Resource]
    """What must exist for the Kubernetes API to answer everyone who is let in."""
    system: list[pulumi.Resource]
    """What must exist for a controller's pod to run and to get its role."""

    def __init__(
        self,
        name: str,
        eks: spec.Eks | validation.Block | None = None,
        *,
        region: str,
        subnets: Mapping[str, Input[str]],
        profile: str | None = None,
        nodes_need: Sequence[pulumi.Resource] = (),
        system: PoolPlan | None = None,
        scale: Scale = SMALL,
        defer_system: bool = False,
        opts: ResourceOptions | None = None,
        iam: Iam | validation.Block | None = None,
        machines: spec.aws.Machines | validation.Block | None = None,
    ) -> None:
        deferred = DeferredPlan(eks, partial(validation.validated, spec.Eks), only=("existing",))
        super().__init__(
            "rayform:index:EksCluster", name, deferred_arguments(deferred, lambda real: real), opts
        )
        eks = self._spec = deferred.draft
        self._name, self._subnets, self._scale = name, subnets, scale
        self._iam = validation.validated(Iam, iam)
        nodes = self._iam.nodes
        attached = (*policies.NODE_POLICIES, *nodes.policies)
        role = (
            Role.existing(nodes.role)
            if nodes.role
            else new_role(f"{name}.node", "ec2", self._iam, self, attached)
        )
        self.api, self.system, needs = [], [], [*role.grants, *nodes_need]
        if eks.existing:
            existing = deferred(lambda real: real.existing)
            found = aws.eks.get_cluster_output(name=existing, opts=InvokeOutputOptions(parent=self))
            endpoint, authority = found.endpoint, found.certificate_authorities[0].data
            network = (found.vpc_config.vpc_id, found.vpc_config.cluster_security_group_id)
            self.cluster = EksHandle(found.name, *network, role.arn, None, needs)
        else:
            system = system or system_pool(Region.shipped(region), sorted(subnets), scale)
            if system is None:
                raise pulumi.RunError(
                    f"EksCluster {name} needs `subnets` by the zone IDs of region {region}."
                )
            made = self._control_plane(name, eks, subnets)
            endpoint, authority = made.endpoint, made.certificate_authority.data
            self.system.append(self.addon(made.name, "eks-pod-identity-agent"))
            # Nodes need these add-ons to become ready. CoreDNS comes later, because it needs nodes.
            needs += [self.addon(made.name, "vpc-cni", _CNI), self.addon(made.name, "kube-proxy")]
            network = (made.vpc_config.vpc_id, made.vpc_config.cluster_security_group_id)
            cidr = made.kubernetes_network_config.apply(lambda config: config and config.service_ipv4_cidr)
            details = {
                "name": made.name,
                "apiServerEndpoint": endpoint,
                "certificateAuthority": authority,
                "cidr": cidr,
            }
            self.cluster = EksHandle(made.name, *network, role.arn, made.version, needs, details)
            if not defer_system:
                self.add_system_pool(system.on_machines(validation.validated(spec.aws.Machines, machines)))
        if not defer_system:
            self.add_extra_addons()

        self.kubeconfig_without_profile, self.kubeconfig = (
            Output.json_dumps(
                kubeconfig_of(endpoint, authority, login_words(region, self.cluster.name, each))
            )
            for each in (None, profile)
        )
        self.register_outputs({"name": self.cluster.name, "kubeconfig": self.kubeconfig})

    def add_system_pool(self, plan: PoolPlan, update: PoolUpdate | None = None) -> None:
        child, scale = ResourceOptions(parent=self), self._scale
        nodes = NodePool(
            f"{self._name}.system",
            plan,
            cluster=self.cluster,
            subnets=self._subnets,
            update=update,
            opts=child,
        )
        values = {"replicaCount": scale.dns_servers} if scale.is_large else None
        self.system.append(self.addon(self.cluster.name, "coredns", values, [nodes]))

    def add_extra_addons(self) -> list[pulumi.Resource]:
        """They come after the system pool, because EKS waits until an add-on's pods run."""
        made: list[pulumi.Resource] = []
        for addon, wanted in self._spec.extra_addons.items():
            own, needs = f"{self._name}.{addon}", [*self.system]
            identities: list[aws.eks.AddonPodIdentityAssociationArgsDict] = []
            if wanted.service_account:
                role = new_role(own, "pods.eks", self._iam, self, wanted.policies)
                identities.append({"role_arn": role.arn, "service_account": wanted.service_account})
                needs += role.grants
            made.append(
                self.addon(self.cluster.name, addon, wanted.values, needs, wanted.version, identities)
            )
        return made

    def _control_plane(self, name: str, eks: spec.Eks, subnets: Mapping[str, Input[str]]) -> aws.eks.Cluster:
        # Whoever deploys later may not be the creator, so a description keeps who that was: the key's, or
        # the role's if the key is not rayform's.
        origin = f"of rayform, in a cluster created by {caller(self)}"
        of_role = f"The control plane {origin}" if eks.secrets_key else None
        role = new_role(
            f"{name}.cluster", "eks", self._iam, self, policies.CLUSTER_POLICIES, description=of_role
        )
        key_arn: Input[str]
        if eks.secrets_key:
            key_arn, description = eks.secrets_key, role.description
        else:
            key = aws.kms.Key(
                name,
                description=f"Kubernetes secrets {origin}",
                enable_key_rotation=True,
                opts=ResourceOptions(parent=self, ignore_changes=["description"]),
            )
            key_arn, description = key.arn, key.description
        public, private = endpoint_ranges(eks)
        subnet_ids = [subnets[zone] for zone in sorted(subnets)]
        groups = [self._endpoint_group(subnet_ids[0], private)] if private or not public else []
        cluster = aws.eks.Cluster(
            name,
            role_arn=role.arn,
            version=eks.version,
            access_config={"authentication_mode": "API", "bootstrap_cluster_creator_admin_permissions": True},
            bootstrap_self_managed_addons=False,
            enabled_cluster_log_types=["api", "audit", "authenticator", "controllerManager", "scheduler"],
            encryption_config={"provider": {"key_arn": key_arn}, "resources": ["secrets"]},
            vpc_config=aws.eks.ClusterVpcConfigArgs(
                subnet_ids=subnet_ids,
                endpoint_private_access=True,
                endpoint_public_access=bool(public),
                public_access_cidrs=public or None,
                security_group_ids=[*groups, *eks.security_groups] or None,
            ),
            opts=ResourceOptions(parent=self, depends_on=role.grants),
        )
        self.creator = Output.from_input(description).apply(lambda text: str(text).rpartition(" ")[2])
        self.api += [cluster, *admit(name, cluster, eks.admins, self.creator, self)]
        return cluster

    def _endpoint_group(self, subnet: Input[str], ranges: list[str]) -> Output[str]:
        """EKS's own security group lets only the nodes reach the private endpoint."""
        opts = InvokeOutputOptions(parent=self)
        vpc_id = aws.ec2.get_subnet_output(id=subnet, opts=opts).vpc_id
        inside = aws.ec2.get_vpc_output(id=vpc_id, opts=opts).cidr_block_associations
        admitted = inside.apply(lambda blocks: sorted({*ranges, *(item.cidr_block for item in blocks or ())}))
        return aws.ec2.SecurityGroup(
            f"{self._name}.api",
            vpc_id=vpc_id,
            description="The private endpoint of the Kubernetes API",
            ingress=[tcp_rule("HTTPS", 443, 443, admitted)],
            opts=ResourceOptions(parent=self),
        ).id

    def addon(
        self,
        cluster_name: Input[str],
        addon: str,
        values: object = None,
        needs: Sequence[pulumi.Resource] = (),
        version: str | None = None,
        identities: Sequence[aws.eks.AddonPodIdentityAssociationArgsDict] = (),
    ) -> pulumi.Resource:
        """An add-on that has no pinned version gets EKS's default for the cluster, once."""
        pinned = versions.EKS_ADDONS | {str(key): given for key, given in self._spec.addons.items()}
        return aws.eks.Addon(
            f"{self._name}.{addon}",
            cluster_name=cluster_name,
            addon_name=addon,
            addon_version=version or pinned.get(addon),
            pod_identity_associations=identities or None,
            configuration_values=json.dumps(values) if values else None,
            resolve_conflicts_on_update="OVERWRITE",
            opts=ResourceOptions(parent=self, depends_on=needs),
        )
