"""Fit a table with one call."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, TypeVar

from leastwise.design.schema import Missing, SearchStart, Unreadable
from leastwise.errors import InputError, quoted
from leastwise.fitting.tables.checking.rereading import before_closing
from leastwise.fitting.tables.options import (
    Strength,
    may_absorb,
    requested_holdout,
    requested_method,
    with_cov,
    with_loss,
)
from leastwise.fitting.tables.training import train
from leastwise.inference.covariance.choice import Cov
from leastwise.model import Model
from leastwise.sources.files.paths import Paths
from leastwise.sources.opening import Files, are_paths, open_tables
from leastwise.sources.read_options import DateOrder, Decimal, ReadOptions
from leastwise.sources.roles.assigning import assign_roles
from leastwise.sources.roles.choices import Choices
from leastwise.sources.tables.tables import Progress
from leastwise.wording import option

T = TypeVar("T")


def fit(
    table: Any,
    formula: str | None = None,
    *,
    target: str | None = None,
    auto: bool = False,
    features: str | Sequence[str] | None = None,
    drop: str | Sequence[str] = (),
    categories: str | Sequence[str] = (),
    weight: str | None = None,
    log: str | Sequence[str] = (),
    poly: Mapping[str, int] | None = None,
    interact: str | Sequence[str | Sequence[str]] = (),
    missing: Missing | None = None,
    na: str | float | Sequence[str | float] = (),
    absorb: str | Sequence[str] = (),
    cov: str | None = None,
    order: str | None = None,
    loss: Literal["squared", "huber"] = "squared",
    quantile: float | None = None,
    solver: Literal["auto", "exact", "gd", "sgd"] = "auto",
    ridge: Strength | None = None,
    lasso: Strength | None = None,
    learning_rate: float | None = None,
    steps: int | None = None,
    test_size: float | None = None,
    split: Literal["auto", "random", "last"] = "auto",
    cv: int | None = None,
    seed: int = 42,
    for_report: bool = False,
    progress: Progress | None = None,
) -> Model:
    """Fit a linear model to a table with numbers, text, dates and gaps. The table is not changed.

    Parameters
    ----------
    table : A pandas, Polars or Dask frame, a lazy frame, an Arrow table or stream, a dict of
        columns, a DuckDB relation, an ADBC cursor, or paths of files.
    formula : Such as "price ~ area * town + log(age)". It means what it does in R: exactly these
        terms, rows with a gap dropped, the first level as the base, and nothing held out.
    target : In place of a formula, the column to predict. Then every usable column is a feature,
        gaps are filled, the commonest level is the base, and a fifth of the rows test the model.
    auto : With `target`, also search for curves, products, categories and a penalty.
    features, log, poly, interact : With `target`: the only columns to use; those to take the
        logarithm of; {column: degree}; and products such as "area:town".
    drop, categories, weight : Columns to leave out; numeric codes to take as levels; row weights.
    missing, na : "fill", "drop" or "error" for a gap; and codes such as -200 that stand for one.
    absorb : Categories of very many levels, whose effects are taken out, as after | in a formula.
    cov, order : Errors other than the classical: "HC0" to "HC3", "cluster:firm,year", or
        Newey–West's "HAC:4" or "HAC:4:firm", with the column of the rows' times.
    loss, quantile : "huber" limits the pull of far targets. Or the share of the rows, such as 0.9,
        to leave below the line.
    ridge, lasso : A penalty on the standardised terms, or "auto" to choose it by cross-validation.
    solver, learning_rate, steps : "auto" is exact unless the terms are too many.
    test_size, split, cv, seed : The share of rows to hold out; "random" ones or the "last"; and a
        number of folds to score as well. The coefficients always come from all the rows.
    for_report : Find the largest misses of a long table now, by one more pass. Otherwise `report`
        makes that pass, which it cannot for a stream, or for a frame that is gone by then.
    progress : Called with what is being done, the rows read, and the share of the work.

    Bad input raises a ``ValueError`` that names the cause and the remedy.

    Examples
    --------
    >>> table = {"town": ["Bay", "Bay", "Hill", "Hill"], "price": [10, 12, 15, 17]}
    >>> fit(table, "price ~ town").coefficients
    {'town=Hill': 5.0}
    """
    method = requested_method(solver, ridge, lasso, learning_rate, steps, seed)
    errors = Cov.parse(cov)
    if cov is not None and errors.is_classical and (loss == "huber" or quantile is not None):
        raise InputError(
            f"Classical errors hold only for least squares. Leave out {option('cov')}."
        )
    if order is not None and errors.kind != "HAC":
        raise InputError(f"{option('order')} is only for Newey–West's {option('cov', 'HAC:4')}.")
    method = with_cov(with_loss(method, loss, quantile, auto), errors, auto)
    holdout = requested_holdout(test_size, split, cv, method.seed, formula is not None)
    choices = Choices(
        formula, target, many("features", features), many("drop", drop),
        many("categories", categories), weight, many("log", log), poly or {},
        many("interact", interact), missing, holdout.may_go_by_date(method.tuned), auto,
        many("absorb", absorb), errors.keys, order,
        may_absorb=may_absorb(method) and not auto,
    )  # fmt: skip
    with open_tables(table, [*map(str, many("na", na))], progress) as opened:
        tables = replace(opened, is_read_later=for_report)
        roles = assign_roles(tables, choices)
        if auto:
            from leastwise.fitting.search.training import search_and_train

            tunes_ridge = lasso is None and ridge in (None, "auto")
            start = SearchStart(roles.schema, roles.named, tunes_ridge)
            fitted = search_and_train(tables, roles, start, method, holdout)
        else:
            fitted = train(tables, roles, method, holdout)
        return Model(before_closing(fitted, tables, table, for_report))


def fit_file(
    paths: Paths,
    target: str | None = None,
    *,
    formula: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
    decimal: Decimal | None = None,
    dates: DateOrder | Literal["none"] | None = None,
    first_year: int | None = None,
    header: int | str | None = None,
    rows: str | None = None,
    transpose: bool | None = None,
    unreadable: Unreadable | None = None,
    cluster: Any = None,
    **options: Any,
) -> Model:
    """`fit`, with the options for reading files of any size: CSV, Parquet, Excel and others.

    Parameters
    ----------
    paths : A path, a glob or several of them. docs/reference/files.md says how they are read.
    encoding, separator, sheet : Needed only where what is detected does not suit the file.
    decimal : "point" or "comma", if 1,234 is ambiguous.
    dates : "day-first", "month-first" or "year-first", if 01/02/2024 is ambiguous. With "none",
        202403 is a number.
    first_year : The earliest of the two-digit years, in full.
    header : The line of the names, counted from 1; or several, as in "3-5"; or "none".
    rows : The only lines to read, as in "5:40".
    transpose : True if each line is a variable.
    unreadable : "error" stops at an odd cell or a ragged line. "missing" goes on past them.
    cluster : "local", a Dask scheduler's address, or a ``Client``.
    target, formula, options : As for `fit`.
    """
    files = files_of(
        paths, encoding=encoding, separator=separator, sheet=sheet, decimal=decimal, dates=dates,
        first_year=first_year, header=header, rows=rows, transpose=transpose,
        unreadable=unreadable, cluster=cluster,
    )  # fmt: skip
    return fit(files, formula, target=target, **options)


def files_of(paths: Paths, cluster: Any = None, **reading: Any) -> Files:
    """With the options for reading, as `fit_file` takes them."""
    if not are_paths(paths := list(paths) if isinstance(paths, Iterator | set) else paths):
        raise InputError(
            f"fit_file takes paths, not {quoted(type(paths).__name__)}. For any table, use lw.fit."
        )
    lines: dict[str, Any] = {
        k: str(reading[k]) for k in ("header", "rows") if reading.get(k) is not None
    }
    return Files(paths, ReadOptions(**reading | lines), cluster)


def many(name: str, given: str | float | Sequence[T] | Mapping[T, Any] | None) -> list[Any]:
    if isinstance(given, Mapping):
        hint = ' A formula can choose a base level, as in C(arm, base="control").'
        raise InputError(f"{option(name)} takes a list, not a dict.{hint * (name == 'categories')}")
    if isinstance(given, str | int | float | Real):
        return [given]
    return [] if given is None else list(given)
