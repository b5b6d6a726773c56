"""KubeRay on a Kubernetes cluster that exists."""
