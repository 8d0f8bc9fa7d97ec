"""``leastwise predict``."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from leastwise.cli import options
from leastwise.cli.console import running, say, warn
from leastwise.cli.rows import checked_output, opened

if TYPE_CHECKING:
    from leastwise.fitting.estimator_line import EstimatorLine


@click.command()
@options.model
@options.files
@click.option("--output", "-o", type=options.PATH, metavar="FILE", help="A .csv or .parquet file.")
@click.option("--interval", type=float, metavar="0.95", help="Add bounds at this level.")
@click.option(
    "--method",
    type=click.Choice(["classical", "calibrated"]),
    help="Of the bounds. By default the model's own, which 'show' names.",
)
@click.option(
    "--kind",
    type=click.Choice(["observation", "mean"]),
    help="Bound a new observation, as by default, or the mean of all such.",
)
@click.option("--explain", is_flag=True, help="Add the average and each column's contribution.")
@options.unknown
@options.reading
def predict(
    model: Path,
    files: tuple[str, ...],
    output: Path | None,
    interval: float | None,
    method: Any,
    kind: Any,
    explain: bool,
    unknown: Any,
    **reading: Any,
) -> None:
    """Add a column 'prediction' to the files' rows.

    The rows go to standard output as CSV, unless --output names a file. A row for which the
    model has no rule gets an empty prediction, unless --unknown says otherwise.

    \b
    Examples:
      leastwise predict model.json listings.csv --output priced.csv
      leastwise predict model.json listings.csv --interval 0.95 | head
      leastwise predict model.json listings.csv --explain --output why.csv
    """
    if interval is None and (method or kind):
        raise click.UsageError(
            f"--{'method' if method else 'kind'} needs --interval, such as 0.95."
        )
    with running():
        from leastwise.fitting.estimator_line import EstimatorLine, LineAnswerer
        from leastwise.fitting.intervals.choosing import bounds_for
        from leastwise.fitting.tables.predicting.answers import Answerer
        from leastwise.fitting.tables.table_fit import TableFit
        from leastwise.sources.files.paths import expand
        from leastwise.storage.model_file import load_either
        from leastwise.storage.rows.predictions import write_predictions
        from leastwise.wording import counted

        output = checked_output(output, [model, *expand(files)])
        loaded = load_either(model, _line_of)
        with opened(files, reading, output is not None or not sys.stdout.isatty()) as tables:
            answerer: Answerer | LineAnswerer
            if isinstance(loaded, TableFit):
                bounds = None
                if interval is not None:
                    bounds = bounds_for(loaded, interval, kind or "observation", method)
                answerer = Answerer(loaded, tables.options, unknown, bounds, explain)
            elif isinstance(loaded, EstimatorLine):
                from leastwise.cli.estimators import line_answerer

                asked = unknown, interval, method, kind, explain
                answerer = line_answerer(loaded, tables.options, *asked)
            else:
                from leastwise.cli.groups import answerer_for

                answerer = answerer_for(loaded, tables.options, unknown, interval, explain)
            caveats = write_predictions(answerer, tables, output or sys.stdout.buffer)
        warn(caveats.sentences(answerer.can_average))
        for note in caveats.notes:
            say(note)
        if output or caveats.empty:
            answered = f"{caveats.rows - caveats.empty:,} of " * bool(caveats.empty)
            into = f" into {output}" if output else ""
            say(f"Predicted {answered}{counted(caveats.rows, 'row')}{into}.")


def _line_of(body: dict[str, Any]) -> "EstimatorLine":
    from leastwise.cli.estimators import line_of

    return line_of(body)
