"""The commands. Each imports what it needs when it runs, so that the others start quickly."""

import click

from leastwise.cli.compare import compare
from leastwise.cli.demo import demo
from leastwise.cli.export import export
from leastwise.cli.fit import fit
from leastwise.cli.predict import predict
from leastwise.cli.roll import roll
from leastwise.cli.score import score
from leastwise.cli.show import show
from leastwise.cli.update import update


@click.group(
    commands=[demo, fit, roll, predict, score, update, show, compare, export],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="leastwise", message="%(prog)s %(version)s")
def app() -> None:
    """Linear regression that is right by default and fast at any size.

    \b
    Examples:
      leastwise demo
      leastwise fit houses.csv --target price --save model.json
      leastwise predict model.json listings.csv --output priced.csv
      leastwise update model.json next-month.csv
    """
