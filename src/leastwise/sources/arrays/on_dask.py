"""Dask arrays and data frames: one summary a partition, merged in a tree."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeVar

import dask.array
import numpy as np
from dask.base import compute, is_dask_collection
from dask.delayed import Delayed, delayed

from leastwise.kernels.arrays import Array, Floats, is_sparse
from leastwise.kernels.threads import single_threaded
from leastwise.matrices.columns import Columns
from leastwise.matrices.predict import predict
from leastwise.matrices.rescale import rescale, rescale_sparse
from leastwise.moments.column_statistics import ColumnStatistics, column_statistics
from leastwise.moments.moments import Moments, check_width
from leastwise.moments.summarize import summarize
from leastwise.sources.arrays.elsewhere import Elsewhere
from leastwise.sources.arrays.inputs import (
    frame_columns,
    read_weights,
    real_array,
    require_same_rows,
)

T = TypeVar("T")

_MERGED_AT_ONCE = 8


@dataclass
class Partitioned(Elsewhere):
    blocks: list[Any]
    """Delayed arrays or frames, or for values that the client holds, arrays."""
    lengths: list[Any]
    """NaN where unknown."""
    width: tuple[int, ...]
    what: str
    names: Sequence[str] | None = None
    float32: bool = False
    labels: list[Any] | None = None
    """A frame's columns. Its partitions may hold them in another order."""

    place = "Dask collection"
    remedy = "call .compute() on it, or stream its partitions through partial_fit"

    @classmethod
    def of(cls, values: Any, what: str) -> Partitioned:
        # Optimising X and y apart would give each its own copy of the tasks that they share.
        if isinstance(values, dask.array.Array):
            if values.ndim == 2 and values.numblocks[1] > 1:
                values = values.rechunk({1: -1})
            blocks = list(values.to_delayed(optimize_graph=False).ravel())
            lengths, float32 = list(values.chunks[0]), values.dtype == np.float32
            return cls(blocks, lengths, values.shape[1:], what, float32=float32)
        blocks = values.to_delayed(optimize_graph=False)
        labels = list(values.columns) if values.ndim == 2 else None
        width = () if labels is None else (len(labels),)
        return cls(blocks, [math.nan] * len(blocks), width, what, labels=labels)

    @property
    def shape(self) -> tuple[Any, ...]:  # type: ignore[override]
        return (sum(self.lengths), *self.width)

    def __len__(self) -> int:
        _count([self])
        return int(self.shape[0])

    def __getitem__(self, rows: Any) -> Partitioned:
        if not isinstance(rows, slice):
            self.refuse("A fold that is not a run of neighbouring rows")
        start, stop, _ = rows.indices(len(self))
        blocks, lengths = zip(*self._pieces(start, stop), strict=True)
        return replace(self, blocks=list(blocks), lengths=list(lengths))

    def reshaped(self, ndim: int) -> Partitioned:
        return replace(self, width=(1,) * (ndim - 1))

    def beside(self, values: Any, what: str) -> Partitioned:
        if isinstance(values, Partitioned):
            return values
        if is_dask_collection(values):
            return Partitioned.of(values, what)
        array = real_array(values, what)
        array = np.broadcast_to(array, len(self)) if array.ndim == 0 else array
        return Partitioned([array], [len(array)], array.shape[1:], what)

    def reduce(self, measure: Callable[..., T], *others: Partitioned | None) -> T:
        tables = [self, *(other for other in others if other is not None)]
        leader = next((table for table in tables if isinstance(table.blocks[0], Delayed)), self)
        readers = [table and table._reader() for table in (self, *others)]
        task = delayed(functools.partial(_measure, measure, readers), name="leastwise", pure=False)
        if all(self._may_match(table) for table in tables):
            result = _add_up(task, [table.blocks for table in tables])
            if not isinstance(result, _Misaligned):
                return result  # type: ignore[no-any-return]
        _count(tables)
        require_same_rows(**{table.what: len(table) for table in tables})
        return _add_up(task, [table._cut(leader.lengths) for table in tables])  # type: ignore[no-any-return]

    def summarize(self, y: Partitioned, weights: Partitioned | None) -> Moments:
        check_width(self.width[0])
        return self.reduce(_summarize, y, weights)

    def statistics(self, weights: Partitioned | None) -> ColumnStatistics:
        return self.reduce(_statistics, weights)

    def predict(self, coef: Floats, intercept: Any) -> Any:
        return self._map(functools.partial(_predict, coef, intercept), coef.shape[:-1], np.float64)

    def rescale(self, mean: Floats, scale: Floats, inverse: bool) -> Any:
        dtype = np.float32 if self.float32 else np.float64
        return self._map(
            functools.partial(_rescale, mean, scale, inverse, dtype), self.width, dtype
        )

    def __bool__(self) -> bool:
        return True  # without counting the rows

    def _reader(self) -> Callable[[Any], Any]:
        return functools.partial(_read, self.what, self.width, self.names, self.labels)

    def _map(self, work: Callable[[Any], Any], width: tuple[int, ...], dtype: Any) -> Any:
        task = delayed(functools.partial(_measure, work, [self._reader()]), name="leastwise")
        parts = [
            dask.array.from_delayed(task(i, block), (length, *width), dtype)
            for i, (block, length) in enumerate(zip(self.blocks, self.lengths, strict=True))
        ]
        return dask.array.concatenate(parts)

    def _may_match(self, other: Partitioned) -> bool:
        return len(self.blocks) == len(other.blocks) and all(
            a == b or math.isnan(a + b) for a, b in zip(self.lengths, other.lengths, strict=True)
        )

    def _pieces(self, start: int, stop: int) -> list[tuple[Any, int]]:
        """The parts of blocks that hold these rows, with their lengths. There is at least one."""
        ends = np.cumsum([0, *self.lengths])
        first = min(int(np.searchsorted(ends, start, "right")), len(self.blocks)) - 1
        last = max(int(np.searchsorted(ends, stop, "left")), first + 1)
        pieces = []
        for i in range(first, last):
            run = slice(max(start - int(ends[i]), 0), int(min(stop, ends[i + 1]) - ends[i]))
            block, length = self.blocks[i], run.stop - run.start
            if length < self.lengths[i]:
                block = (delayed(_rows) if isinstance(block, Delayed) else _rows)(block, run)
            pieces.append((block, length))
        return pieces

    def _cut(self, lengths: list[int]) -> list[Any]:
        """The same rows, in blocks of these lengths."""
        if lengths == self.lengths:
            return self.blocks
        runs = pairwise(np.cumsum([0, *lengths]).tolist())
        groups = ([block for block, _ in self._pieces(*run)] for run in runs)
        return [
            group[0] if len(group) == 1 else delayed(_join)(self.labels, *group) for group in groups
        ]


class _Misaligned:
    """What a partition gives when its X and y turn out to differ in length. It absorbs any sum."""


def _count(tables: Sequence[Partitioned]) -> None:
    unknown = [table for table in tables if math.isnan(table.shape[0])]
    counts = compute(*([delayed(_length)(block) for block in t.blocks] for t in unknown))
    for table, lengths in zip(unknown, counts, strict=True):
        table.lengths = lengths


def _add_up(task: Any, tables: list[list[Any]]) -> Any:
    results = [task(i, *blocks) for i, blocks in enumerate(zip(*tables, strict=True))]
    while len(results) > 1:
        groups = (results[i : i + _MERGED_AT_ONCE] for i in range(0, len(results), _MERGED_AT_ONCE))
        results = [delayed(_merge)(*group) for group in groups]
    return results[0].compute()


# The rest runs on the workers.


def _length(block: Any) -> int:
    return int(block.shape[0])


def _rows(block: Any, run: slice) -> Any:
    return getattr(block, "iloc", block)[run]


def _in_order(block: Any, labels: list[Any] | None) -> Any:
    if labels is None or not hasattr(block, "columns") or list(block.columns) == labels:
        return block
    if absent := [label for label in labels if label not in block.columns]:
        raise ValueError(f"The columns {absent} are missing.")
    return block[labels]


def _join(labels: list[Any] | None, *blocks: Any) -> Array:
    return np.concatenate([real_array(_in_order(block, labels), "y") for block in blocks])


def _merge(*results: Any) -> Any:
    misaligned = [result for result in results if isinstance(result, _Misaligned)]
    return misaligned[0] if misaligned else functools.reduce(operator.add, results)


def _read(
    what: str, width: tuple[int, ...], names: Sequence[str] | None, labels: Any, block: Any
) -> Any:
    block = _in_order(block, labels)
    if what != "X":
        return real_array(block, what).reshape(block.shape[0], *width)
    if is_sparse(block):
        return block.tocsr()
    if not block.shape[0]:
        return Columns([np.empty((0, *width), np.float64)], names)
    return frame_columns(block, names) or Columns([real_array(block, what)], names)


def _measure(measure: Callable[..., Any], readers: list[Any], index: int, *blocks: Any) -> Any:
    if len({block.shape[0] for block in blocks}) > 1:
        return _Misaligned()
    remaining = iter(blocks)
    try:
        with single_threaded():  # Dask already runs a task on each core
            return measure(*(read and read(next(remaining)) for read in readers))
    except ValueError as error:
        raise ValueError(f"In partition {index}: {error}") from None


def _summarize(X: Any, y: Array, weights: Array | None) -> Moments:
    return summarize(X, y, read_weights(weights, len(y), allow_all_zero=True))


def _statistics(X: Any, weights: Array | None) -> ColumnStatistics:
    return column_statistics(X, read_weights(weights, X.shape[0], allow_all_zero=True))


def _predict(coef: Floats, intercept: Any, X: Any) -> Floats:
    return predict(X, np.atleast_2d(coef), intercept, True).reshape(X.shape[0], *coef.shape[:-1])


def _rescale(mean: Floats, scale: Floats, inverse: bool, dtype: Any, X: Any) -> Any:
    if is_sparse(X):
        if mean.any():
            raise ValueError("Centring would fill in a sparse matrix. Pass with_mean=False.")
        return rescale_sparse(X, scale, inverse=inverse)
    scaled = rescale(X, mean, scale, inverse=inverse) if len(X) else X.to_array()
    return scaled.astype(dtype, copy=False)
