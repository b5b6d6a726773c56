"""The plan of the `aws` target. Pure, like the rest of the plan."""
