"""Ray in allocations of a Slurm site."""
