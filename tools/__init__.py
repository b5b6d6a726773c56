"""Installs and pins the tools of a checkout. Standard library only: it runs before any environment exists."""
