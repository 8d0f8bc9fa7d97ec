"""The commands that use a saved model."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from leastwise.cli import options
from leastwise.cli.console import print_json, progress_bar, running, say, warn
from leastwise.cli.fit import print_model

if TYPE_CHECKING:
    from leastwise.fitting.estimator_line import EstimatorLine
    from leastwise.sources.tables.tables import Tables
    from leastwise.storage.model_file import Saved


@contextmanager
def opened(
    files: tuple[str, ...], reading: dict[str, Any], shown: bool = True
) -> Iterator["Tables"]:
    from leastwise.sources.opening import Files, open_tables
    from leastwise.sources.read_options import ReadOptions

    with (
        progress_bar(shown) as progress,
        open_tables(Files(files, ReadOptions(**reading)), (), progress) as tables,
    ):
        yield tables


def _line_of(body: dict[str, Any]) -> "EstimatorLine":
    from leastwise.cli.estimators import line_of

    return line_of(body)


def checked_output(output: Path | None, inputs: list[str | Path]) -> Path | None:
    """The file to write rows to, or None for standard output."""
    from leastwise.storage.atomic import check_output

    if output := None if output == Path("-") else output:
        check_output(output, inputs)
    elif Path("/dev/stdout").is_file():  # as in '>> input.csv', which would never end
        check_output("/dev/stdout", inputs)
    return output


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
        from leastwise.storage.predictions import write_predictions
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


@click.command()
@options.model
@options.files
@options.unknown
@options.as_json
@options.reading
def score(model: Path, files: tuple[str, ...], unknown: Any, as_json: bool, **reading: Any) -> None:
    """Measure a model's errors on rows whose target is known.

    \b
    Example:
      leastwise score model.json next-month.csv
    """
    with running():
        from leastwise.fitting.tables.predicting.scoring import score_tables
        from leastwise.fitting.tables.table_fit import TableFit
        from leastwise.reporting.model_json import scored_json
        from leastwise.reporting.model_text import interval_lines, note_lines, score_lines
        from leastwise.storage.model_file import load

        loaded = load(model)
        with opened(files, reading) as tables:
            if isinstance(loaded, TableFit):
                scored = score_tables(loaded, tables, unknown, tests_intervals=True)
                describe = partial(scored_json, loaded)
            else:
                from leastwise.fitting.groups.answers import GroupEquations, score_by_group
                from leastwise.reporting.groups import scored_groups_json

                scored = score_by_group(GroupEquations.of_groups(loaded), tables, unknown)
                describe = partial(scored_groups_json, loaded)
        assert scored.scores is not None
        if as_json:
            print_json(describe(scored))
        else:
            lines = score_lines({"These rows": scored.scores})
            lines += interval_lines(scored.intervals, "row")
            print(*lines, *note_lines(scored.notes), sep="\n")
        warn([*scored.warnings, *scored.flattering])


@click.command()
@options.model
@options.files
@click.option("--allow-repeats", is_flag=True, help="Learn rows even if they were learned before.")
@options.as_json
@options.reading
def update(
    model: Path, files: tuple[str, ...], allow_repeats: bool, as_json: bool, **reading: Any
) -> None:
    """Add rows to a model, without the old ones.

    The model is first scored on the new rows, and then becomes what 'fit' would give on all the
    rows. Rows that it has already learned are refused.

    \b
    Example:
      leastwise update model.json next-month.csv
    """
    with running():
        from leastwise.loading import wrapped
        from leastwise.sources.files.paths import expand
        from leastwise.storage.atomic import check_output
        from leastwise.storage.model_file import replace_model

        check_output(model, expand(files))
        with opened(files, reading) as tables:
            result = replace_model(model, partial(_updated, tables, allow_repeats))
        say(f"Updated {model}.")
        print_model(wrapped(result), as_json)


def _updated(tables: "Tables", allow_repeats: bool, old: "Saved") -> "Saved":
    from leastwise.fitting.tables.table_fit import TableFit
    from leastwise.fitting.tables.updating import updated

    if isinstance(old, TableFit):
        return updated(old, tables, allow_repeats)
    from leastwise.fitting.groups.training import updated_groups

    return updated_groups(old, tables, allow_repeats)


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


@click.command()
@click.argument("models", nargs=-1, required=True, type=options.PATH, metavar="MODEL...")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "latex"]),
    default="text",
    help="For a terminal, or to paste.",
)
def compare(models: tuple[Path, ...], form: str) -> None:
    """Print saved models side by side.

    \b
    Example:
      leastwise compare pooled.json within.json --format latex > table.tex
    """
    with running():
        from leastwise import comparing
        from leastwise.errors import InputError
        from leastwise.loading import wrapped
        from leastwise.storage.model_file import load

        stems = [path.stem for path in models]
        names = stems if len(set(stems)) == len(stems) else [*map(str, models)]
        loaded = [wrapped(load(path)) for path in models]
        if grouped := [path for path, m in zip(models, loaded, strict=True) if hasattr(m, "by")]:
            raise InputError(
                f"{grouped[0]} has a model for each group. 'show --output' lists them."
            )
        table = comparing.compare(*loaded, names=names)
        print(
            {"text": table.__repr__, "markdown": table.to_markdown, "latex": table.to_latex}[form]()
        )
