"""The life of a run: the process that starts its attempts, judges their ends, and keeps its record.

It runs beside the cluster and not in Ray, so that it outlives the head. It needs only Python's own library,
because on Kubernetes and Slurm it runs on the cluster's Python, where rayform is not installed.
"""
