"""Every version that rayform pins.

A stack that names no image or operator version gets these, so changing one restarts its pods.
"""

from packaging.version import Version

RAY = "2.61.0"
RAY_IMAGE_REPOSITORY = "rayproject/ray"

KUBERAY = "1.7.0"
KUBERAY_CHART = "kuberay-operator"
KUBERAY_CHART_REPOSITORY = "https://ray-project.github.io/kuberay-helm/"

RAY_WITH_TOKEN_AUTH = Version("2.52")
RAY_WITH_DRAIN_ON_SIGTERM = Version("2.61")
# The first operator that takes the token from a Secret of our naming.
KUBERAY_WITH_TOKEN_SECRET = Version("1.6")
