"""``leastwise roll``: one row out for each row in."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import polars as pl

from leastwise.design.rows import line_array
from leastwise.fitting.windows.passes import Block, WindowPasses
from leastwise.fitting.windows.results import Results
from leastwise.kernels.arrays import Indices
from leastwise.sources.files.paths import PathLike
from leastwise.sources.tables.row_ids import row_id
from leastwise.sources.tables.tables import Tables
from leastwise.storage.rows.layout import Layout
from leastwise.storage.rows.writers import write_table


def write_windows(passes: WindowPasses, tables: Tables, output: PathLike | BinaryIO) -> None:
    """Write the tables' rows with their windows' results.

    The cells are read again as they are written, so that none waits in memory for its results.
    """
    titles, blocks = passes.streamed()
    wanted = [column.name for column in passes.schema.columns]

    def frames() -> Iterator[pl.DataFrame]:
        results = _Reader(blocks)
        for piece in tables.pieces:
            table = piece.open(tables.options, wanted).as_stored()
            for batch in table.batches(table.names):
                if len(batch.lines):
                    found = results.of(row_id(piece.position, 0) + line_array(batch.lines))
                    yield layout.arrange(batch.cells, found.columns)
        if not passes.reading.counts.read:
            yield layout.arrange(pl.DataFrame(), [np.empty(0)] * len(titles))

    opened = (piece.open(tables.options, wanted).as_stored() for piece in tables.pieces)
    layout = Layout(opened, titles, " (value)")
    write_table(output, layout.titles, frames())


class _Reader:
    """Hands out results by the rows' ids, which only rise."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self._blocks = blocks
        self._ids, self._results = next(blocks)

    def of(self, ids: Indices) -> Results:
        """A line that was not data, such as a total, has no fit."""
        while not (len(self._ids) and self._ids[-1] >= ids[-1]):
            if (block := next(self._blocks, None)) is None:
                break
            self._ids, self._results = np.append(self._ids, block[0]), self._results + block[1]
        end = self._ids.searchsorted(ids[-1], "right")
        found = self._results.take(slice(end)).placed(ids.searchsorted(self._ids[:end]), len(ids))
        self._ids, self._results = self._ids[end:], self._results.take(slice(end, None))
        return found
