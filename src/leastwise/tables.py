"""``leastwise fit``: from files to a model."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any, Literal, TypeVar

from leastwise.design.schema import Missing
from leastwise.errors import InputError, quoted
from leastwise.fitting.tables.holdout import Holdout
from leastwise.fitting.tables.options import Strength, requested_method
from leastwise.fitting.tables.training import train
from leastwise.model import Model
from leastwise.sources.files.paths import Paths, open_files
from leastwise.sources.tables.roles import Choices, assign_roles
from leastwise.sources.tables.table import DateOrder, Decimal, ReadOptions
from leastwise.sources.tables.tables import Progress, Tables
from leastwise.wording import option

T = TypeVar("T")


def fit_file(
    paths: Paths,
    target: str,
    *,
    features: str | Sequence[str] | None = None,
    drop: str | Sequence[str] = (),
    categories: str | Sequence[str] = (),
    weight: str | None = None,
    log: str | Sequence[str] = (),
    poly: Mapping[str, int] | None = None,
    interact: str | Sequence[str | Sequence[str]] = (),
    missing: Missing = "fill",
    solver: Literal["auto", "exact", "gd", "sgd"] = "auto",
    ridge: Strength | None = None,
    lasso: Strength | None = None,
    learning_rate: float | None = None,
    steps: int | None = None,
    test_size: float = 0.2,
    split: Literal["auto", "random", "last"] = "auto",
    cv: int | None = None,
    seed: int = 42,
    na: str | float | Sequence[str | float] = (),
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
    decimal: Decimal | None = None,
    dates: DateOrder | None = None,
    first_year: int | None = None,
    cluster: Any = None,
    progress: Progress | None = None,
) -> Model:
    """Fit a linear model to CSV, Parquet or Excel files of any size, as ``leastwise fit`` does.

    ``paths`` is a path, a glob or several of them. The other arguments are the options of the
    command, which docs/command-line.md describes; ``cluster`` may also be a Dask ``Client``.
    Bad input raises a ``ValueError`` that names the cause and the remedy.
    """
    if missing not in ("fill", "drop", "error"):
        raise InputError(f"{option('missing')} takes fill, drop or error, not {quoted(missing)}.")
    method = requested_method(solver, ridge, lasso, learning_rate, steps, seed)
    holdout = Holdout(test_size, split, cv, seed)
    options = ReadOptions(
        encoding,
        separator,
        sheet,
        decimal,
        dates,
        tuple(map(str, _many(str(na) if isinstance(na, int | float) else na))),
        first_year,
    )
    choices = Choices(
        target,
        _many(features or ()),
        _many(drop),
        _many(categories),
        weight,
        _many(log),
        poly or {},
        _many(interact),
        missing,
    )
    with open_files(paths) as files:
        roles = assign_roles(tables := Tables(files, options, progress), choices)
        if cluster is None:
            return Model.of(train(tables, roles, method, holdout))
        if find_spec("distributed") is None:
            raise InputError(f"{option('cluster')} needs Dask: pip install 'leastwise[dask]'.")
        from leastwise.sources.tables.cluster import OnCluster, connect

        with connect(cluster) as client:
            return Model.of(
                train(OnCluster(files, options, progress, client=client), roles, method, holdout)
            )


def _many(given: str | Sequence[T]) -> Sequence[T | str]:
    return [given] if isinstance(given, str) else list(given)
