"""Writes to each visible GPU and reads it back, through the vendor's driver alone."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any

SIZE = 2**20
PATTERN = 0xA5

_LIBRARIES = {
    "nvidia": ("libcuda.so.1",),
    "amd": ("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "/opt/rocm/lib/libamdhip64.so"),
}
# HIP mirrors CUDA's driver API, so one sequence of calls serves both.
_CALLS = {
    "init": ("cuInit", "hipInit"),
    "count": ("cuDeviceGetCount", "hipGetDeviceCount"),
    "name": ("cuDeviceGetName", "hipDeviceGetName"),
    "open": ("cuDevicePrimaryCtxRetain", "hipDevicePrimaryCtxRetain"),
    "use": ("cuCtxSetCurrent", "hipCtxSetCurrent"),
    "allocate": ("cuMemAlloc_v2", "hipMalloc"),
    "fill": ("cuMemsetD8_v2", "hipMemsetD8"),
    "read": ("cuMemcpyDtoH_v2", "hipMemcpyDtoH"),
}


def _driver(vendor: str) -> ctypes.CDLL:
    for name in _LIBRARIES[vendor]:
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    raise RuntimeError(f"the {vendor} driver library {_LIBRARIES[vendor][0]} is not there")


def probe_gpus(vendor: str, wanted: int) -> list[str]:
    """The names of `wanted` working GPUs. Their memory is freed when the process ends."""
    driver = _driver(vendor)

    def call(step: str, *arguments: Any) -> None:
        name = _CALLS[step][vendor == "amd"]
        status = getattr(driver, name)(*arguments)
        if status:
            raise RuntimeError(f"{name} failed with error {status}")

    visible = c_int()
    call("init", 0)
    call("count", byref(visible))
    if visible.value < wanted:
        raise RuntimeError(f"the driver shows {visible.value} of {wanted} GPUs")
    names = []
    for device in range(wanted):
        context, memory = c_void_p(), c_void_p()
        name, copy = ctypes.create_string_buffer(256), ctypes.create_string_buffer(SIZE)
        call("name", name, len(name), device)
        call("open", byref(context), device)
        call("use", context)
        call("allocate", byref(memory), c_size_t(SIZE))
        call("fill", memory, PATTERN, c_size_t(SIZE))
        call("read", copy, memory, c_size_t(SIZE))
        if copy.raw != bytes([PATTERN]) * SIZE:
            raise RuntimeError(f"GPU {device} gave back other bytes than it was given")
        names.append(name.value.decode())
    return names
