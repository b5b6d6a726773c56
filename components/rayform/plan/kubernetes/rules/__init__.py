"""The rules for clusters that run in pods."""
