"""`python -m benchmarks [ROW...]`: measures each row beside its baseline, and prints them as Markdown."""

import importlib
import os

import click

ROWS = (
    "check",
    "size",
    "chain",
    "preview",
    "questions",
    "steps",
    "local",
    "deployed",
    "look",
    "status",
    "logs",
    "history",
    "soak",
    "testbed",
    "failure",
    "recovery",
)


@click.command(help=__doc__)
@click.argument("rows", nargs=-1, type=click.Choice(ROWS))
@click.option("--runs", default=5, show_default=True, help="Of each side.")
def main(rows, runs):
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", RAY_USAGE_STATS_ENABLED="0", PULUMI_SKIP_UPDATE_CHECK="true"
    )
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each run would time the compiler.
    for row in rows or ROWS:
        for line in importlib.import_module(f"benchmarks.{row}").measure(runs):
            click.echo(line)


main()
