"""``leastwise show``."""

from pathlib import Path

import click

from leastwise.cli import options
from leastwise.cli.console import print_json, running
from leastwise.cli.fit import print_model


@click.command()
@options.model
@click.option("--output", "-o", type=options.PATH, metavar="FILE", help="Write a --by table.")
@click.option("--errors", is_flag=True, help="Add errors and p-values to that table.")
@options.as_json
def show(model: Path, output: Path | None, errors: bool, as_json: bool) -> None:
    """Print a saved model.

    \b
    Example:
      leastwise show model.json --json
    """
    with running():
        from leastwise.cli.estimators import overview_of
        from leastwise.loading import wrapped
        from leastwise.reporting.estimators import EstimatorOverview
        from leastwise.storage.model_file import load_either

        if output or errors:
            from leastwise.cli.groups import show_table

            show_table(model, output, errors, as_json)
        elif not isinstance(loaded := load_either(model, overview_of), EstimatorOverview):
            print_model(wrapped(loaded), as_json)
        elif as_json:
            print_json(loaded.data)
        else:
            print(loaded.text)
