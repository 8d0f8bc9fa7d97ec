"""``leastwise fit``: from files to a model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, Literal, TypeVar

from leastwise.design.schema import Missing
from leastwise.errors import InputError, quoted
from leastwise.fitting.tables.holdout import Holdout
from leastwise.fitting.tables.method import Method, Strength
from leastwise.fitting.tables.passes import Passes, Progress
from leastwise.fitting.tables.training import train
from leastwise.model import Model
from leastwise.sources.files.paths import File, Paths, open_files
from leastwise.sources.tables.roles import Choices, assign_roles
from leastwise.sources.tables.table import DateOrder, Decimal, ReadOptions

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
    na: str | Sequence[str | float] = (),
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
    decimal: Decimal | None = None,
    dates: DateOrder | None = None,
    cluster: Any = None,
    progress: Progress | None = None,
) -> Model:
    """Fit a linear model to CSV, Parquet or Excel files of any size, as ``leastwise fit`` does.

    ``paths`` is a path, a glob or several of them. The other arguments are the options of the
    command, which docs/command-line.md describes; ``cluster`` may also be a Dask ``Client``.
    Bad input raises a ``ValueError`` that names the cause and the remedy.
    """
    if missing not in ("fill", "drop", "error"):
        raise InputError(f"--missing takes fill, drop or error, not {quoted(missing)}.")
    method = Method.requested(solver, ridge, lasso, learning_rate, steps, seed)
    holdout = Holdout(test_size, split, cv, seed)
    options = ReadOptions(encoding, separator, sheet, decimal, dates, tuple(map(str, _many(na))))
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
    with open_files(paths) as sources:
        roles = assign_roles(sources, choices, options)
        with _passes(sources, progress, cluster) as passes:
            return train(passes, roles, options, method, holdout, solver == "auto")


@contextmanager
def _passes(sources: list[File], progress: Progress | None, cluster: Any) -> Iterator[Passes]:
    if cluster is None:
        yield Passes(sources, progress)
        return
    if find_spec("distributed") is None:
        raise InputError("--cluster needs Dask: pip install 'leastwise[dask]'.")
    from leastwise.sources.tables.cluster import ClusterPasses, connect

    with connect(cluster) as client:
        yield ClusterPasses(sources, progress, client)


def _many(given: str | Sequence[T]) -> Sequence[T | str]:
    return [given] if isinstance(given, str) else list(given)
