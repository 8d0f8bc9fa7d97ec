"""Fit every window of a table."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from leastwise.errors import InputError, quoted
from leastwise.fitting.windows.passes import WindowPasses
from leastwise.fitting.windows.window import Length, Window, requested_window
from leastwise.sources.arrays.inputs import is_instance
from leastwise.sources.files.paths import PathLike
from leastwise.sources.frames.frame_table import with_index_levels
from leastwise.sources.frames.outputs import frame_like
from leastwise.sources.opening import open_tables
from leastwise.sources.roles.choices import Choices
from leastwise.sources.tables.tables import Progress
from leastwise.tables import many
from leastwise.wording import option, spelled

_INDEX = "(index)"


def fit_rolling(
    table: Any,
    formula: str,
    window: Length | None = None,
    *,
    half_life: Length | None = None,
    order: str | None = None,
    by: str | Sequence[str] = (),
    min_rows: int | None = None,
    errors: bool = False,
    weight: str | None = None,
    categories: str | Sequence[str] = (),
    na: str | float | Sequence[str | float] = (),
    report: PathLike | None = None,
    progress: Progress | None = None,
) -> Any:
    """For each row, least squares on the window of rows that ends with it.

    Returns a frame, row for row, with `rows`, `r2`, each term's coefficient, and a `prediction`
    from the last fit before the row's time. It is of the table's kind, with its index, or else is
    a Polars frame. A coefficient that its window does not determine is a gap.

    Parameters
    ----------
    table, formula, weight, categories, na, progress : As for `fit`.
    window : A number of rows; a span of time such as "30d"; or None for all the rows so far.
    half_life : In place of a window, the rows or the time in which a row's weight halves.
    order : The column of dates or numbers to sort by. Without it, rows are taken as they come.
    by : Columns whose groups each have windows of their own.
    min_rows : The fewest rows without a gap that get a fit. By default it is all of a window of
        rows, and else 1.
    errors : Whether to add the standard errors, as `<term>_stderr`, and `residual_sd`.
    report : A file to which to write a page of the coefficients and the errors over time.

    Examples
    --------
    >>> table = {"x": [0, 1, 2, 3], "y": [0, 1, 4, 9]}
    >>> fit_rolling(table, "y ~ x", window=2)["x"].to_list()
    [None, 1.0, 3.0, 5.0]
    """
    asked, keys = requested_window(window, half_life, min_rows), many("by", by)
    if errors not in (False, True):
        raise InputError(f"{option('errors')} takes True or False, not {quoted(errors)}.")
    if not isinstance(order, str | int | tuple | None):
        raise InputError(f"{option('order')} takes one column's name.")
    columns, order = _with_index(table, order, keys, asked)
    choices = Choices(
        formula, categories=many("categories", categories), weight=weight, order=order, by=keys
    )
    if report is not None:
        from leastwise.reporting.shell import check_report

        check_report(Path(report), [])
    with open_tables(columns, [*map(str, many("na", na))], progress) as tables:
        passes = WindowPasses(tables, choices, asked, bool(errors), report is not None)
        titles, results = passes.in_memory()
    if report is not None:
        from leastwise.reporting.windows_page import WindowReport

        WindowReport(passes, formula).save(report)
    for warning in passes.reading.warnings:
        warnings.warn(spelled(warning), stacklevel=2)
    return frame_like(table, dict(zip(titles, results.columns, strict=True)))


def _with_index(table: Any, order: Any, by: list[Any], window: Window) -> tuple[Any, Any]:
    """A level of pandas' index serves as a column, and a span follows an index of times."""
    if not is_instance(table, "pandas", "DataFrame"):
        return table, order
    index, table = table.index, with_index_levels(table, (order, *by))
    is_timed = is_instance(index, "pandas", "DatetimeIndex", "TimedeltaIndex", "PeriodIndex")
    if order is None and window.span and is_timed:
        return table.assign(**{_INDEX: index}), _INDEX
    return table, order
