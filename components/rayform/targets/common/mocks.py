"""Tells whether a program runs under Pulumi's mocks, where there is nothing to look at."""

from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.settings import get_monitor


def is_mocked() -> bool:
    return isinstance(get_monitor(), MockMonitor)
