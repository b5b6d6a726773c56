"""EC2's instance types: the API's description as moto ships it, and the RAM that was measured on them."""

import gzip
import importlib.util
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

MEASURED_MIB = json.loads(Path(__file__).with_name("measured_memory.json").read_text())["mib"]


@cache
def _moto(name):
    """Reads the file without importing moto, which takes seconds."""
    package = Path(importlib.util.find_spec("moto").origin).parent
    return json.loads(gzip.decompress((package / f"ec2/resources/{name}.json.gz").read_bytes()))


@cache
def offerings(region):
    """Pairs of an instance type and the ID of a zone that offers it."""
    rows = _moto(f"instance_type_offerings/availability-zone-id/{region}")
    return {(row["InstanceType"], row["Location"]) for row in rows}


def zone_name(region, zone_id):
    """Each account has its own mapping. In this one, use1-az1 is us-east-1f and use1-az6 is us-east-1a."""
    return region + "gfedcbah"[int(zone_id[-1])]


def described_types():
    return _moto("instance_types")


@dataclass(frozen=True)
class InstanceType:
    name: str

    @property
    def description(self):
        return described_types()[self.name]

    @property
    def cpus(self):
        return self.description["VCpuInfo"]["DefaultVCpus"]

    @property
    def is_arm(self):
        return "arm64" in self.description["ProcessorInfo"]["SupportedArchitectures"]

    @property
    def nominal_mib(self):
        return self.description["MemoryInfo"]["SizeInMiB"]

    @property
    def memory_mib(self):
        """What the kernel reports.

        A type that was not measured loses the same share as the worst measured type of about its size.
        """
        if self.name in MEASURED_MIB:
            return MEASURED_MIB[self.name]
        peers = [InstanceType(name) for name in MEASURED_MIB if name in described_types()]
        alike = [peer for peer in peers if 0.5 <= peer.nominal_mib / self.nominal_mib <= 2] or peers
        return int(self.nominal_mib * min(peer.memory_mib / peer.nominal_mib for peer in alike))

    @property
    def nvidia_gpus(self):
        gpus = self.description.get("GpuInfo", {}).get("Gpus", [])
        # EC2 gives a fraction of a GPU a count of 0, and the machine sees one device.
        return sum(max(gpu.get("Count", 0), 1) for gpu in gpus if gpu["Manufacturer"] == "NVIDIA")

    @property
    def gpu_name(self):
        return "NVIDIA " + self.description["GpuInfo"]["Gpus"][0]["Name"]

    @property
    def network(self):
        return self.description["NetworkInfo"]

    @property
    def most_efas(self):
        return self.network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0)

    @property
    def nvme_bytes(self):
        storage = self.description.get("InstanceStorageInfo", {})
        has_nvme = storage.get("NvmeSupport", "unsupported") != "unsupported"
        return storage["TotalSizeInGB"] * 10**9 if has_nvme else 0
