"""`rayform image`."""

import dataclasses
import json

import click

from rayform import checking, stackfile
from rayform.cli.offline import json_option
from rayform.findings import InvalidStack
from rayform.plan.dockerfile import Recipe


@click.command()
@click.argument("stack")
@json_option
def image(stack: str, as_json: bool) -> None:
    """Print a Dockerfile that adds what a stack's images lack.

    The Dockerfile adds pinned versions of the libraries that EFA and the gate's all-reduce need. It has one
    stage for each image to build, and only a comment if nothing is missing.
    """
    plan, findings = checking.review(stackfile.load(stack), tolerate=["efa-image", "over-budget"])
    if plan is None:
        raise InvalidStack(findings)
    recipe = Recipe.of(plan)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(recipe) | {"dockerfile": recipe.dockerfile}, indent=2))
    else:
        click.echo(recipe.dockerfile, nl=False)
