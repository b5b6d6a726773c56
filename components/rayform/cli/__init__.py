"""The `rayform` command."""

import atexit
import gc
import importlib
from typing import Any

import click

from rayform.findings import RayformError
from rayform.stackfile import NoSuchStack

# A command's module is imported only when it runs, so `check` does not wait for other commands' libraries.
_MODULES = {
    **dict.fromkeys(("check", "cost", "render", "schema"), "offline"),
    **dict.fromkeys(("connect", "shell"), "connecting"),
    **dict.fromkeys(("import", "init", "size"), "start"),
    **dict.fromkeys(("changed", "report"), "ci"),
    **dict.fromkeys(("cancel", "logs", "status"), "observe"),
    "catalog": "catalog",
    "image": "image",
    "submit": "fleet",
    "verify": "online",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"{__name__}.{_MODULES[cmd_name]}")
        return next(c for c in vars(module).values() if isinstance(c, click.Command) and c.name == cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        # Nearly all that a command makes lasts until it ends, so frequent collections would only cost time.
        gc.set_threshold(100_000, 50, 100)
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except NoSuchStack as error:
            raise click.UsageError(str(error)) from None
        except RayformError as error:
            click.echo(str(error), err=True)
            ctx.exit(1)


@click.group(cls=_Commands)
@click.version_option(package_name="rayform")
def main() -> None:
    """Check, price, verify and connect to the Ray clusters of a Pulumi stack. To deploy one, run `pulumi up`.

    STACK is a stack's name or the path of a stack file. A command exits with 0 on success, with 1 if it
    finds an error or a check fails, and with 2 on wrong usage.
    """
