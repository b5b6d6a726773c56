"""Validates the arguments of components, which may hold Pulumi Outputs."""
