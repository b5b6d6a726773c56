"""Times a matrix product with a known answer, and a copy within memory, on each GPU of one node."""

from __future__ import annotations

import ctypes
import statistics
import struct
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from typing import Any, Callable

from .gpu_driver import Driver, float_word, library_paths, load_first
from .gpu_probe import gpu_label

# Each matrix is SIDE by SIDE float32, in BANDS of equal columns. Its small integers are exact in TF32 too.
SIDE, BANDS = 8192, 8
_BYTES = 4 * SIDE * SIDE
# A GPU needs a moment under load to reach its clocks, or to start throttling.
_SECONDS, _MOST_RUNS = 1.0, 400
# More memory than this in use means that a process outside Ray shares the GPU.
_OWN_MEMORY = 2**31
# CUDA 13's wheels put all libraries into one folder.
_CUBLAS = (("libcublas.so.13", "cu13"), ("libcublas.so.12", "cublas"), ("libcublas.so.11", "cublas"))
# From cublas_api.h.
_NOT_TRANSPOSED, _TF32_TENSOR_OP_MATH = 0, 3


def _steady_seconds(driver: Driver, work: Callable[[], None]) -> float:
    work()  # The first run loads the kernel.
    seconds: list[float] = []
    while sum(seconds) < _SECONDS and len(seconds) < _MOST_RUNS:
        start = driver.event()
        work()
        seconds.append(driver.seconds_between(start, driver.event()))
    return statistics.median(seconds[len(seconds) // 2 :])


def _bands(matrix: c_void_p) -> list[tuple[int, c_void_p]]:
    """The number of each band, from 1, and its address."""
    return [(n + 1, c_void_p((matrix.value or 0) + n * _BYTES // BANDS)) for n in range(BANDS)]


def _holds(driver: Driver, matrix: c_void_p, factor: int) -> bool:
    """Whether every element is `factor` times the number of its band."""
    columns = ((band, struct.pack("f", factor * number) * SIDE * 32) for number, band in _bands(matrix))
    return all(driver.holds(band, content, SIDE // BANDS // 32) for band, content in columns)


def _product(cublas: ctypes.CDLL, driver: Driver, left: c_void_p, right: c_void_p, out: c_void_p) -> float:
    def call(name: str, *arguments: Any) -> None:
        if status := getattr(cublas, name)(*arguments):
            raise RuntimeError(f"{name} failed with status {status}")

    handle, shape = c_void_p(), (_NOT_TRANSPOSED, _NOT_TRANSPOSED, SIDE, SIDE, SIDE)
    call("cublasCreate_v2", byref(handle))
    try:
        call("cublasSetMathMode", handle, _TF32_TENSOR_OP_MATH)
        operands = (byref(c_float(1)), left, SIDE, right, SIDE, byref(c_float(0)), out, SIDE)
        return _steady_seconds(driver, lambda: call("cublasSgemm_v2", handle, *shape, *operands))
    finally:
        cublas.cublasDestroy_v2(handle)


def _measure(driver: Driver, cublas: ctypes.CDLL | None) -> dict[str, Any]:
    free, total = c_size_t(), c_size_t()
    driver.call("memory", byref(free), byref(total))
    if total.value - free.value > _OWN_MEMORY or free.value < 4 * _BYTES:
        return {"untried": "another process holds its memory"}
    left, right, out = (driver.allocate(_BYTES) for _ in range(3))
    try:
        for number, band in _bands(left):
            driver.call("fill words", band, float_word(number), c_size_t(SIDE * SIDE // BANDS))
        seconds = _steady_seconds(driver, lambda: driver.call("copy", right, left, c_size_t(_BYTES)))
        found: dict[str, Any] = {"GB/s": 2 * _BYTES / seconds / 1e9}  # A copy reads and writes each byte.
        if not _holds(driver, right, 1):
            return {**found, "wrong": "changed the data that it copied"}
        if not cublas:
            return {**found, "untried": "the matrix product needs cuBLAS"}
        try:
            found["TFLOP/s"] = 2 * SIDE**3 / _product(cublas, driver, left, right, out) / 1e12
        except RuntimeError as error:
            return {**found, "error": str(error)}
        # Each row of the left matrix holds every band's number SIDE / BANDS times.
        is_right = _holds(driver, out, SIDE // BANDS * sum(range(BANDS + 1)))
        return found if is_right else {**found, "wrong": "computed a wrong matrix product"}
    finally:
        for memory in (left, right, out):
            driver.call("free", memory)


class GpuBenchmark:
    """An actor that holds the free GPUs of one node."""

    def started(self) -> None:
        pass

    def measure(self, vendor: str, labels: list[str] | None = None) -> list[dict[str, Any]]:
        """Measures the GPUs with these labels, or all of them."""
        driver, visible = Driver(vendor), c_int()
        driver.call("count", byref(visible))
        paths = (path for name, wheel in _CUBLAS for path in library_paths(name, wheel))
        cublas = load_first(paths) if vendor == "nvidia" else None
        gpus = []
        for device in range(visible.value):
            if labels is None or gpu_label(device) in labels:
                driver.use(device)
                gpus.append(
                    {"label": gpu_label(device), "name": driver.name(device), **_measure(driver, cublas)}
                )
        return gpus
