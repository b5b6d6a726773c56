"""One rank of an all-reduce. It runs on a worker, in a process of its own."""

from __future__ import annotations

import os
import re
import socket
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

ROUNDS = 5
# Of float32: enough to fill an EFA link, or little enough for a small CPU node.
ELEMENTS = {"nccl": 2**27, "gloo": 2**22}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def nccl_network(log: str) -> str:
    """What NCCL says that it uses between nodes, and for libfabric which provider."""
    networks = re.findall(r"NCCL INFO Using network (.+)", log)
    provider = re.search(r"Selected provider is (\w+)", log, re.IGNORECASE)
    if not networks:
        return "an unknown network"
    return (
        f"libfabric {provider[1]}" if provider and networks[-1].strip() != "Socket" else networks[-1].strip()
    )


def run_rank(rank: int, size: int, host: str, port: int, backend: str, patience: float) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="rayform-nccl-") as folder:
        log = Path(folder, "log")
        os.environ.update(NCCL_DEBUG="INFO", NCCL_DEBUG_SUBSYS="INIT,NET", NCCL_DEBUG_FILE=str(log))
        if host == "127.0.0.1":  # Gloo would otherwise listen on the host's own address.
            os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
        try:
            import torch
            import torch.distributed as dist
        except ImportError:
            return {}

        timeout = timedelta(seconds=patience)
        dist.init_process_group(backend, f"tcp://{host}:{port}", timeout, world_size=size, rank=rank)
        try:
            device = "cuda" if backend == "nccl" else "cpu"
            seconds = []
            for _ in range(ROUNDS):
                values = torch.full((ELEMENTS[backend],), float(rank + 1), device=device)
                dist.all_reduce(values[:1].clone())  # Lines the ranks up.
                values[0].item()
                start = time.perf_counter()
                dist.all_reduce(values)
                values[0].item()
                seconds.append(time.perf_counter() - start)
            if not bool((values == size * (size + 1) // 2).all()):
                raise RuntimeError("the all-reduce gave a wrong sum")
        finally:
            dist.destroy_process_group()
        # Bus bandwidth as nccl-tests defines it, which is comparable between sizes of group.
        bandwidth = 4 * ELEMENTS[backend] / min(seconds) * 2 * (size - 1) / size
        network = nccl_network(log.read_text()) if backend == "nccl" else "Gloo"
        return {"bandwidth": bandwidth, "network": network}
