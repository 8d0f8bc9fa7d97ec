"""What the user would call a row: "b.csv, line 702", or "row 701" of a frame."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.design.rows import Lines
from leastwise.kernels.arrays import Array, Indices
from leastwise.sources.tables.batches import Reading
from leastwise.sources.tables.row_ids import file_of
from leastwise.sources.tables.tables import Tables


@dataclass(frozen=True)
class RowNames:
    prefixes: Mapping[int, str]  # what comes before a row's number, by its table's position

    @classmethod
    def of(cls, tables: Tables, reading: Reading, frame: str = "row") -> "RowNames":
        """Files of one name are told apart by their place among those given."""
        names = [piece.short_name for piece in tables.pieces]
        copies = Counter(names)
        names = [f"{n} (file {i})" if copies[n] > 1 else n for i, n in enumerate(names, 1)]
        words = reading.line_words.items()
        return cls({i: f"{names[i]}, {word}" if word else frame for i, word in words})

    def prefixes_of(self, ids: Indices) -> Array:
        positions, places = np.unique(file_of(ids), return_inverse=True)
        return np.array([self.prefixes[i] for i in positions.tolist()], object)[places]

    def labels(self, ids: Indices, lines: Lines) -> list[str]:
        return [f"{text} {line}" for text, line in zip(self.prefixes_of(ids), lines, strict=True)]
