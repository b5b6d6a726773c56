"""A platform's teams on Kubernetes: their resources, and what Kueue says of their work."""
