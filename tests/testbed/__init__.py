"""A one-node Kubernetes with real pods, in namespaces of its own. See docs/testing.md."""
