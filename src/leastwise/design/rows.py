"""Rows whose cells have been understood."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leastwise.design.labels import Labels
from leastwise.design.schema import Schema
from leastwise.kernels.arrays import Floats

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Rows:
    """Columns, or the variables made from them, by name. A missing number is NaN."""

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

    def gaps(self, name: str) -> Mask:
        """The rows that lack a number, or whose category is empty."""
        if name in self.labels:
            return self.labels[name].mask(lambda text: not text.strip())
        return np.isnan(self.numbers[name])

    def actual(self, schema: Schema) -> Floats:
        """The target as it is scored: before any logarithm."""
        values = self.numbers[schema.target.name]
        return np.exp(values) if schema.target.is_log else values

    def weights(self, schema: Schema) -> Floats | None:
        """The rows' weights, if they have any."""
        return self.numbers[schema.weight.name] if schema.weight else None

    def spellings(self, names: Sequence[str]) -> tuple[NDArray[np.intp], list[tuple[str, ...]]]:
        """A code for each row's spellings in these categories, and what each code stands for."""
        first = self.labels[names[0]]
        codes = first.codes
        meanings: list[tuple[str, ...]] = [(spelling,) for spelling in first.spellings]
        for name in names[1:]:
            labels = self.labels[name]
            size = len(labels.spellings)
            pairs, codes = np.unique(codes * size + labels.codes, return_inverse=True)
            meanings = [
                (*meanings[pair // size], labels.spellings[pair % size]) for pair in pairs.tolist()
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
