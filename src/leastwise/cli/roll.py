"""``leastwise roll``."""

import sys
from pathlib import Path
from typing import Any

import click

from leastwise.cli import options
from leastwise.cli.console import running, say, say_written, warn
from leastwise.cli.rows import checked_output, opened


@click.command()
@options.files
@click.option("--formula", metavar="'Y ~ X + Z'", required=True, help="The terms, as in R.")
@click.option("--window", metavar="N|30d|expanding", help="Rows, a span of time, or all so far.")
@click.option("--half-life", metavar="N|30d", help="Or the rows or time in which weights halve.")
@click.option("--order", metavar="COL", help="The dates or numbers to sort by.")
@click.option("--by", metavar="COL", multiple=True, help="Give each group windows of its own.")
@click.option(
    "--min-rows",
    metavar="N",
    type=int,
    help="The fewest rows that get a fit.  [default: all of --window N, or else 1]",
)
@click.option("--errors", is_flag=True, help="Add each coefficient's standard error.")
@click.option("--weight", metavar="COL", help="A column of weights for the rows.")
@click.option(
    "--category", "categories", metavar="COL", multiple=True, help="Treat codes as categories."
)
@click.option("--output", "-o", type=options.PATH, metavar="FILE", help="A .csv or .parquet file.")
@options.report
@options.reading
def roll(
    files: tuple[str, ...], formula: str, window: str | None, half_life: str | None,
    order: str | None, by: tuple[str, ...], min_rows: int | None, errors: bool, weight: str | None,
    categories: tuple[str, ...], output: Path | None, report: Path | None, **reading: Any,
) -> None:  # fmt: skip
    """Fit the window of rows that ends at each row.

    Adds R², each term's coefficient, and a prediction from earlier rows only. The rows go to
    standard output as CSV, unless --output names a file. Rows that are in order stream through.

    \b
    Examples:
      leastwise roll returns.csv --formula 'r ~ market' --window 60 --by ticker
      leastwise roll sales.csv --formula 'units ~ price' --window 30d --order day
      leastwise roll log.parquet --formula 'y ~ x' --half-life 250 -o fits.parquet
    """
    if (window is None) == (half_life is None):
        raise click.UsageError(
            "Give either --window, such as 60, 30d or expanding, or --half-life."
        )
    with running():
        from leastwise.fitting.windows.passes import WindowPasses
        from leastwise.fitting.windows.window import requested_window
        from leastwise.sources.files.paths import expand
        from leastwise.sources.roles.choices import Choices
        from leastwise.storage.rows.windows import write_windows
        from leastwise.wording import counted

        asked = requested_window(window, half_life, min_rows)
        choices = Choices(formula, categories=categories, weight=weight, order=order, by=by)
        output = checked_output(output, expand(files))
        if report:
            from leastwise.reporting.shell import check_report

            check_report(report, [*expand(files), *([str(output)] if output else [])])
        with opened(files, reading, output is not None or not sys.stdout.isatty()) as tables:
            passes = WindowPasses(tables, choices, asked, errors, report is not None)
            write_windows(passes, tables, output or sys.stdout.buffer)
        if report:
            from leastwise.reporting.windows_page import WindowReport

            WindowReport(passes, formula).save(report)
        warn(passes.reading.warnings)
        for note in (*passes.reading.notes, *passes.notes):
            say(note)
        if output:
            say(f"Wrote the windows of {counted(passes.reading.counts.read, 'row')} to {output}.")
        say_written(report=report)
