"""A Helm chart for the operator, made from its Go module's CRDs and roles.

The module holds no chart. This one takes the same `image` and `featureGates` values as the upstream chart.
"""

import json
import shutil

import yaml

from tools import toolchain

NAME = "kuberay-operator"
# The version of the module in tools/go/kuberay-operator, which rayform must ask for by default.
VERSION = "1.7.0"
GATES = "{{ range .Values.featureGates }}{{ .name }}={{ .enabled }},{{ end }}"


def make_chart(folder, crds_of=""):
    """With `crds_of`, the chart has that version's number and CRDs."""
    config = toolchain.kuberay_config()
    (folder / "crds").mkdir(parents=True)
    (folder / "templates").mkdir()
    for crd in toolchain.kuberay_config(crds_of).glob("ray.io_*.yaml"):
        shutil.copy(crd, folder / "crds")
    rules = [
        rule
        for file in ("role.yaml", "leader_election_role.yaml")
        for rule in yaml.safe_load((config / file).read_text())["rules"]
    ]
    rbac = "rbac.authorization.k8s.io"
    metadata = {"name": NAME, "labels": {"app.kubernetes.io/name": NAME}}
    labels = {"app.kubernetes.io/component": NAME}
    container = {
        "name": NAME,
        "image": "{{ .Values.image.repository }}:{{ .Values.image.tag }}",
        "command": ["/manager", "--enable-leader-election=false", "--enable-metrics"],
        "args": [f"--feature-gates={GATES}"],
    }
    metrics = {"selector": labels, "ports": [{"port": 8080}]}
    objects = [
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": metrics},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
        {"apiVersion": f"{rbac}/v1", "kind": "ClusterRole", "metadata": metadata, "rules": rules},
        {
            "apiVersion": f"{rbac}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": "{{ .Release.Namespace }}"}],
        },
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": metadata,
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {
                    "metadata": {"labels": labels},
                    "spec": {"serviceAccountName": NAME, "containers": [container]},
                },
            },
        },
    ]
    (folder / "templates/operator.yaml").write_text("\n---\n".join(json.dumps(item) for item in objects))
    chart = {"apiVersion": "v2", "name": NAME, "version": crds_of or VERSION}
    (folder / "Chart.yaml").write_text(json.dumps(chart))
    return folder
