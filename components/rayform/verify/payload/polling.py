"""The payload's own form of `rayform.polling`, which it cannot import."""

import time
from typing import Iterator


def poll(interval: float, timeout: float) -> Iterator[float]:
    """Yields the seconds that are left for each attempt, and ends after an attempt that finishes too late."""
    deadline = time.monotonic() + timeout
    yield timeout
    while time.monotonic() <= deadline:
        time.sleep(interval)
        yield deadline - time.monotonic()
