"""A small frame's cells as Python values, without the cost of opening it as a table."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.names import ColumnFinder, tidy, title_of, unique_names
from leastwise.sources.arrays.inputs import is_instance
from leastwise.sources.cells.plain import NotPlain
from leastwise.sources.frames.frame_table import are_records
from leastwise.sources.frames.holders import is_scalar
from leastwise.sources.frames.objects import is_gap

FEW_ROWS = 64
_YEARS = np.datetime64("1000"), np.datetime64("3000")

ColumnLabels = tuple[Any, ...]


def positions_of(names: Sequence[str], labels: ColumnLabels) -> list[int]:
    """Where a frame with these labels has each of the columns."""
    titles = [*map(title_of, labels)]
    own = {name: position for position, name in enumerate(unique_names(titles))}
    found = [*map(ColumnFinder([*own], "").get, names)]
    positions = [own[name] for name in found if name is not None]
    if len(set(positions)) < len(names) or len(set(map(tidy, titles))) < len(titles):
        raise NotPlain
    return positions


def few_rows(given: Any, find: Callable[[ColumnLabels], Sequence[int]]) -> list[Sequence[Any]]:
    """The rows, with the cells at the positions that it `find`s among the labels."""
    if is_instance(given, "pandas", "DataFrame"):
        _require_few(len(given))
        positions = find(tuple(given.columns.tolist()))
        if given.shape[1] > 2 * len(positions) + 16:  # unused columns must cost little
            given, positions = given.take(positions, axis=1), range(len(positions))
        columns = given.to_numpy(object).T[positions].tolist()
    elif isinstance(given, pl.DataFrame):
        _require_few(given.height)
        columns = [_of_polars(given.to_series(i)) for i in find(tuple(given.columns))]
    elif is_instance(given, "pyarrow", "Table", "RecordBatch"):
        _require_few(given.num_rows)
        columns = [given.column(i).to_pylist() for i in find(tuple(given.column_names))]
    elif isinstance(given, Mapping):
        columns = _of_mapping([*given.values()], find(tuple(given)))
    elif isinstance(given, list | tuple) and len(given) <= FEW_ROWS and are_records(given):
        labels = tuple(dict.fromkeys(chain.from_iterable(given)))
        columns = [[row.get(labels[i]) for row in given] for i in find(labels)]
    else:
        raise NotPlain
    if not columns or (len(columns[0]) > 1 and not all(map(_is_of_one_type, columns))):
        raise NotPlain
    return [*zip(*columns, strict=True)]


def _require_few(rows: int) -> None:
    if not 0 < rows <= FEW_ROWS:
        raise NotPlain


def _of_polars(series: pl.Series) -> list[Any]:
    if series.dtype.is_temporal():  # Python's own types hold fewer years and digits
        stamps = series.drop_nulls().to_numpy()
        if stamps.dtype.kind != "M" or (stamps != (stamps := stamps.astype("M8[us]"))).any():
            raise NotPlain
        if not ((_YEARS[0] < stamps) & (stamps < _YEARS[1])).all():
            raise NotPlain
    return series.to_list()


def _of_mapping(given: Sequence[Any], positions: Sequence[int]) -> list[list[Any]]:
    """A scalar stands for the same value in every row."""
    several = {i: given[i] for i in positions if not is_scalar(given[i])}
    if any(is_instance(values, "pandas", "Series") for values in given) or not all(
        type(values) is list or (type(values) is np.ndarray and values.ndim == 1)
        for values in several.values()
    ):
        raise NotPlain
    _require_few(rows := max(map(len, several.values()), default=1))
    return [[*given[i]] if i in several else [given[i]] * rows for i in positions]


def _is_of_one_type(cells: Sequence[Any]) -> bool:
    """In a column of several, the others decide how a value is read."""
    kinds = set(map(type, cells))
    if kinds <= {int, float, type(None)} or kinds == {str}:
        return True
    return len({(type(v), getattr(v, "tzinfo", None) is None) for v in cells if not is_gap(v)}) < 2
