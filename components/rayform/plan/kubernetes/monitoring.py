"""How a cluster's metrics reach Prometheus, and when they raise an alert."""

from rayform.plan.kubernetes import security
from rayform.plan.kubernetes.objects import CLUSTER_LABEL, manifest, server_labels
from rayform.plan.merge import merge
from rayform.plan.model import ClusterPlan, JobPlan
from rayform.plan.serve import SENTINEL
from rayform.support.nested import Json, compact

PROMETHEUS, PROMETHEUS_PORT = "rayform-prometheus", 9090
GRAFANA, GRAFANA_PORT = "rayform-grafana", 3000
_NAMESPACE_LABELS = ("namespace", "exported_namespace")
# The pod labels that become labels of each series. Ray's Grafana dashboards filter by the first.
LABELS = {
    "ray_io_cluster": "__meta_kubernetes_pod_label_ray_io_cluster",
    "rayform_cluster": "__meta_kubernetes_pod_label_rayform_io_cluster",
    "ray_io_group": "__meta_kubernetes_pod_label_ray_io_group",
}


def head_ports(cluster: ClusterPlan) -> dict[str, int]:
    """Returns the head's further metrics ports, by name: the dashboard's and the autoscaler's."""
    ports = {"dash-metrics": 44227} if cluster.dashboard else {}
    return ports | ({"as-metrics": 44217} if cluster.autoscaled else {})


def dashboard_env(cluster: ClusterPlan) -> dict[str, str]:
    if not (wanted := cluster.monitoring):
        return {}
    grafana = f"http://{GRAFANA}:{GRAFANA_PORT}" if wanted.grafana else wanted.grafana_url
    prometheus = f"http://{PROMETHEUS}:{PROMETHEUS_PORT}" if wanted.prometheus else wanted.prometheus_url
    return compact(
        RAY_PROMETHEUS_HOST=prometheus,
        RAY_GRAFANA_HOST=grafana,
        RAY_GRAFANA_IFRAME_HOST=grafana and wanted.grafana_browser_url,
    )


def admission(cluster: ClusterPlan) -> list[Json]:
    """The NetworkPolicy's rule for Prometheus."""
    if not (wanted := cluster.monitoring):
        return []
    scraper = security.peer(wanted.namespace, server_labels(PROMETHEUS) if wanted.prometheus else None)
    ports = [*(group.ports["metrics"] for group in cluster.groups), *head_ports(cluster).values()]
    return [security.admit([scraper], ports)]


def _own(cluster: ClusterPlan) -> str:
    return f'rayform_cluster="{cluster.name}"'


def scraped(cluster: ClusterPlan) -> tuple[str, str] | None:
    if not (cluster.monitoring and cluster.monitoring.prometheus):
        return None
    return dashboard_env(cluster)["RAY_PROMETHEUS_HOST"], f'up{{{_own(cluster)},endpoint="metrics"}} == 1'


def alerts(cluster: ClusterPlan, namespace: str) -> Json:
    """A group of Prometheus rules."""
    own = f'namespace="{namespace}",{_own(cluster)}'
    head, by = f'{own},ray_io_group="headgroup"', "sum by (namespace, rayform_cluster, pod)"
    used, free = (f"{by} (ray_object_store_{part}_memory{{{own}}})" for part in ("used", "available"))
    # Nodes are counted by group, or the autoscaler's nodes in one group would hide a loss in another.
    least = {"headgroup": 1} | {group.name: group.replicas.min for group in cluster.workers}
    short = [
        f'(count(up{{{own},endpoint="metrics",ray_io_group="{name}"}} == 1) or vector(0)) < {count}'
        for name, count in least.items()
        if count
    ]
    rules = {
        "RayHeadMemoryHigh": (
            f"{by} (ray_node_mem_used{{{head}}}) / {by} (ray_node_mem_total{{{head}}}) > 0.9",
            "The head uses over 90% of its memory",
        ),
        "RayObjectStoreFull": (f"{used} / ({used} + {free}) > 0.8", "An object store is over 80% full"),
    }
    if cluster.owner != "job" and not cluster.spec.suspend:
        rules["RayNodesLost"] = (" or ".join(short), "Fewer nodes answer than a group needs")
    if cluster.service:
        # Serve reports 1 for an application that failed to deploy, and 2 for one that is unhealthy.
        status = f'ray_serve_application_status{{{own},application!="{SENTINEL}"}}'
        unhealthy = f"max by (application) ({status} == 1 or {status} == 2)"
        rules["RayApplicationUnhealthy"] = (
            unhealthy,
            "The application {{ $labels.application }} is unhealthy",
        )
    if every := cluster.checked_every:
        failed, finished = (
            f"ray_rayform_{name}{{{own}}}" for name in ("check_failed", "checks_finished_seconds")
        )
        rules["RayCheckFailed"] = (f"max by (check) ({failed}) > 0", "The check {{ $labels.check }} fails")
        # A run whose checks all wait for their timeouts takes some minutes.
        late = f"time() - max({finished}) > {2 * every + 600:.0f} or absent({finished})"
        rules["RayChecksStopped"] = (late, "The scheduled checks have stopped")
    return {
        "name": cluster.name,
        "rules": [
            {
                "alert": alert,
                "expr": expression,
                "for": "2m",
                "labels": {"severity": "warning", "namespace": namespace, "rayform_cluster": cluster.name},
                "annotations": {"summary": f"{summary} in Ray cluster {cluster.name}."},
            }
            for alert, (expression, summary) in rules.items()
        ],
    }


def job_alerts(job: JobPlan, namespace: str) -> Json:
    """A group with the rule for a failed job. It reads the operator, which outlives a job's cluster."""

    # The Prometheus Operator gives the label `namespace` to the scraped pod, and renames the operator's own.
    def runs(comparison: str, wrap: str = "{}") -> str:
        pattern = f"{job.name}-[0-9a-f]{{8}}" if job.spec.schedule else job.name
        named = f'name=~"{pattern}",deployment_status{comparison}"Failed"'
        series = (
            f'kuberay_job_deployment_status{{{key}="{namespace}",{named}}}' for key in _NAMESPACE_LABELS
        )
        return f"({' or '.join(map(wrap.format, series))})"

    # A schedule keeps the RayJobs of its last runs, so a failed one counts only for a day.
    recent = f" and on (name) {runs('!=', 'max_over_time({}[1d])')}" if job.spec.schedule else ""
    rule = {
        "alert": "RayJobFailed",
        "expr": f"max by (name) ({runs('=')}{recent})",
        "labels": {"severity": "warning", "namespace": namespace, "rayform_job": job.name},
        "annotations": {"summary": "The run {{ $labels.name }} has failed. `rayform logs` prints its log."},
    }
    return {"name": f"{job.name}.job", "rules": [rule]}


def job_monitors(job: JobPlan, namespace: str) -> list[Json]:
    """Renders the job's rule for a Prometheus Operator that the cluster already has."""
    if not (wanted := job.cluster.monitoring) or wanted.prometheus:
        return []
    body = {"groups": [job_alerts(job, namespace)]}
    rule = manifest("monitoring.coreos.com/v1", "PrometheusRule", f"{job.name}.job", namespace, spec=body)
    return [merge(rule, {"metadata": {"labels": wanted.labels}})]


def monitors(cluster: ClusterPlan, namespace: str) -> list[Json]:
    """Renders the objects for a Prometheus Operator that the cluster already has."""
    if not (wanted := cluster.monitoring) or wanted.prometheus:
        return []
    token = {"credentials": {"name": security.credential_name(cluster, "token"), "key": "auth_token"}}
    # Without the default action, the list would conflict with that of an interrupted update.
    relabelings = [
        {"action": "replace", "sourceLabels": [source], "targetLabel": label}
        for label, source in LABELS.items()
    ]
    endpoints = [
        compact(port=port, authorization=token if cluster.auth else None, relabelings=relabelings)
        for port in ("metrics", *head_ports(cluster))
    ]
    bodies = {
        "PodMonitor": {
            "selector": {"matchLabels": {CLUSTER_LABEL: cluster.name}},
            "podMetricsEndpoints": endpoints,
        },
        "PrometheusRule": {"groups": [alerts(cluster, namespace)]},
    }
    return [
        merge(
            manifest("monitoring.coreos.com/v1", kind, cluster.name, namespace, spec=body),
            {"metadata": {"labels": wanted.labels}},
        )
        for kind, body in bodies.items()
    ]
