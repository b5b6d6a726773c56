"""Declares Karpenter, and the pools that it provisions."""
