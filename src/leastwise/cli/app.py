"""The commands. Each imports what it needs when it runs, so that the others start quickly."""

from typing import Annotated

import typer

from .demo import demo
from .fit import fit
from .use import predict, score, show, update

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, fit, predict, score, update, show):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"leastwise {version('leastwise')}")
        raise typer.Exit


@app.callback()
def leastwise(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Linear regression that is right by default and fast at any size.

    \b
    Examples:
      leastwise demo
      leastwise fit houses.csv --target price --save model.json
      leastwise predict model.json listings.csv --output priced.csv
      leastwise update model.json next-month.csv
    """
