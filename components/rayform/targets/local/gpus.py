"""Gives each node GPUs of its own.

A node takes its GPUs when it starts and keeps them while it runs, so a change to one group moves no other
group's. Only the environment of its processes records which ones it has.
"""

import contextlib
import fcntl
import os
from collections.abc import Collection, Iterator, Mapping

from rayform.findings import RayformError
from rayform.targets.local import processes
from rayform.verify.payload import nvml

# A node's processes have its GPUs, and the name by which a stack declares the node, in these variables.
HELD, HOLDER = "RAYFORM_GPUS", "RAYFORM_GPU_HOLDER"
_CUDA, _HIP, _ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"


@contextlib.contextmanager
def one_at_a_time(project: str) -> Iterator[None]:
    """A node must `take` its GPUs and start its first process within this block."""
    folder = os.open(project, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def take(wanted: int, vendor: str, env: Mapping[str, str], peers: Collection[str] | None) -> dict[str, str]:
    """Returns the variables that give a node with this environment GPUs that none of its `peers` has.

    With None, every running node is a peer. Any other node is being removed or belongs to another stack, so
    its GPUs are taken last.
    """
    running = {
        found[HOLDER]: found[HELD].split(",")
        for process in processes.running()
        if HOLDER in (found := process.info["environ"] or {}) and HELD in found
    }
    in_use = {gpu for held in running.values() for gpu in held}
    taken = {gpu for name, held in running.items() if peers is None or name in peers for gpu in held}
    source, visible = _visible(vendor, env)
    if visible is None:  # The GPUs may be only logical ones. If they are not, the gate tries them.
        visible = _numbers(len(taken) + wanted)
    free = [gpu for gpu in visible if gpu not in taken]
    if len(free) < wanted:
        raise RayformError(
            f"It needs {wanted} GPU(s), but {source} {len(visible)}, and other nodes have "
            f"{len(visible) - len(free)} of those.\nNodes do not share a GPU, so lower `gpus` or `replicas`."
        )
    chosen = sorted(free, key=lambda gpu: gpu in in_use)[:wanted]
    own = ",".join(gpu for gpu in free if gpu in chosen)
    # HIP reads CUDA's variable too, so the two must agree.
    names = [_HIP, *({_CUDA} & env.keys())] if vendor == "amd" else [_CUDA]
    return dict.fromkeys((*names, HELD), own)


def _visible(vendor: str, env: Mapping[str, str]) -> tuple[str, list[str] | None]:
    """What limits the GPUs that a node may take, and those GPUs if they are known."""
    for name in (_HIP, _CUDA, _ROCR) if vendor == "amd" else (_CUDA,):
        if name in env:
            listed = list(dict.fromkeys(filter(None, map(str.strip, env[name].split(",")))))
            # HIP counts within the GPUs that ROCr leaves.
            return f"{name} lists", _numbers(len(listed)) if name == _ROCR else listed
    present = nvml.count_gpus() if vendor == "nvidia" else 0
    return "this machine has", _numbers(present) or None


def _numbers(count: int) -> list[str]:
    return [str(index) for index in range(count)]
