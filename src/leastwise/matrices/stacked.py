"""Columns that are stored in several runs of rows, as in a Polars frame read from a file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.caching import cached_property
from leastwise.matrices.columns import Columns


class Stacked(Columns):
    """Kernels read it run by run. Only a method that asks for `parts` pays for joining the runs."""

    def __init__(self, runs: Sequence[Columns], names: Sequence[str] | None = None) -> None:
        self._runs, self.names = runs, names
        self._starts = np.cumsum([0, *map(len, runs)]).tolist()
        self.shape = (self._starts[-1], runs[0].shape[1])

    @cached_property
    def parts(self) -> list[Array]:
        return [np.concatenate(part) for part in zip(*(r.parts for r in self._runs), strict=True)]

    def __getitem__(self, rows: slice | Indices) -> Columns:
        if isinstance(rows, slice) and (rows.step or 1) > 0:
            pieces = [
                run if local is None else run[local] for _, run, local in self._overlaps(rows)
            ]
            return Stacked(pieces or [self._runs[0][:0]], self.names)
        return super().__getitem__(rows)

    def beside(self, other: Array) -> Columns:
        starts = zip(self._runs, self._starts, strict=False)
        return Stacked([run.beside(other[i : i + len(run)]) for run, i in starts], self.names)

    def resolution(self) -> Floats:
        return self._runs[0].resolution()

    def layouts(self, rows: slice) -> Iterator[tuple[slice, Indices]]:
        for start, run, local in self._overlaps(rows):
            for part, layout in run.layouts(local or slice(0, len(run))):
                yield slice(start + part.start, start + part.stop), layout

    def _overlaps(self, rows: slice) -> Iterator[tuple[int, Columns, slice | None]]:
        """Each run that holds some of these rows: its start, and which (None for all)."""
        first, stop, step = rows.indices(len(self))
        for start, run in zip(self._starts, self._runs, strict=False):
            begin = first - start if first >= start else (first - start) % step
            end = min(stop - start, len(run))
            if begin < end:
                local = slice(begin, end, step)
                yield start, run, None if local == slice(0, len(run), 1) else local
