"""Rows for a solver that visits them many times."""

import pickle
from collections.abc import Collection, Iterator
from typing import IO

from leastwise.design.rows import Rows
from leastwise.fitting.tables.reading.split import Split
from leastwise.sources.tables.tables import TableSource


class Replay:
    """Parses the tables once more, into a private file that is much quicker to read again."""

    def __init__(self, source: TableSource, split: Split, file: IO[bytes]) -> None:
        self._file, self._progress = file, source.tables.progress
        self._parts: list[tuple[int, int]] = []  # the group of each, and where it starts
        for parts in source.map(lambda batch: list(split.parts(batch))):
            for group, rows in parts:
                self._parts.append((group, file.tell()))
                pickle.dump(rows, file, protocol=5)

    def rows(self, groups: Collection[int], label: str = "Descending") -> Iterator[Rows]:
        """The rows in these groups of the split, a batch at a time."""
        starts, count = [start for group, start in self._parts if group in groups], 0
        for done, start in enumerate(starts, 1):
            self._file.seek(start)
            yield (rows := pickle.load(self._file))
            count += len(rows)
            if self._progress:
                self._progress(label, count, done / len(starts))
