"""`rayform catalog refresh`."""

from datetime import UTC, datetime
from pathlib import Path

import click

from rayform.catalog.instances import Prices
from rayform.findings import RayformError
from rayform.targets.aws.refresh import as_text, gather, on_demand_prices, spot_prices


@click.group()
def catalog() -> None:
    """Manage the catalog of AWS instance types and prices."""


@catalog.command()
@click.option(
    "--region", "regions", multiple=True, required=True, help="An AWS region. Repeat it for several."
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="catalog.json",
    show_default=True,
    help="The file to write.",
)
def refresh(regions: tuple[str, ...], output: Path) -> None:
    """Write AWS's current instance types and prices to a file.

    Name that file in the target's `catalog` key. This command needs AWS credentials.
    """
    try:
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise RayformError("This needs the AWS SDK. Install rayform[aws].") from None
    today = datetime.now(UTC).date()
    try:
        clients = {region: boto3.client("ec2", region_name=region) for region in regions}
        price_list = boto3.client("pricing", region_name="us-east-1")
        prices = {
            region: Prices(
                source=f"the AWS Price List on {today}",
                on_demand=on_demand_prices(price_list, region),
                spot=spot_prices(ec2),
            )
            for region, ec2 in clients.items()
        }
        output.write_text(as_text(gather(clients, prices, f"the EC2 API on {today}")))
    except (BotoCoreError, ClientError, OSError) as error:
        raise RayformError(f"The catalog was not refreshed: {error}") from None
    click.echo(f"Wrote {output}. Name it in the stack file: rayform:target.catalog.")
