"""Renders a plan as Kubernetes objects, for the `kubernetes` and `aws` targets."""
