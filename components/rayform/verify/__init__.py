"""The gate: proves that a running cluster is the planned one, and works."""
