"""Provisions a pool's machines as EKS managed node groups, which Cluster Autoscaler scales."""
