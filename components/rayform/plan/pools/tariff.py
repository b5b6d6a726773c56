"""Prices the machines that run, from their nodes' labels."""

from collections.abc import Iterable, Mapping

from pydantic import BaseModel

from rayform.plan.pools.capacity import TYPE_LABEL


class PoolTariff(BaseModel, defer_build=True):
    labels: dict[str, list[str]]
    """The values that each label has on the pool's nodes."""
    price: float | None
    """The price of a node, if the stack states one."""
    prepaid: float
    """What the pool costs even without a node."""


class Tariff(BaseModel, defer_build=True):
    """All prices are in dollars an hour."""

    pools: dict[str, PoolTariff]
    on_demand: dict[str, float]
    spot: dict[str, float]
    capacity_labels: list[str]
    """The labels of which one says `spot` on a spot instance."""

    def of_node(self, labels: Mapping[str, str]) -> tuple[str | None, float]:
        """The pool and the price of the node that has these labels."""
        is_spot = any(labels.get(key, "").lower() == "spot" for key in self.capacity_labels)
        for name, pool in self.pools.items():
            if all(labels.get(key) in values for key, values in pool.labels.items()):
                listed = self.spot if is_spot else self.on_demand
                return name, pool.price or listed.get(labels.get(TYPE_LABEL, ""), 0)
        return None, 0

    def hourly(self, nodes: Iterable[Mapping[str, str]]) -> dict[str, float]:
        """What each pool costs with the nodes that have these labels."""
        totals = dict.fromkeys(self.pools, 0.0)
        for name, price in map(self.of_node, nodes):
            if name:
                totals[name] += price
        return {name: max(total, self.pools[name].prepaid) for name, total in totals.items()}
