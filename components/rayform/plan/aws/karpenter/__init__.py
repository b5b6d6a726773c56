"""Provisions a pool's machines with Karpenter."""
