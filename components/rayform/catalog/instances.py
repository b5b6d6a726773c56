"""EC2 instance types, the zones that offer them, and their prices."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

# EKS's kubelet evicts pods once 90% of a node's disk is full, so Ray must stop before that.
DISK_THRESHOLD = 0.85
# In dollars a GiB and month, by CSI driver: the list price of gp3 in us-east-1.
VOLUME_PRICES = {"ebs.csi.aws.com": 0.08}


class InstanceType(NamedTuple):
    cpu: int
    memory_mib: int
    architecture: Literal["x86_64", "arm64"]
    gpus: int
    gpu_vendor: str
    """Empty without GPUs."""
    network_cards: int
    efas: int
    first_efa_card: int
    interfaces: int
    """How many network interfaces the first card takes."""
    addresses: int
    """IPv4 addresses on each interface."""
    nvme_gb: int


# No budget would ever be passed by a price that is NaN.
_Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Prices(BaseModel):
    source: str
    on_demand: dict[str, _Price]
    """Dollars an hour, for Linux."""
    spot: dict[str, _Price] = {}


class CatalogFile(BaseModel):
    """What `rayform catalog refresh` writes."""

    format: Literal[1] = 1
    source: str
    types: dict[str, InstanceType]
    zones: dict[str, dict[str, str]]
    """By region and zone ID: a hexadecimal number whose bit n says that the zone offers the nth type."""
    prices: dict[str, Prices]

    @functools.cached_property
    def bits(self) -> dict[str, int]:
        return {name: bit for bit, name in enumerate(self.types)}


@dataclass(frozen=True)
class Catalog:
    files: tuple[CatalogFile, ...]
    """A later file overrides the earlier ones."""

    @functools.cached_property
    def types(self) -> Mapping[str, InstanceType]:
        return {name: facts for file in self.files for name, facts in file.types.items()}

    @property
    def regions(self) -> list[str]:
        return sorted({region for file in self.files for region in file.zones})

    def _knowing(self, region: str) -> CatalogFile | None:
        return next((file for file in reversed(self.files) if region in file.zones), None)

    def zones(self, region: str) -> list[str]:
        file = self._knowing(region)
        return sorted(file.zones[region]) if file else []

    def zones_offering(self, name: str, region: str) -> list[str]:
        file = self._knowing(region)
        if not file or name not in file.types:
            return []
        bit = file.bits[name]
        return sorted(zone for zone, offered in file.zones[region].items() if int(offered, 16) >> bit & 1)

    def prices(self, region: str) -> tuple[Prices, bool]:
        """The region's prices, or another's as an estimate, and whether they are its own."""
        known = {name: prices for file in self.files for name, prices in file.prices.items()}
        return known.get(region, known["us-east-1"]), region in known


@functools.cache
def shipped() -> CatalogFile:
    return CatalogFile.model_validate_json(resources.files(__package__).joinpath("aws.json").read_bytes())
