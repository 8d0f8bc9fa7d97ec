"""Dask arrays and data frames: one accumulator a partition, merged in a tree."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NoReturn, Self

import dask.array
import numpy as np
from dask.base import compute, is_dask_collection
from dask.delayed import Delayed, delayed

from leastwise.errors import InputError
from leastwise.kernels.arrays import Array, Floats, is_sparse
from leastwise.kernels.threads import single_threaded
from leastwise.matrices.columns import Columns
from leastwise.moments.column_statistics import ColumnStatistics
from leastwise.moments.moments import MAX_COLUMNS, Moments, check_width
from leastwise.sources.arrays.alignment import require_same_order
from leastwise.sources.arrays.dataset import Dataset, Selection, not_in_memory
from leastwise.sources.arrays.inputs import (
    DASK,
    frame_columns,
    read_weights,
    real_array,
    require_same_rows,
)
from leastwise.sources.shuffles import shuffles_behind
from leastwise.sources.source import A, Together, merge_in_tree

_REMEDY = "call .compute() on it, or stream its partitions through partial_fit"


class DaskDataset(Dataset):
    """X, y and the weights are each `_Partitions`, which need not be cut alike."""

    is_in_memory = False

    @classmethod
    def of(
        cls, X: Any, y: Any, weights: Any, names: list[str] | None, called: tuple[str, str]
    ) -> Self:
        rows = cls(_Partitions.of(X, called[0]), names=names)
        rows.y, rows.weights = rows._beside(y, called[1]), rows._beside(weights, "sample_weight")
        constant = weights is not None and not getattr(weights, "ndim", not np.isscalar(weights))
        rows._require_one_order([rows.y] if constant else [rows.y, rows.weights])
        return rows

    def __len__(self) -> int:
        """It takes a pass over the rows, the first time, if their number is unknown."""
        unknown = [table for table in self._tables if math.isnan(table.shape[0])]
        counts = _compute(*([delayed(_length)(block) for block in t.blocks] for t in unknown))
        for table, lengths in zip(unknown, counts, strict=True):
            table.lengths = lengths
        require_same_rows(**{table.what: table.shape[0] for table in self._tables})
        return super().__len__()

    def __getitem__(self, rows: Selection) -> Self:
        if not isinstance(rows, slice):
            self.arrays("A fold that is not a run of neighbouring rows")
        return super().__getitem__(slice(*rows.indices(len(self))))

    def flattened(self) -> Self:
        return replace(self, y=replace(self.y, width=()))

    def split_targets(self) -> list[Self]:
        """They stay together, since each group would read the partitions again."""
        if self.n_targets > MAX_COLUMNS:
            self.arrays(f"Cross-validating over {MAX_COLUMNS:,} targets")
        return [self]

    def arrays(self, purpose: str = "This method") -> NoReturn:
        raise not_in_memory(purpose, DASK, _REMEDY)

    def reduce(self, of: Callable[[Dataset], A]) -> A:
        if all(self.X.may_match(table) for table in self._tables):
            [result] = _compute(merge_in_tree(self._tasks(of), delayed(_merge)))
            if not isinstance(result, _Misaligned):
                return result  # type: ignore[no-any-return]
        return _compute(self._aligned_total(of))[0]  # type: ignore[no-any-return]

    def summarize(self, onto: Moments | None = None, n_jobs: int | None = None) -> Moments:
        check_width(self.X.shape[1])
        moments = self.reduce(Dataset.summarize)
        return onto + moments if onto else moments

    def summarize_groups(
        self, onto: Sequence[Moments] = (), n_jobs: int | None = None
    ) -> list[Moments]:
        check_width(self.X.shape[1])
        summaries = self.reduce(_summarize_groups)
        return list(Together(onto) + summaries if onto else summaries)

    def summarize_each(self, parts: Iterable[Selection], n_jobs: int | None) -> Iterator[Moments]:
        """In one graph: after a shuffle, each run would see the rows in another order."""
        check_width(self.X.shape[1])
        yield from _compute(*(self[rows]._aligned_total(Dataset.summarize) for rows in parts))

    def statistics(self) -> ColumnStatistics:
        return self.reduce(Dataset.statistics)

    def predict(
        self, coef: Floats, intercept: Any, n_jobs: int | None = None, origin: Floats | None = None
    ) -> Any:
        work = operator.methodcaller("predict", coef, intercept, origin=origin)
        return self._map(work, coef.shape[:-1], float)

    def rescale(self, mean: Floats, scale: Floats, inverse: bool, in_place: bool = False) -> Any:
        dtype = np.float32 if self.X.float32 else np.float64
        return self._map(
            functools.partial(_rescale, mean, scale, inverse, dtype), mean.shape, dtype
        )

    @property
    def _tables(self) -> list[_Partitions]:
        return [table for table in (self.X, self.y, self.weights) if table is not None]

    def _beside(self, values: Any, what: str) -> _Partitions | None:
        if values is None:
            return None
        if not is_dask_collection(values) and not real_array(values, what).ndim:
            values = np.broadcast_to(real_array(values, what), len(self))
        return _Partitions.of(values, what)

    def _require_one_order(self, others: list[_Partitions | None]) -> None:
        shuffles = shuffles_behind(self.X.blocks[0])
        for table in others:
            if table and shuffles_behind(table.blocks[0]) != shuffles:
                raise ValueError(
                    f"The rows of {self.X.what} and {table.what} may be in different orders: they "
                    "do not come from the same run of a shuffle, sort or merge. Pass columns of "
                    "one data frame, without .values, or call .persist() on that frame first."
                )

    def _tasks(self, work: Callable[[Dataset], Any], lengths: list[int] | None = None) -> list[Any]:
        """The work on each partition, after cutting them to these lengths."""
        tables = (self.X, self.y, self.weights)
        readers = [
            t and functools.partial(_read, t.what, t.width, self.names, t.labels) for t in tables
        ]
        called = [table.what for table in self._tables]
        task = delayed(
            functools.partial(_on_batch, work, readers, called), name="leastwise", pure=False
        )
        blocks = [table.cut(lengths or table.lengths) for table in self._tables]
        return [task(i, *batch) for i, batch in enumerate(zip(*blocks, strict=True))]

    def _aligned_total(self, of: Callable[[Dataset], Any]) -> Any:
        len(self)
        leader = next(table for table in self._tables if isinstance(table.blocks[0], Delayed))
        return merge_in_tree(self._tasks(of, leader.lengths), delayed(_merge))

    def _map(self, work: Callable[[Dataset], Any], width: tuple[int, ...], dtype: Any) -> Any:
        parts = zip(self._tasks(work), self.X.lengths, strict=True)
        return dask.array.concatenate(
            [dask.array.from_delayed(task, (length, *width), dtype) for task, length in parts]
        )


@dataclass
class _Partitions:
    blocks: list[Any]
    """Delayed arrays or frames, or for values that the client holds, arrays."""
    lengths: list[Any]
    """NaN where unknown."""
    width: tuple[int, ...]
    what: str
    float32: bool = False
    labels: list[Any] | None = None
    """A frame's columns. Its partitions may hold them in another order."""

    @classmethod
    def of(cls, values: Any, what: str) -> _Partitions:
        if not is_dask_collection(values):
            array = real_array(values, what)
            return cls([array], [len(array)], array.shape[1:], what)
        # Optimising X and y apart would give each its own copy of the tasks that they share.
        if isinstance(values, dask.array.Array):
            if values.ndim == 2 and values.numblocks[1] > 1:
                values = values.rechunk({1: -1})
            blocks = list(values.to_delayed(optimize_graph=False).ravel())
            lengths, float32 = list(values.chunks[0]), values.dtype == np.float32
            return cls(blocks, lengths, values.shape[1:], what, float32)
        blocks = values.to_delayed(optimize_graph=False)
        labels = list(values.columns) if values.ndim == 2 else None
        width = () if labels is None else (len(labels),)
        return cls(blocks, [math.nan] * len(blocks), width, what, labels=labels)

    @property
    def shape(self) -> tuple[Any, ...]:
        return (sum(self.lengths), *self.width)

    @property
    def ndim(self) -> int:
        return 1 + len(self.width)

    def __getitem__(self, rows: slice) -> _Partitions:
        blocks, lengths = zip(*self._pieces(rows.start, rows.stop), strict=True)
        return replace(self, blocks=list(blocks), lengths=list(lengths))

    def may_match(self, other: _Partitions) -> bool:
        return len(self.blocks) == len(other.blocks) and all(
            a == b or math.isnan(a + b) for a, b in zip(self.lengths, other.lengths, strict=True)
        )

    def cut(self, lengths: list[int]) -> list[Any]:
        """The same rows, in blocks of these lengths."""
        if lengths == self.lengths:
            return self.blocks
        runs = pairwise(np.cumsum([0, *lengths]).tolist())
        groups = ([block for block, _ in self._pieces(*run)] for run in runs)
        return [
            group[0] if len(group) == 1 else delayed(_join)(self.labels, *group) for group in groups
        ]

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


def _compute(*tasks: Any) -> Any:
    try:
        return compute(*tasks)
    except CancelledError as error:
        raise InputError(
            "The cluster gave up this work: its connection was lost, or a worker died with rows "
            "that cannot be made again, such as scattered ones. Load the rows and try again."
        ) from error


# The rest runs on the workers.


class _Misaligned:
    """What a partition gives when its X and y turn out to differ in length. It absorbs any sum."""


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


def _read(what: str, width: tuple[int, ...], names: Any, labels: Any, block: Any) -> Any:
    block = _in_order(block, labels)
    if what == "sample_weight":
        return read_weights(block, block.shape[0], allow_all_zero=True)
    if what != "X":
        return real_array(block, what).reshape(block.shape[0], *width)
    if is_sparse(block):
        return block.tocsr()
    if not block.shape[0]:
        return Columns([np.empty((0, *width), np.float64)], names)
    return frame_columns(block, names) or Columns([real_array(block, what)], names)


def _on_batch(
    work: Callable[[Dataset], Any], readers: list[Any], called: list[str], index: int, *blocks: Any
) -> Any:
    if len({block.shape[0] for block in blocks}) > 1:
        return _Misaligned()
    remaining = iter(blocks)
    try:
        require_same_order(**dict(zip(called, blocks, strict=True)))
        with single_threaded():  # Dask already runs a task on each core
            return work(Dataset(*(read and read(next(remaining)) for read in readers)))
    except ValueError as error:
        raise ValueError(f"In partition {index}: {error}") from None


def _summarize_groups(rows: Dataset) -> Together:
    return Together(rows.summarize_groups())


def _rescale(mean: Floats, scale: Floats, inverse: bool, dtype: Any, rows: Dataset) -> Any:
    if is_sparse(rows.X):
        return rows.rescale(mean, scale, inverse)
    scaled = rows.rescale(mean, scale, inverse) if len(rows) else rows.X.to_array()
    return scaled.astype(dtype, copy=False)
