"""A table's rows as the passes that a robust solver makes, for any groups of the split."""

import operator
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.fitting.tables.reading.replay import Replay
from leastwise.fitting.tables.reading.sample import Sample
from leastwise.fitting.tables.reading.split import Split
from leastwise.kernels.arrays import Indices, is_sparse
from leastwise.matrices.columns import Columns, canonical
from leastwise.solvers.robust.problem import Chunk, InBatches, InMemory, Passes
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.tables import TableSource

_KEPT_VALUES = 1 << 24  # 128 MiB
_LABEL = "Refining the fit"

PassesOf = Callable[[Collection[int], Design], Passes]
"""Passes over the rows in some groups of the split, in a design's terms."""


def table_passes(
    source: TableSource, split: Split, sample: Sample, values: int, cleanup: ExitStack
) -> PassesOf:
    """A design matrix of few `values` is kept in memory. Of a larger one, workers read their own
    pieces again, and this process reads a parsed copy from a temporary file."""
    source = replace(source, label=_LABEL)
    if sample.is_complete:
        return partial(_kept, sample.rows, split.groups(sample.rows, sample.ids))
    if values <= _KEPT_VALUES:
        parts = source.reduce(partial(_with_groups, split))
        rows = Rows.concatenate([rows for rows, _ in parts])
        return partial(_kept, rows, np.concatenate([groups for _, groups in parts]))
    if source.tables.is_distributed:
        return lambda groups, design: InBatches(source, partial(_learned, split, [*groups], design))
    file = cleanup.enter_context(tempfile.TemporaryFile(prefix="leastwise-"))  # noqa: SIM115
    replay = Replay(source, split, file)
    return lambda groups, design: _Replayed(partial(replay.rows, groups, _LABEL), design)


def chunk_of(design: Design, rows: Rows) -> Chunk:
    X = design.encoder.compact(rows)
    y, weights = rows.numbers[design.schema.target.name], rows.weights(design.schema)
    return Chunk(
        canonical(X) if is_sparse(X) else Columns.of(X),
        np.ascontiguousarray(y),
        None if weights is None else np.ascontiguousarray(weights),
    )


def _with_groups(split: Split, batch: Batch) -> tuple[tuple[Rows, Indices], ...]:
    return ((batch.rows.without_inner(), split.groups(batch.rows, batch.ids)),)


def _kept(rows: Rows, group_of: Indices, groups: Collection[int], design: Design) -> Passes:
    return InMemory(chunk_of(design, rows.where(np.isin(group_of, [*groups]))))


@dataclass(frozen=True)
class _Replayed:
    rows: Callable[[], Iterator[Rows]]
    design: Design
    whole: None = None

    def reduce(self, of: Callable[[Chunk], Any]) -> Any:
        return reduce(operator.iadd, (of(chunk_of(self.design, rows)) for rows in self.rows()))


def _learned(split: Split, groups: list[int], design: Design, batch: Batch) -> Chunk:
    return chunk_of(design, batch.rows.where(np.isin(split.groups(batch.rows, batch.ids), groups)))
