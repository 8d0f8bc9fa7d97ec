"""Rows whose cells have been understood."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.design.keys import as_positions, join_keys
from leastwise.design.labels import Labels
from leastwise.design.schema import Schema
from leastwise.kernels.arrays import Array, Floats

Mask = NDArray[np.bool_]
Lines = NDArray[np.int64] | range


@dataclass(frozen=True)
class Rows:
    """Columns, or the variables made from them, by name. A missing number is NaN."""

    lines: Lines
    numbers: dict[str, Floats]
    labels: dict[str, Labels]
    keys: dict[str, pl.Series] = field(default_factory=dict)  # by column, with null for a gap
    inner: "Rows | None" = None  # beside variables: the schema's `inner_columns`, if it has any

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, which: slice | NDArray[np.intp]) -> "Rows":
        if isinstance(which, slice) and which.indices(len(self)) == (0, len(self), 1):
            return self
        at = which if isinstance(which, slice) or not self.keys else as_positions(which)
        return Rows(
            _select(self.lines, which),
            {name: _take(values, which) for name, values in self.numbers.items()},
            {name: labels[which] for name, labels in self.labels.items()},
            {name: keys[at] for name, keys in self.keys.items()},
            None if self.inner is None else self.inner[which],
        )

    def where(self, keep: Mask) -> "Rows":
        """The chosen rows, without a copy when that is all of them."""
        return self if keep.all() else self[np.flatnonzero(keep)]

    def in_any(self, masks: Iterable[Mask]) -> Mask:
        """The rows that any of these masks has. There may be no masks."""
        return np.asarray(np.logical_or.reduce([np.zeros(len(self), bool), *masks]))

    def only(self, names: Collection[str]) -> "Rows":
        """These numbers and categories, and all the keys and inner columns."""
        return Rows(
            self.lines,
            {name: values for name, values in self.numbers.items() if name in names},
            {name: labels for name, labels in self.labels.items() if name in names},
            self.keys,
            self.inner,
        )

    def without_inner(self) -> "Rows":
        """For a copy that no sample will be drawn from."""
        return self if self.inner is None else replace(self, inner=None)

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

    def spellings(self, names: Sequence[str]) -> tuple[Array, list[tuple[str, ...]]]:
        """A code for each row's spellings in these categories, and what each code stands for."""
        first = self.labels[names[0]]
        codes = first.codes
        meanings: list[tuple[str, ...]] = [(spelling,) for spelling in first.spellings]
        for name in names[1:]:
            labels = self.labels[name]
            size = len(labels.spellings)
            pairs, codes = _distinct(codes, len(meanings), labels.codes, size)
            meanings = [
                (*meanings[pair // size], labels.spellings[pair % size]) for pair in pairs.tolist()
            ]
        return codes, meanings

    @classmethod
    def gather(cls, parts: Sequence[tuple["Rows", NDArray[np.intp]]]) -> "Rows":
        """The rows at these rising positions of each part, copied at most once."""
        first, ends = parts[0][0], np.cumsum([len(positions) for _, positions in parts])
        if len(parts) == 1 and ends[0] == len(first):
            return first
        block = np.empty((len(first.numbers), ends[-1]))  # sooner had than many small arrays
        for (rows, positions), end in zip(parts, ends, strict=True):
            for name, column in zip(first.numbers, block, strict=True):
                _take(rows.numbers[name], positions, column[end - len(positions) : end])
        rest = cls.concatenate([replace(rows, numbers={})[at] for rows, at in parts])
        return replace(rest, numbers=dict(zip(first.numbers, block, strict=True)))

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"]) -> "Rows":
        """The rows of at least one part, in order."""
        if len(parts) == 1:
            return parts[0]
        numbers = {n: np.concatenate([part.numbers[n] for part in parts]) for n in parts[0].numbers}
        labels = {
            n: Labels.concatenate([part.labels[n] for part in parts]) for n in parts[0].labels
        }
        keys = {name: join_keys([part.keys[name] for part in parts]) for name in parts[0].keys}
        lines = np.concatenate([line_array(part.lines) for part in parts])
        inner = [part.inner for part in parts if part.inner is not None]
        is_whole = len(inner) == len(parts)
        return cls(lines, numbers, labels, keys, cls.concatenate(inner) if is_whole else None)


def _select(lines: Lines, which: slice | NDArray[np.intp]) -> Lines:
    if isinstance(which, slice):
        return lines[which]
    return lines.start + lines.step * which if isinstance(lines, range) else lines[which]


def _take(values: Floats, which: slice | NDArray[np.intp], out: Floats | None = None) -> Floats:
    """`take` is the quicker, but would first copy all of a strided column."""
    if not isinstance(which, slice) and values.flags.c_contiguous:
        return values.take(which, out=out, mode="wrap")
    return values[which] if out is None else np.positive(values[which], out=out)


def line_array(lines: Lines) -> NDArray[np.int64]:
    return np.arange(lines.start, lines.stop, lines.step) if isinstance(lines, range) else lines


def _distinct(first: Array, first_size: int, second: Array, size: int) -> tuple[Array, Array]:
    """The pairs of codes that occur, as `first * size + second`, and each row's place in them."""
    dtype = np.min_scalar_type(first_size * size)
    pairs = first.astype(dtype) * dtype.type(size) + second.astype(dtype)
    if first_size * size > len(pairs):
        return np.unique(pairs, return_inverse=True)
    occurs = np.zeros(first_size * size, bool)
    occurs[pairs] = True
    return np.flatnonzero(occurs), (occurs.cumsum() - 1).astype(dtype)[pairs]
