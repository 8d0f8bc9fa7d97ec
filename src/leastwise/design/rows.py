"""Rows whose cells have been understood."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leastwise.design.labels import Labels, level_of
from leastwise.design.schema import Column, Schema
from leastwise.kernels.arrays import Floats

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Rows:
    """Columns by name. Dates are days, logarithms are taken, and a missing number is NaN."""

    lines: NDArray[np.int64]
    numbers: dict[str, Floats]
    labels: dict[str, Labels]

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, which: slice | NDArray[np.intp]) -> "Rows":
        return Rows(
            self.lines[which],
            {name: values[which] for name, values in self.numbers.items()},
            {name: labels[which] for name, labels in self.labels.items()},
        )

    def where(self, keep: Mask) -> "Rows":
        """The chosen rows, without a copy when that is all of them."""
        return self if keep.all() else self[np.flatnonzero(keep)]

    def as_written(self, column: Column) -> Floats:
        """A column's numbers, before any logarithm."""
        values = self.numbers[column.name]
        return np.exp(values) if column.log else values

    def weights(self, schema: Schema) -> Floats | None:
        """The rows' weights, if they have any."""
        return self.numbers[schema.weight.name] if schema.weight else None

    def levels(self, columns: Sequence[str]) -> tuple[NDArray[np.intp], list[tuple[str, ...]]]:
        """A code for each row's levels in these columns, and what each code stands for."""
        first = self.labels[columns[0]]
        codes = first.codes
        meanings: list[tuple[str, ...]] = [(level_of(spelling),) for spelling in first.spellings]
        for name in columns[1:]:
            labels = self.labels[name]
            size = len(labels.spellings)
            pairs, codes = np.unique(codes * size + labels.codes, return_inverse=True)
            meanings = [
                (*meanings[pair // size], level_of(labels.spellings[pair % size]))
                for pair in pairs.tolist()
            ]
        return codes, meanings

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"]) -> "Rows":
        """The rows of at least one part, in order."""
        if len(parts) == 1:
            return parts[0]
        numbers = {n: np.concatenate([part.numbers[n] for part in parts]) for n in parts[0].numbers}
        labels = {
            n: Labels.concatenate([part.labels[n] for part in parts]) for n in parts[0].labels
        }
        return cls(np.concatenate([part.lines for part in parts]), numbers, labels)
