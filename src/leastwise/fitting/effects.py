"""The levels of absorbed effects, and what each adds to a prediction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.keys import KeyIndex
from leastwise.design.rows import Mask, Rows
from leastwise.errors import quoted
from leastwise.kernels.arrays import Floats
from leastwise.kernels.caching import cached_property
from leastwise.kernels.numbering import Codes


@dataclass(frozen=True)
class Levels:
    """Those of one effect, in the order of their codes."""

    index: KeyIndex
    weights: Floats
    is_kept: Mask
    """False for a level whose rows were all singletons. It still has an effect."""
    is_counted: bool = True
    """False if another effect's levels are nested in these, which then add no parameter."""

    @property
    def name(self) -> str:
        return ":".join(self.index.names)

    @property
    def new_reason(self) -> str:
        return f"{quoted(self.name)} is missing, or has a level not seen in training"

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.is_kept))

    @property
    def parameters(self) -> int:
        """Beyond the constant that all the effects share."""
        return (self.count - 1) * self.is_counted


Parts = Mapping[tuple[int, int], tuple[Codes, Codes]]
"""For each pair of effects that rows do not join into one piece, the piece of each level."""


def codes_of(levels: Sequence[Levels], rows: Rows) -> list[Codes]:
    """-1 for a level that is new."""
    return [each.index.find(rows.keys) for each in levels]


def without_singletons(levels: Sequence[Levels], codes: Sequence[Codes]) -> Mask | None:
    """Of rows that were learned, those that are kept. None if that is all."""
    pairs = zip(levels, codes, strict=True)
    masks = [each.is_kept[own] for each, own in pairs if each.count < len(each.index)]
    return np.logical_and.reduce(masks) if masks else None


@dataclass(frozen=True)
class Effects:
    levels: Sequence[Levels]
    values: Sequence[Floats]
    """Of each effect's levels, with a weighted mean of zero."""
    constant: float
    parts: Parts

    def __call__(self, rows: Rows) -> Floats:
        """Their sum for each row. A new level counts as the average."""
        return sum(self.each(rows), np.full(len(rows), self.constant))

    def each(self, rows: Rows) -> Iterator[Floats]:
        for values, codes in zip(self.values, codes_of(self.levels, rows), strict=True):
            yield np.where(codes < 0, 0.0, values[codes])

    def without_rule(self, rows: Rows) -> dict[str, Mask]:
        codes = codes_of(self.levels, rows)
        reasons = {each.new_reason: own < 0 for each, own in zip(self.levels, codes, strict=True)}
        for (i, j), (first, second) in self.parts.items():
            why = self.apart_reason(i, j)
            reasons[why] = (first[codes[i]] != second[codes[j]]) & (codes[i] >= 0) & (codes[j] >= 0)
        return {why: mask for why, mask in reasons.items() if mask.any()}

    def apart_reason(self, i: int, j: int) -> str:
        first, second = (quoted(self.levels[place].name) for place in (i, j))
        return f"no training rows connect these levels of {first} and {second}"

    def kept(self, rows: Rows) -> Mask:
        """Of rows that were learned, those that are not singletons."""
        kept = without_singletons(self.levels, codes_of(self.levels, rows))
        return np.ones(len(rows), bool) if kept is None else kept

    def by_level(self, place: int, shift: float) -> "ByLevel":
        """The first effect holds the constant, and this `shift` of it."""
        index = self.levels[place].index
        values, ids = (
            self.values[place] + (self.constant + shift) * (place == 0),
            pl.DataFrame(index.keys()),
        )
        ids.columns = places = [str(j) for j in range(ids.width)]  # a name could read as a pattern
        order = ids.select(pl.arg_sort_by(places, nulls_last=True)).to_series()
        levels = ids[order].rows() if ids.width > 1 else ids[order].to_series().to_list()
        found = ByLevel(zip(levels, values[order.to_numpy()].tolist(), strict=True))
        found.index, found.values_by_code = index, values
        return found


class ByLevel(dict[Any, float]):
    """From each level to its effect. As in the table, 7 and "7" are one level."""

    index: KeyIndex
    values_by_code: Floats

    def __missing__(self, level: Any) -> float:
        if (code := self.index.code_of(level)) < 0:
            raise KeyError(level)
        return float(self.values_by_code[code])
