"""The commands that use a saved model."""

import sys
from pathlib import Path
from typing import Any

import click

from leastwise.cli import options
from leastwise.cli.console import print_json, progress_bar, running, say, warn
from leastwise.cli.fit import print_model


@click.command()
@options.model
@options.files
@click.option("--output", "-o", type=options.PATH, metavar="FILE", help="A .csv or .parquet file.")
@click.option("--interval", type=float, metavar="0.95", help="Add bounds at this level.")
@options.reading
def predict(
    model: Path, files: tuple[str, ...], output: Path | None, interval: float | None, **reading: Any
) -> None:
    """Add a column 'prediction' to the files' rows.

    The rows go to standard output as CSV, unless --output names a file. A row for which the
    model has no rule gets an empty prediction.

    \b
    Examples:
      leastwise predict model.json listings.csv --output priced.csv
      leastwise predict model.json listings.csv --interval 0.95 | head
    """
    with running():
        from leastwise.model import load
        from leastwise.sources.files.paths import expand
        from leastwise.sources.tables.table import ReadOptions
        from leastwise.storage.atomic import check_output
        from leastwise.storage.predictions import predict_files
        from leastwise.wording import counted

        if output := None if output == Path("-") else output:
            check_output(output, [model])
        elif Path("/dev/stdout").is_file():  # as in '>> input.csv', which would never end
            check_output("/dev/stdout", [model, *expand(files)])
        with progress_bar(output is not None or not sys.stdout.isatty()) as progress:
            destination = output or sys.stdout.buffer
            caveats = predict_files(
                load(model), files, destination, ReadOptions(**reading), interval, progress
            )
        warn(caveats.sentences())
        for note in caveats.notes:
            say(note)
        if output or caveats.empty:
            answered = f"{caveats.rows - caveats.empty:,} of " * bool(caveats.empty)
            into = f" into {output}" if output else ""
            say(f"Predicted {answered}{counted(caveats.rows, 'row')}{into}.")


@click.command()
@options.model
@options.files
@options.as_json
@options.reading
def score(model: Path, files: tuple[str, ...], as_json: bool, **reading: Any) -> None:
    """Measure a model's errors on rows whose target is known.

    \b
    Example:
      leastwise score model.json next-month.csv
    """
    with running():
        from leastwise.fitting.tables.scoring import score_tables
        from leastwise.model import load
        from leastwise.reporting.model_json import scored_json
        from leastwise.reporting.model_text import note_lines, score_lines
        from leastwise.sources.files.paths import open_files
        from leastwise.sources.tables.table import ReadOptions
        from leastwise.sources.tables.tables import Tables

        loaded = load(model)
        with progress_bar() as progress, open_files(files) as opened:
            scored = score_tables(loaded, Tables(opened, ReadOptions(**reading), progress))
        assert scored.scores is not None
        if as_json:
            print_json(scored_json(loaded, scored))
        else:
            print(*score_lines({"These rows": scored.scores}), *note_lines(scored.notes), sep="\n")
        warn(scored.warnings)


@click.command()
@options.model
@options.files
@options.as_json
@options.reading
def update(model: Path, files: tuple[str, ...], as_json: bool, **reading: Any) -> None:
    """Add rows to a model, without the old ones.

    The model is first scored on the new rows, and then becomes what 'fit' would give on all the
    rows. A file that it has already learned is refused.

    \b
    Example:
      leastwise update model.json next-month.csv
    """
    with running():
        from leastwise.fitting.tables.updating import updated
        from leastwise.model import Model
        from leastwise.sources.files.paths import open_files
        from leastwise.sources.tables.table import ReadOptions
        from leastwise.sources.tables.tables import Tables
        from leastwise.storage.atomic import check_output
        from leastwise.storage.model_file import replace_model

        with progress_bar() as progress, open_files(files) as opened:
            check_output(model, [file.path for file in opened])
            tables = Tables(opened, ReadOptions(**reading), progress)
            result = replace_model(model, lambda old: updated(old, tables))
        say(f"Updated {model}.")
        print_model(Model.of(result), as_json)


@click.command()
@options.model
@options.as_json
def show(model: Path, as_json: bool) -> None:
    """Print a saved model.

    \b
    Example:
      leastwise show model.json --json
    """
    with running():
        from leastwise.model import load

        print_model(load(model), as_json)
