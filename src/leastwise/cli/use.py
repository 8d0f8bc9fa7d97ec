"""The commands that use a saved model."""

import sys
from pathlib import Path
from typing import Annotated

from . import options as shared
from .console import print_json, progress_bar, running, say, warn
from .fit import print_model
from .options import option


def predict(
    model: shared.ModelFile,
    files: shared.Files,
    output: Annotated[
        Path | None, option("A .csv or .parquet file to write.", "FILE", "--output", "-o")
    ] = None,
    interval: Annotated[float | None, option("Add bounds at this level.", "0.95")] = None,
    na: shared.Na = None,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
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
        from ..tables.atomic import check_output
        from ..tables.errors import counted
        from ..tables.table import ReadOptions
        from ..workflow.model_file import load
        from ..workflow.predicting import predict_files

        options = ReadOptions(**shared.reading(na, sheet, encoding, separator, decimal, dates))
        if output := None if output == Path("-") else output:
            check_output(output, [model])
        with progress_bar(output is not None or not sys.stdout.isatty()) as progress:
            destination = output or sys.stdout.buffer
            caveats = predict_files(load(model), files, destination, options, interval, progress)
        warn(caveats.sentences())
        for note in caveats.notes:
            say(note)
        if output or caveats.empty:
            answered = f"{caveats.rows - caveats.empty:,} of " * bool(caveats.empty)
            into = f" into {output}" if output else ""
            say(f"Predicted {answered}{counted(caveats.rows, 'row')}{into}.")


def score(
    model: shared.ModelFile,
    files: shared.Files,
    as_json: shared.Json = False,
    na: shared.Na = None,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
) -> None:
    """Measure a model's errors on rows whose target is known.

    \b
    Example:
      leastwise score model.json next-month.csv
    """
    with running():
        from ..tables.table import ReadOptions
        from ..workflow.layout import note_lines, score_lines
        from ..workflow.model_file import load
        from ..workflow.scoring import score_files

        options = ReadOptions(**shared.reading(na, sheet, encoding, separator, decimal, dates))
        loaded = load(model)
        with progress_bar() as progress:
            scored = score_files(loaded, files, options, progress)
        if as_json:
            print_json(scored.to_dict(loaded))
        else:
            print(*score_lines({"These rows": scored.scores}), *note_lines(scored.notes), sep="\n")
        warn(scored.warnings)


def update(
    model: shared.ModelFile,
    files: shared.Files,
    as_json: shared.Json = False,
    na: shared.Na = None,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
) -> None:
    """Add rows to a model, without the old ones.

    The model is first scored on the new rows, and then becomes what 'fit' would give on all the
    rows. A file that it has already learned is refused.

    \b
    Example:
      leastwise update model.json next-month.csv
    """
    with running():
        from ..tables.table import ReadOptions
        from ..workflow.updating import update_file

        options = ReadOptions(**shared.reading(na, sheet, encoding, separator, decimal, dates))
        with progress_bar() as progress:
            updated = update_file(model, files, options, progress)
        say(f"Updated {model}.")
        print_model(updated, as_json)


def show(model: shared.ModelFile, as_json: shared.Json = False) -> None:
    """Print a saved model.

    \b
    Example:
      leastwise show model.json --json
    """
    with running():
        from ..workflow.model_file import load

        print_model(load(model), as_json)
