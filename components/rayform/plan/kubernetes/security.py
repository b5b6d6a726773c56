"""What keeps a cluster's pods to themselves: their privileges, TLS and the NetworkPolicy."""

from collections.abc import Iterable

from rayform import spec
from rayform.catalog.images import version_in_tag
from rayform.plan import ports
from rayform.plan.kubernetes.objects import CLUSTER_LABEL, literal, manifest, sized
from rayform.plan.kubernetes.patches import PodPatch
from rayform.plan.merge import merge
from rayform.plan.model import ClusterPlan, GroupPlan
from rayform.spec.values import MI
from rayform.support.nested import Json, compact, dig
from rayform.support.text import script

OPERATOR_LABELS = {"app.kubernetes.io/component": "kuberay-operator"}
RESTRICTED_POD = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
RESTRICTED_CONTAINER = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
TLS_MOUNT = {"name": "ray-tls", "mountPath": "/rayform/tls"}


def credential_name(cluster: ClusterPlan, what: str) -> str:
    """Names the Secret.

    Each version has its own, so that running pods keep theirs until they are replaced.
    """
    version = cluster.spec.token_version
    return f"{cluster.name}-{what}" + (f".{version}" if version != 1 else "")


def tls_env(folder: str) -> dict[str, str]:
    return {
        "RAY_USE_TLS": "1",
        "RAY_TLS_SERVER_CERT": f"{folder}/tls.crt",
        "RAY_TLS_SERVER_KEY": f"{folder}/tls.key",
        "RAY_TLS_CA_CERT": f"{folder}/ca.crt",
    }


def tls_container(cluster: ClusterPlan) -> Json:
    """Returns the variables and the mount that a container needs in order to talk to Ray over TLS."""
    env = [{"name": name, "value": value} for name, value in tls_env(TLS_MOUNT["mountPath"]).items()]
    return {"env": env, "volumeMounts": [TLS_MOUNT]} if cluster.spec.tls else {}


def tls_pod(cluster: ClusterPlan, group: GroupPlan) -> Json:
    """Adds an init container that issues the pod's certificate.

    Only that container sees the authority's key.
    """
    issuer = {
        "name": "issue-certificate",
        "image": group.image,
        "command": ["bash", "-c", literal(script("issue_certificate.sh"))],
        "env": [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        "resources": sized(min(group.cpu, 0.5), 64 * MI),
        "volumeMounts": [TLS_MOUNT, {"name": "ray-authority", "mountPath": "/rayform/authority"}],
    }
    volumes = [
        {"name": TLS_MOUNT["name"], "emptyDir": {"medium": "Memory"}},
        {"name": "ray-authority", "secret": {"secretName": credential_name(cluster, "tls")}},
    ]
    return {"initContainers": [issuer], "volumes": volumes} if cluster.spec.tls else {}


def escalates(container: Json) -> bool:
    """Whether Kubernetes refuses this container together with `allowPrivilegeEscalation: false`."""
    added = dig(container, "securityContext", "capabilities", "add")
    return dig(container, "securityContext", "privileged") is True or "'CAP_SYS_ADMIN'" in str(added)


def restrict(pod: Json, patch: PodPatch | None = None) -> Json:
    """Returns the pod's spec with the settings of Kubernetes' `restricted` security standard.

    They give way to a `patch` wherever the pod could not start with both.
    """
    patch, own = patch or PodPatch(), pod.get("securityContext", {})
    if (user := dig(patch.pod, "securityContext", "runAsUser")) == 0:
        return pod
    patched = {str(each.get("name")): each for each in patch.containers}
    has_root = any(_may_be_root(each, patch, user or own.get("runAsUser")) for each in patched.values())

    def restricted(container: Json) -> Json:
        given = patched.get(container["name"], {})
        if dig(given, "securityContext", "runAsUser") == 0:
            return container
        context = {} if escalates(given) else RESTRICTED_CONTAINER
        return container | compact(securityContext=context | compact(runAsNonRoot=has_root or None))

    lists = {key: list(map(restricted, pod[key])) for key in ("initContainers", "containers") if key in pod}
    of_pod = merge(RESTRICTED_POD, {"runAsNonRoot": None} if has_root else {})
    return pod | lists | {"securityContext": of_pod | own}


def _may_be_root(container: Json, patch: PodPatch, user_of_pod: object) -> bool:
    """The kubelet starts no image whose user is root, as that of most is, in a pod with `runAsNonRoot`."""
    context = container.get("securityContext")
    if (user := dig(context, "runAsUser")) is not None or user_of_pod is not None:
        return bool(user == 0)
    # Whoever has restricted a container may need the pod's own settings to meet the standard.
    is_settled = dig(context, "allowPrivilegeEscalation") is False or dig(context, "runAsNonRoot") is not None
    is_foreign = container is not patch.ray and not version_in_tag(str(container.get("image")))
    return is_foreign and "image" in container and not is_settled


def peer(namespace: str | None = None, labels: dict[str, str] | None = None) -> Json:
    return compact(
        namespaceSelector=namespace and {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        podSelector=(labels and {"matchLabels": labels}) or None,
    )


def _peers(callers: Iterable[spec.Caller]) -> list[Json]:
    return [{"ipBlock": {"cidr": c.cidr}} if c.cidr else peer(c.namespace, c.labels) for c in callers]


def _tcp(first: int, last: int = 0) -> Json:
    """States the default protocol, or the rules would conflict with those of an interrupted update."""
    return compact(protocol="TCP", port=first, endPort=last if last > first else None)


def admit(peers: list[Json], numbers: Iterable[int] = ()) -> Json:
    """Renders an ingress rule. Without peers it admits anyone, and without ports it opens all of them."""
    return compact(**{"from": peers}, ports=[_tcp(port) for port in sorted(set(numbers))])


def policy(name: str, namespace: str, labels: dict[str, str], rules: list[Json]) -> Json:
    body = {"podSelector": {"matchLabels": labels}, "policyTypes": ["Ingress"], "ingress": rules}
    return manifest("networking.k8s.io/v1", "NetworkPolicy", name, namespace, spec=body)


def _node_ranges(cluster: ClusterPlan) -> list[spec.Caller]:
    """The addresses that the nodes may have: the ranges in `callers`, or else those of the stack's VPC."""
    if stated := [caller for caller in cluster.spec.callers if caller.cidr]:
        return stated
    return [spec.Caller(cidr=cidr) for cidr in cluster.target.node_ranges]


def lacks_node_ranges(cluster: ClusterPlan) -> bool:
    """Whether pods on the host's network call from addresses that the policy cannot name.

    That is an error. If the stack accepts it, the policy admits any address in their place.
    """
    on_host = any(group.patch.host_network for group in cluster.groups)
    return cluster.spec.network_policy and on_host and not _node_ranges(cluster)


def head_on_host(cluster: ClusterPlan) -> list[Json]:
    """Returns the peers by which another pod's policy admits a head on the host's network."""
    anywhere = [spec.Caller(cidr="0.0.0.0/0"), spec.Caller(cidr="::/0")]
    return _peers(_node_ranges(cluster) or anywhere) if cluster.head.patch.host_network else []


def _host_network_rules(cluster: ClusterPlan) -> list[Json]:
    """A pod on the host's network calls from its node's address, which no pod selector matches."""
    is_admitted = any(caller.cidr for caller in cluster.spec.callers)
    if is_admitted or not any(group.patch.host_network for group in cluster.groups):
        return []
    # Ray's workers, and the ports that the kernel picks for raylets, are all at or above the first worker
    # port.
    first = ports.WORKER_RANGE[0]
    spans = {(first, 65535), (cluster.head.ports["gcs"],) * 2}
    for group in cluster.groups:
        spans |= {(port, port) for key, port in group.fixed_ports.items() if key in ports.BETWEEN_NODES}
        if low := group.number(ports.WORKER_OPTIONS[0]):
            spans.add((low, group.number(ports.WORKER_OPTIONS[1]) or ports.WORKER_RANGE[1]))
    needed = sorted(span for span in spans if span[0] < first or span == (first, 65535))
    return [admit(_peers(_node_ranges(cluster))) | {"ports": [_tcp(*span) for span in needed]}]


def cluster_policies(
    cluster: ClusterPlan, namespace: str, operator_namespace: str, more: Iterable[Json] = ()
) -> list[Json]:
    if not cluster.spec.network_policy:
        return []
    own, head = {CLUSTER_LABEL: cluster.name}, cluster.head.ports
    rules = [
        admit([peer(labels=own), *_peers(cluster.spec.callers)]),
        admit([peer(operator_namespace, OPERATOR_LABELS)], (head["dashboard"], head["serve"])),
        *(admit(_peers(exposed.callers), [head[key]]) for key, exposed in cluster.exposed_ports.items()),
        *_host_network_rules(cluster),
        *more,
    ]
    return [policy(cluster.name, namespace, own, rules)]
