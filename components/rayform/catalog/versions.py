"""Every version that rayform pins.

A stack that names no image or operator version gets these, so changing one restarts its pods.
"""

from datetime import date

from packaging.version import Version

RAY = "2.61.0"

KUBERAY = "1.7.0"
KUBERAY_CHART = "kuberay-operator"
KUBERAY_CHART_REPOSITORY = "https://ray-project.github.io/kuberay-helm/"

KUEUE = "0.17.8"
KUEUE_CHART = "oci://registry.k8s.io/kueue/charts/kueue"
KUEUE_IMAGE = "registry.k8s.io/kueue/kueue"

VALKEY_IMAGE = "valkey/valkey:9.1.0"
PROMETHEUS_IMAGE = "prom/prometheus:v3.15.0"
GRAFANA_IMAGE = "grafana/grafana:13.2.4"

RAY_WITH_ANY_AGENT_PORT = Version("2.4")
RAY_WITH_DASHBOARD_SOCKETS = Version("2.45")
RAY_WITH_AUTOSCALER_V2 = Version("2.48")
RAY_WITH_TOKEN_AUTH = Version("2.52")
RAY_WITH_HEALTH_ENDPOINT = Version("2.53")
RAY_WITH_DRAIN_ON_SIGTERM = Version("2.61")
# The release on which Serve's proxies are known to inherit the variables of `controller_options`.
RAY_WITH_API_KEY = Version("2.61")
RAY_WITHOUT_MARS = Version("2.4")
RAY_FOR_CURATOR = Version("2.57")
# The first operator that takes the token from a Secret of our naming.
KUBERAY_WITH_TOKEN_SECRET = Version("1.6")
KUBERAY_WITH_SERVICE_SUSPEND = Version("1.7")

EKS = "1.36"
# The day on which EKS starts to bill each version's extended support, which lasts a year.
EKS_EXTENDED_SUPPORT = {
    "1.30": date(2025, 7, 23),
    "1.31": date(2025, 11, 26),
    "1.32": date(2026, 3, 23),
    "1.33": date(2026, 7, 29),
    "1.34": date(2026, 12, 2),
    "1.35": date(2027, 3, 27),
    "1.36": date(2027, 8, 2),
}
KARPENTER = "1.14.1"
LUSTRE = "2.15"
# For that version of EKS only.
EKS_ADDONS = {
    "coredns": "v1.14.3-eksbuild.14",
    "eks-pod-identity-agent": "v1.4.0-eksbuild.3",
    "kube-proxy": "v1.36.0-eksbuild.17",
    "vpc-cni": "v1.23.2-eksbuild.1",
}
# By chart: its repository and version.
CHARTS = {
    "aws-efa-k8s-device-plugin": ("https://aws.github.io/eks-charts", "v0.5.30"),
    "aws-efs-csi-driver": ("https://kubernetes-sigs.github.io/aws-efs-csi-driver", "4.4.1"),
    "aws-fsx-csi-driver": ("https://kubernetes-sigs.github.io/aws-fsx-csi-driver", "1.17.0"),
    "aws-load-balancer-controller": ("https://aws.github.io/eks-charts", "3.5.0"),
    "aws-mountpoint-s3-csi-driver": ("https://awslabs.github.io/mountpoint-s3-csi-driver", "2.7.0"),
    "cluster-autoscaler": ("https://kubernetes.github.io/autoscaler", "9.59.0"),
    "karpenter": ("oci://public.ecr.aws/karpenter", KARPENTER),
    "karpenter-crd": ("oci://public.ecr.aws/karpenter", KARPENTER),
    "neuron-helm-chart": ("oci://public.ecr.aws/neuron", "1.10.0"),
    "nvidia-device-plugin": ("https://nvidia.github.io/k8s-device-plugin", "0.20.0"),
}
RCLONE_IMAGE = "rclone/rclone:1.73.3"
