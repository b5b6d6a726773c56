"""Reads the counts of uncorrectable errors that AMD's and Neuron's kernel drivers publish in /sys."""

from __future__ import annotations

import re
from pathlib import Path


def amd_errors(system: str = "/") -> dict[str, int]:
    """The count for each GPU that this process may open. /sys shows all of the host's."""
    found = {}
    for render in sorted(Path(system, "sys/class/drm").glob("renderD*")):
        counters = list(render.glob("device/ras/*_err_count"))
        if counters and is_given(Path(system, "dev/dri", render.name)):
            counts = (re.search(r"^ue: (\d+)", file.read_text(), re.MULTILINE) for file in counters)
            found[f"GPU {(render / 'device').resolve().name}"] = sum(int(ue[1]) for ue in counts if ue)
    return found


def neuron_errors(system: str = "/") -> dict[str, int]:
    found = {}
    for chip in sorted(Path(system, "sys/devices/virtual/neuron_device").glob("neuron*")):
        counters = [chip / f"stats/hardware/{memory}_ecc_uncorrected" for memory in ("mem", "sram")]
        if all(map(Path.exists, counters)) and is_given(Path(system, "dev", chip.name)):
            found[chip.name] = sum(int(file.read_text()) for file in counters)
    return found


def is_given(device: Path) -> bool:
    """A container lacks the files of other devices, and Slurm's cgroup refuses to open them."""
    try:
        device.open("rb", buffering=0).close()
    except OSError:
        return False
    return True
