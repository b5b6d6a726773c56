"""Writes to each visible GPU and reads it back, through the vendor's driver alone."""

from __future__ import annotations

import os
from ctypes import byref, c_int, c_size_t

from .gpu_driver import Driver

SIZE = 2**20
PATTERN = 0xA5


def gpu_label(device: int) -> str:
    """Names a device of this process as `nvidia-smi` on its node does."""
    given = (os.environ.get("CUDA_VISIBLE_DEVICES") or os.environ.get("HIP_VISIBLE_DEVICES") or "").split(",")
    return f"GPU {given[device] if given[0] and device < len(given) else device}"


class GpuProbe:
    """An actor that holds the free GPUs of one node."""

    def started(self) -> None:
        pass

    def probe(self, vendor: str, expected: int) -> list[str]:
        """Returns the names of the GPUs that it tried, or raises if one of them does not work."""
        driver, visible = Driver(vendor), c_int()
        driver.call("count", byref(visible))
        names = []
        for device in range(min(expected, visible.value)):
            driver.use(device)
            memory = driver.allocate(SIZE)
            driver.call("fill bytes", memory, PATTERN, c_size_t(SIZE))
            if not driver.holds(memory, bytes([PATTERN]) * SIZE):
                raise RuntimeError(f"{gpu_label(device)} gave back other bytes than it was given")
            names.append(driver.name(device))
        # CUDA may show a process only one of its MIG slices.
        if len(names) < expected and not any(" MIG " in name for name in names):
            raise RuntimeError(f"the driver shows {visible.value} of {expected} GPUs")
        return names
