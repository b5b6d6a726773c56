"""Renders a plan as batch scripts, and holds the rules of the `slurm` target."""
