"""One rank of an all-reduce. It runs on a worker, in a process of its own."""

from __future__ import annotations

import os
import socket
import tempfile
import time
from datetime import timedelta
from typing import Any

from .nccl import Nccl, nccl_complaints, nccl_network

ROUNDS = 5
# Counts of float32. The first is enough to fill an EFA link, and the second fits a small CPU node.
GPU_ELEMENTS, CPU_ELEMENTS = 2**27, 2**22


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def _pytorch_has(backend: str) -> bool:
    try:
        import torch.distributed as dist
    except (ImportError, OSError):
        return False
    return bool(dist.is_available() and getattr(dist, f"is_{backend}_available")())


class _PyTorch:
    """The same steps as `Nccl`, through the library that a training job would use."""

    def __init__(self, backend: str, host: str, timeout: float) -> None:
        self._backend, self._host, self._timeout = backend, host, timedelta(seconds=timeout)

    def rendezvous(self) -> str:
        return f"tcp://{self._host}:{free_port()}"

    def all_reduce(
        self, rank: int, size: int, rendezvous: Any, elements: int, rounds: int
    ) -> tuple[list[float], bool]:
        import torch
        import torch.distributed as dist

        dist.init_process_group(self._backend, rendezvous, self._timeout, world_size=size, rank=rank)
        try:
            device = "cuda" if self._backend == "nccl" else "cpu"
            seconds = []
            for _ in range(rounds):
                values = torch.full((elements,), float(rank + 1), device=device)
                dist.all_reduce(values[:1].clone())  # Lines the ranks up.
                values[0].item()
                start = time.perf_counter()
                dist.all_reduce(values)
                values[0].item()
                seconds.append(time.perf_counter() - start)
            return seconds, bool((values == size * (size + 1) // 2).all())
        finally:
            dist.destroy_process_group()


class Rank:
    """An actor. All ranks load their library first, so that none waits for a peer that lacks it."""

    def started(self) -> None:
        pass

    def load(self, gpu_vendor: str | None, host: str, timeout: float) -> None:
        """`host` is the address of rank 0."""
        if host == "127.0.0.1":  # The libraries would otherwise listen on the machine's own address.
            for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
                os.environ.setdefault(variable, socket.if_indextoname(1))
        # The file has no name, so it is gone even if this process is killed.
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        log = f"/proc/self/fd/{self._log.fileno()}"
        os.environ.update(NCCL_DEBUG="INFO", NCCL_DEBUG_SUBSYS="INIT,NET", NCCL_DEBUG_FILE=log)
        self._on_gpu = bool(gpu_vendor)
        backend = "nccl" if gpu_vendor else "gloo"
        if _pytorch_has(backend):
            self._library: _PyTorch | Nccl = _PyTorch(backend, host, timeout)
        elif gpu_vendor:
            self._library = Nccl(gpu_vendor)
        else:
            raise RuntimeError("it has no PyTorch, which an all-reduce on CPUs needs")

    def rendezvous(self) -> Any:
        return self._library.rendezvous()

    def all_reduce(self, rank: int, size: int, rendezvous: Any) -> dict[str, Any]:
        elements = GPU_ELEMENTS if self._on_gpu else CPU_ELEMENTS
        seconds, is_right = self._library.all_reduce(rank, size, rendezvous, elements, ROUNDS)
        if not is_right:
            raise RuntimeError("the all-reduce gave a wrong sum")
        log = self._log.read()
        return {
            # Bus bandwidth as nccl-tests defines it, which is comparable between sizes of group.
            "bandwidth": 4 * elements / min(seconds) * 2 * (size - 1) / size if size > 1 else 0,
            "network": nccl_network(log) if self._on_gpu else "Gloo",
            "complaints": nccl_complaints(log),
        }
