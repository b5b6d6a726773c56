"""Prints how `rayform submit` has ranked the clusters."""

import sys

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table

from rayform.findings import printable
from rayform.fleet.dispatch import Run
from rayform.fleet.ranking import Rank


def print_ranking(run: Run, err: bool) -> None:
    def cells(rank: Rank) -> list[str]:
        price = "" if rank.hourly is None else f"{rank.hourly:.2f}"
        carbon = "" if rank.carbon is None else f"{rank.carbon:g}"
        data = f"{rank.transfer_gb:g} GB, ${rank.transfer_cost:.2f}" if rank.transfer_gb else ""
        owned = "yes" if rank.owned else "no"
        return [rank.cluster, rank.region or "", owned, price, carbon, data, f"{rank.busy:.0%}", rank.reason]

    titles = (run.name, "region", "owned", "$ an hour", "g/kWh", "to move", "in use", "")
    table = Table(*titles, box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for each in run.ranking:
        table.add_row(*map(printable, cells(each)))
    is_terminal = (sys.stderr if err else sys.stdout).isatty()
    Console(markup=False, highlight=False, stderr=err, width=None if is_terminal else 140).print(table)
