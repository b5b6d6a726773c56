"""Writes to each visible GPU and reads it back, through the vendor's driver alone."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_int, c_size_t

from .gpu_driver import Driver

SIZE = 2**20
PATTERN = 0xA5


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
            name = ctypes.create_string_buffer(256)
            driver.call("name", name, len(name), device)
            driver.use(device)
            memory = driver.allocate(SIZE)
            driver.call("fill bytes", memory, PATTERN, c_size_t(SIZE))
            if not driver.holds(memory, bytes([PATTERN]) * SIZE):
                raise RuntimeError(f"GPU {device} gave back other bytes than it was given")
            names.append(name.value.decode())
        # CUDA may show a process only one of its MIG slices.
        if len(names) < expected and not any(" MIG " in name for name in names):
            raise RuntimeError(f"the driver shows {visible.value} of {expected} GPUs")
        return names
