"""Ray processes on this machine."""
