"""Calls a GPU vendor's driver through ctypes, so that the image needs no framework."""

from __future__ import annotations

import ctypes
import struct
import sys
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path
from typing import Any, Iterable, Iterator

_LIBRARIES = {
    "nvidia": ("libcuda.so.1",),
    "amd": ("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "/opt/rocm/lib/libamdhip64.so"),
}
# NVIDIA's archive, AWS's sample images and ROCm put libraries here, where the loader may not look.
_FOLDERS = ("/usr/local/cuda/lib64", "/usr/local/cuda/lib", "/opt/nccl/build/lib", "/opt/rocm/lib")
# HIP mirrors CUDA's driver API, so one sequence of calls serves both.
_CALLS = {
    "init": ("cuInit", "hipInit"),
    "count": ("cuDeviceGetCount", "hipGetDeviceCount"),
    "name": ("cuDeviceGetName", "hipDeviceGetName"),
    "open": ("cuDevicePrimaryCtxRetain", "hipDevicePrimaryCtxRetain"),
    "use": ("cuCtxSetCurrent", "hipCtxSetCurrent"),
    "allocate": ("cuMemAlloc_v2", "hipMalloc"),
    "fill bytes": ("cuMemsetD8_v2", "hipMemsetD8"),
    "fill words": ("cuMemsetD32_v2", "hipMemsetD32"),
    "free": ("cuMemFree_v2", "hipFree"),
    "memory": ("cuMemGetInfo_v2", "hipMemGetInfo"),
    "copy": ("cuMemcpyDtoD_v2", "hipMemcpyDtoD"),
    "read": ("cuMemcpyDtoH_v2", "hipMemcpyDtoH"),
    "make event": ("cuEventCreate", "hipEventCreateWithFlags"),
    "record event": ("cuEventRecord", "hipEventRecord"),
    "wait for event": ("cuEventSynchronize", "hipEventSynchronize"),
    "time events": ("cuEventElapsedTime", "hipEventElapsedTime"),
}


def load_first(names: Iterable[str]) -> ctypes.CDLL | None:
    for name in names:
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    return None


def library_paths(name: str, wheel: str) -> Iterator[str]:
    """Paths to try. NVIDIA's wheel comes first, since this Python's frameworks load that copy."""
    yield from (str(Path(folder, "nvidia", wheel, "lib", name)) for folder in sys.path if folder)
    yield name
    yield from (str(Path(folder, name)) for folder in (Path(sys.prefix, "lib"), *_FOLDERS))


def float_word(value: float) -> int:
    """The bits of a float32, for "fill words"."""
    return int(struct.unpack("I", struct.pack("f", value))[0])


class Driver:
    """The CUDA or HIP driver. The memory that it allocates is freed when the process ends."""

    def __init__(self, vendor: str) -> None:
        self._vendor, self._library = vendor, load_first(_LIBRARIES[vendor])
        if not self._library:
            raise RuntimeError(f"the {vendor} driver library {_LIBRARIES[vendor][0]} is not there")
        self.call("init", 0)

    def call(self, step: str, *arguments: Any) -> None:
        name = _CALLS[step][self._vendor == "amd"]
        status = getattr(self._library, name)(*arguments)
        if status:
            raise RuntimeError(f"{name} failed with error {status}")

    def _handle(self, step: str, argument: Any) -> c_void_p:
        handle = c_void_p()
        self.call(step, byref(handle), argument)
        return handle

    def use(self, device: int) -> None:
        """Makes the device's primary context this thread's, which is also how NCCL learns the device."""
        self.call("use", self._handle("open", device))

    def allocate(self, size: int) -> c_void_p:
        return self._handle("allocate", c_size_t(size))

    def name(self, device: int) -> str:
        name = ctypes.create_string_buffer(256)
        self.call("name", name, len(name), device)
        return name.value.decode()

    def event(self) -> c_void_p:
        """Records an event after the work that the default stream has been given so far."""
        event = self._handle("make event", 0)
        self.call("record event", event, None)
        return event

    def seconds_between(self, start: c_void_p, end: c_void_p) -> float:
        milliseconds = ctypes.c_float()
        self.call("wait for event", end)
        self.call("time events", byref(milliseconds), start, end)
        return milliseconds.value / 1000

    def holds(self, memory: c_void_p, content: bytes, times: int = 1) -> bool:
        """Whether the memory is `content`, that many times over."""
        copy = bytearray(len(content))
        target = (ctypes.c_char * len(copy)).from_buffer(copy)
        for index in range(times):
            self.call("read", target, c_void_p((memory.value or 0) + index * len(copy)), c_size_t(len(copy)))
            if copy != content:
                return False
        return True
