"""``leastwise fit``."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from leastwise.cli import options
from leastwise.cli.console import print_json, progress_bar, running, say_written, warn
from leastwise.cli.options import F

if TYPE_CHECKING:
    from leastwise.groups import GroupModels
    from leastwise.model import Model


def _degrees(_context: Any, _option: Any, texts: tuple[str, ...]) -> dict[str, int]:
    degrees = {}
    for text in texts:
        name, _, degree = text.rpartition("=")
        if not (name and degree.strip().isdecimal()):
            raise click.BadParameter(f"write it as COL=3, not {text!r}.")
        degrees[name] = int(degree)
    return degrees


def _strength(_context: Any, _option: Any, text: str | None) -> float | str | None:
    try:
        return text if text is None or text == "auto" else float(text)
    except ValueError:
        raise click.BadParameter(f"give a number or auto, not {text!r}.") from None


def _columns(*names: str, text: str) -> Callable[[F], F]:
    return click.option(*names, metavar="COL", multiple=True, help=text)


def _choice(name: str, *choices: str, text: str) -> Callable[[F], F]:
    return click.option(name, type=click.Choice(choices), default=choices[0], help=text)


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option("--database", metavar="URI", help="Or read from SQLite, DuckDB or PostgreSQL.")
@click.option("--query", metavar="SQL", help="With --database: the SELECT that gives the rows.")
@click.option("--target", metavar="COL", help="The column to predict, from all that are usable.")
@click.option("--formula", metavar="'Y ~ X + Z'", help="Or exactly these terms, as in R.")
@click.option("--auto", is_flag=True, help="Search for curves, products and a penalty.")
@_columns("--feature", "features", text="Use only the columns named so.")
@_columns("--drop", text="Leave a column out.")
@_columns("--category", "categories", text="Treat numeric codes as categories.")
@click.option("--weight", metavar="COL", help="A column of weights for the rows.")
@click.option("--interact", metavar="A:B", multiple=True, help="Let the effect of A depend on B.")
@click.option("--poly", metavar="COL=N", multiple=True, callback=_degrees, help="Add powers to N.")
@_columns("--log", text="Take the log of a feature or the target.")
@click.option(
    "--missing",
    type=click.Choice(["fill", "drop", "error"]),
    help="For rows with a gap.  [default: fill, or drop with --formula]",
)
@_choice("--loss", "squared", "huber", text="huber limits the pull of far targets.")
@click.option("--quantile", metavar="Q", type=float, help="Leave this share of rows below the fit.")
@_columns("--absorb", text="Take out the effects of a category of very many levels.")
@click.option(
    "--cov", metavar="KIND", help="Errors: HC0 to HC3, cluster:COL[,COL], HAC:LAGS[:COL]."
)
@click.option("--order", metavar="COL", help="The rows' times, for --cov HAC.")
@_choice("--solver", "auto", "exact", "gd", "sgd", text="auto is exact unless terms are too many.")
@click.option("--learning-rate", metavar="RATE", type=float, help="The step size of gd or sgd.")
@click.option("--steps", metavar="N", type=int, help="The most steps of gd, or epochs of sgd.")
@click.option("--ridge", metavar="A|auto", callback=_strength, help="Shrink the coefficients.")
@click.option("--lasso", metavar="A|auto", callback=_strength, help="Shrink some of them to zero.")
@click.option(
    "--test-size",
    metavar="SHARE",
    type=float,
    help="The rows to hold out.  [default: 0.2, or 0 with --formula]",
)
@_choice("--split", "auto", "random", "last", text="auto takes the latest rows, given a date.")
@click.option("--cv", metavar="K", type=int, help="Also cross-validate, with K folds.")
@click.option("--seed", metavar="N", default=42, help="Fixes the random hold-out.")
@click.option("--cluster", metavar="local|ADDRESS", help="Read the files on Dask workers.")
@_columns("--by", text="Fit each group of rows with the same value apart.")
@click.option("--output", "-o", metavar="FILE", type=options.PATH, help="With --by: the table.")
@click.option("--errors", is_flag=True, help="With --by: add errors and p-values to the table.")
@click.option("--save", metavar="MODEL", type=options.PATH, help="Write the model to this file.")
@options.report
@options.as_json
@options.reading
def fit(
    files: tuple[str, ...], database: str | None, query: str | None, save: Path | None,
    report: Path | None, as_json: bool, **choices: Any,
) -> None:  # fmt: skip
    """Fit a linear model to files of any size, or to a query.

    FILE is CSV, Parquet, Excel, JSON, Feather, ARFF, Stata, SPSS or SAS, which may be compressed
    or zipped; a glob; or - for standard input. Options that name a column can be repeated.

    \b
    Examples:
      leastwise fit houses.csv --target price
      leastwise fit houses.csv --target price --auto
      leastwise fit houses.csv --formula 'price ~ area * town + log(age)'
      leastwise fit 'sales-*.parquet' --target units --save model.json
      leastwise fit insurance.csv --target charges --interact bmi:smoker
      leastwise fit wide.xlsx --target yield --ridge auto --report fit.html
      leastwise fit sales.csv --formula 'units ~ price' --by store -o slopes.csv
      leastwise fit --database shop.db --query 'SELECT * FROM t' --target units
    """
    if (database is None) != (query is None) or bool(files) == (database is not None):
        raise click.UsageError("Give either FILE..., or --database URI with --query SQL.")
    if (choices["target"] is None) == (choices["formula"] is None):
        raise click.UsageError("Give either --target COL or --formula 'Y ~ X + Z'.")
    by, output, errors = (choices.pop(name) for name in ("by", "output", "errors"))
    if (output or errors) and not by:
        raise click.UsageError(f"--{'output' if output else 'errors'} needs --by COL.")
    with running(), ExitStack() as cleanup:
        from leastwise.sources.files.paths import expand
        from leastwise.storage.atomic import check_output
        from leastwise.tables import fit as fit_table
        from leastwise.tables import fit_file

        table: Any = files
        if database is None or query is None:
            inputs = expand(files)
        else:
            from leastwise.cli.database import queried
            from leastwise.sources.databases.addresses import parse_address

            address = parse_address(database)
            inputs = [str(address.path)] if address.path else []
            table = cleanup.enter_context(queried(address, query, choices))
        if save:
            from leastwise.storage.model_file import check_model_output

            check_output(save, inputs)
            check_model_output(save)
        if report:
            from leastwise.reporting.shell import check_report

            check_report(report, [*inputs, *(str(path) for path in (save, output) if path)])
        if by:
            from leastwise.cli.groups import fit_by

            fit_by(table, inputs, by, save, output, report, errors, as_json, choices)
            return
        with progress_bar() as progress:
            choices |= {"progress": progress, "for_report": bool(report)}
            model = (fit_file if files else fit_table)(table, **choices)
        # Files first, so that '| head' does not lose them.
        if save:
            model.save(save)
        if report and (data := model.report_data()):
            from leastwise.reporting.page import Report

            Report(data).save(report)
        elif report:
            warn(["There is no report, since the terms are too many for a summary."])
            report = None
        print_model(model, as_json)
        say_written(model=save, report=report)


def print_model(model: "Model | GroupModels", as_json: bool) -> None:
    """The model on standard output, and its warnings on standard error."""
    if as_json:
        print_json(model.to_dict())
    else:
        print(model.to_text(fold=sys.stdout.isatty()))
    warn(model.warnings)
