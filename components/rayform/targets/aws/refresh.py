"""Reads instance types, zones and prices from the AWS APIs."""

import json
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from rayform.catalog.instances import CatalogFile, InstanceType, Prices

_LINUX_ON_DEMAND = {
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}


def _all(client: Any, operation: str, key: str, **arguments: Any) -> Iterator[Any]:
    for page in client.get_paginator(operation).paginate(**arguments):
        yield from page[key]


def gather(clients: Mapping[str, Any], prices: dict[str, Prices], source: str) -> CatalogFile:
    described = (
        item for ec2 in clients.values() for item in _all(ec2, "describe_instance_types", "InstanceTypes")
    )
    types = dict(
        sorted({item["InstanceType"]: facts for item in described if (facts := _facts(item))}.items())
    )
    bits = {name: 1 << index for index, name in enumerate(types)}
    zones = {}
    for region, ec2 in clients.items():
        offered: dict[str, int] = defaultdict(int)
        where = {"LocationType": "availability-zone-id"}
        for item in _all(ec2, "describe_instance_type_offerings", "InstanceTypeOfferings", **where):
            if item["Location"].count("-") == 1:  # Not a Local or Wavelength Zone.
                offered[item["Location"]] |= bits.get(item["InstanceType"], 0)
        zones[region] = {zone: f"{mask:x}" for zone, mask in sorted(offered.items())}
    return CatalogFile(source=source, types=types, zones=zones, prices=prices)


def _facts(item: Mapping[str, Any]) -> InstanceType | None:
    architecture = item["ProcessorInfo"]["SupportedArchitectures"][-1]
    if architecture not in ("x86_64", "arm64"):  # Macs.
        return None
    network, gpus = item["NetworkInfo"], item.get("GpuInfo", {}).get("Gpus", [])
    efas = network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0)
    cards, disks = network["NetworkCards"], item.get("InstanceStorageInfo", {})
    takes_efa = [card["NetworkCardIndex"] for card in cards if "efa" in card.get("InterfaceTypes", ())]
    return InstanceType(
        cpu=item["VCpuInfo"]["DefaultVCpus"],
        memory_mib=item["MemoryInfo"]["SizeInMiB"],
        architecture=architecture,
        # A fraction of a GPU has a count of 0, and shows as one device.
        gpus=sum(max(gpu.get("Count", 0), 1) for gpu in gpus),
        gpu_vendor=gpus[0]["Manufacturer"].lower() if gpus else "",
        network_cards=len(cards),
        efas=efas,
        first_efa_card=min(takes_efa, default=int(1 < efas < len(cards))),
        interfaces=cards[0]["MaximumNetworkInterfaces"],
        addresses=network["Ipv4AddressesPerInterface"],
        nvme_gb=0 if disks.get("NvmeSupport", "unsupported") == "unsupported" else disks["TotalSizeInGB"],
    )


def on_demand_prices(price_list: Any, region: str) -> dict[str, float]:
    terms = {**_LINUX_ON_DEMAND, "regionCode": region}
    filters = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in terms.items()]
    prices = {}
    for text in _all(price_list, "get_products", "PriceList", ServiceCode="AmazonEC2", Filters=filters):
        product = json.loads(text)
        for term in product["terms"].get("OnDemand", {}).values():
            for dimension in term["priceDimensions"].values():
                if price := float(dimension["pricePerUnit"].get("USD", 0)):
                    prices[product["product"]["attributes"]["instanceType"]] = price
    return dict(sorted(prices.items()))


def spot_prices(ec2: Any) -> dict[str, float]:
    """The mean over the region's zones, now."""
    seen: dict[str, list[float]] = defaultdict(list)
    now = {"StartTime": datetime.now(UTC), "ProductDescriptions": ["Linux/UNIX"]}
    for item in _all(ec2, "describe_spot_price_history", "SpotPriceHistory", **now):
        seen[item["InstanceType"]].append(float(item["SpotPrice"]))
    return {name: round(statistics.mean(prices), 6) for name, prices in sorted(seen.items())}


def as_text(file: CatalogFile) -> str:
    """JSON with one type, zone or price a line, so that a refresh gives a diff that can be read."""
    return re.sub(r',(?="[^"]*":)', ",\n", file.model_dump_json()) + "\n"
