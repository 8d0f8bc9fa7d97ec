"""All that is kept of some rows once effects are absorbed from the terms of their summary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from leastwise.design import limits
from leastwise.design.keys import KeyIndex
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Key
from leastwise.errors import InputError
from leastwise.fitting.effects import Effects, Levels, Parts
from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.numbering import Codes
from leastwise.kernels.pipeline import map_ahead
from leastwise.kernels.threads import split_rows
from leastwise.matrices.columns import FLOAT64_RESOLUTION, Columns
from leastwise.moments.moments import Moments
from leastwise.moments.sums import sum_of_logs
from leastwise.solvers.absorbing.level_moments import LevelMoments
from leastwise.solvers.absorbing.level_tables import level_weights
from leastwise.wording import listed

Held = tuple[Rows, Sequence[Codes]]
"""Rows, and their codes in each effect."""
_SECONDS_A_ROW = 2e-9  # to number its levels of an effect


@dataclass(frozen=True)
class Absorbed:
    """A singleton is fitted exactly, and says nothing of the terms. So it is left out of the
    counts here, while its level keeps an effect."""

    levels: tuple[Levels, ...]
    parts: Parts
    within: Moments
    """Of the columns less their effects, whose means are zero."""
    accuracy: Floats
    """The error that absorbing may have left in each column, as a share of its deviation."""
    spread: float
    """The target's sum of squares about its mean."""
    tables: Sequence[Floats] = ()
    """Each effect on each column, as levels × columns. A saved model of several has none."""
    level_moments: LevelMoments | None = None
    """For one effect: what more rows can be added to."""
    held: Held | None = None
    """While it is being fitted: all the rows and their codes, if they are in memory anyway."""

    @property
    def parameters(self) -> int:
        return 1 + sum(each.parameters for each in self.levels)

    @classmethod
    def of_levels(cls, index: KeyIndex, found: LevelMoments, log_weight: float) -> "Absorbed":
        """For one effect. `log_weight` is that of all the rows."""
        counts, weights, means = found.counts, found.weights, found.means
        levels = (Levels(index, weights, kept := counts > 1),)
        shares, count = weights * kept, int(counts @ kept)
        within = _summary(
            levels, count, shares.sum(), log_weight - sum_of_logs(weights[~kept]), found.within
        )
        spread = _spread(means[:, -1], shares) + within.scatter[-1, -1]
        return cls(levels, {}, within, np.zeros(found.width), spread, [means], found)

    @classmethod
    def of_rows(
        cls, keys: Sequence[Key], rows: Rows, columns: Columns, y: Floats, weights: Floats | None
    ) -> "Absorbed":
        """For several effects."""
        from leastwise.solvers.absorbing.absorb import absorb

        levels, parts, codes, kept = _structure(keys, rows, weights)
        sizes = [len(each.index) for each in levels]
        require_few_values(sum(sizes), columns.shape[1] - 1)
        _require_rows(levels, count := len(rows) if kept is None else int(np.count_nonzero(kept)))
        found = absorb(codes, sizes, columns, weights)
        shares = weights
        if kept is not None:
            shares = np.where(kept, 1.0 if weights is None else weights, 0.0)
        weight = count if shares is None else shares.sum()
        log_weight = 0.0 if weights is None else sum_of_logs(shares)
        within = _summary(levels, count, weight, log_weight, found.within)
        spread, held = _spread(y, shares), (rows, codes)
        return cls(levels, parts, within, found.accuracy, spread, found.effects, held=held)

    def effects(self, contrast: Floats) -> Effects:
        """Those on a combination of the columns: the target less the terms' part."""
        values, constant = [], 0.0
        for levels, table in zip(self.levels, self.tables, strict=True):
            own = np.einsum("lj,j->l", table, contrast)
            mean = _mean(own, levels.weights)
            values.append(own - mean)
            constant += mean
        return Effects(self.levels, values, constant, self.parts)

    def without_tables(self) -> "Absorbed":
        return self if self.level_moments else replace(self, tables=())


def _structure(
    keys: Sequence[Key], rows: Rows, weights: Floats | None
) -> tuple[tuple[Levels, ...], Parts, Sequence[Codes], Mask | None]:
    """Also the rows' codes, and which of them are not singletons, unless that is all."""
    from leastwise.solvers.absorbing.structure import components, is_nested, singletons

    indexes = [KeyIndex(key) for key in keys]
    threads = len(split_rows(len(rows), _SECONDS_A_ROW * len(rows)))

    def numbered(index: KeyIndex) -> tuple[Codes, Floats]:
        own = index.add(rows.keys)
        return own, level_weights(own, len(index), weights)

    codes, totals = zip(*map_ahead(numbered, indexes, threads), strict=True)
    sizes = [*map(len, indexes)]
    kept, is_kept = None, [np.ones(size, bool) for size in sizes]
    if (dropped := singletons(codes, sizes)).any():
        kept = ~dropped
        for own, total, keeps in zip(codes, totals, is_kept, strict=True):
            counts = total if weights is None else level_weights(own, len(total), None)
            keeps &= counts > np.bincount(own[dropped], minlength=len(total))

    def pieces_of(pair: tuple[int, int]) -> tuple[Codes, Codes]:
        i, j = pair
        return components(codes[i], codes[j], sizes[i], sizes[j])

    parts, counted, pairs = {}, [True] * len(keys), [*combinations(range(len(keys)), 2)]
    for (i, j), pieces in zip(pairs, map_ahead(pieces_of, pairs, threads), strict=True):
        if pieces[0].any():
            parts[i, j] = pieces
        fine, coarse = (i, j) if is_kept[i].sum() >= is_kept[j].sum() else (j, i)
        counted[coarse] &= not is_nested(codes[fine], codes[coarse], kept)
    return tuple(map(Levels, indexes, totals, is_kept, counted)), parts, codes, kept


def require_few_values(levels: int, terms: int) -> None:
    """Each level keeps its effect on each term."""
    if levels * terms > limits.EFFECT_VALUES:
        raise InputError(
            f"{levels:,} absorbed levels of {terms:,} terms are more than the limit of "
            f"{limits.EFFECT_VALUES:,} values. Absorb the largest category too, or use fewer terms."
        )


def _require_rows(levels: Sequence[Levels], count: int) -> None:
    if not count:
        raise InputError(
            f"Every row has a level of its own in {listed([each.name for each in levels])}, or "
            "comes to once such rows are dropped. The effects then leave nothing to fit."
        )


def _summary(
    levels: Sequence[Levels], count: int, weight: float, log_weight: float, within: DoubleDouble
) -> Moments:
    _require_rows(levels, count)
    m = within.shape[0]
    return Moments(
        count, 1, DoubleDouble.of(float(weight)), DoubleDouble.of(np.zeros(m)), within,
        np.full(m, FLOAT64_RESOLUTION), np.zeros(m), float(log_weight),
    )  # fmt: skip


def _mean(values: Floats, weights: Floats | None) -> float:
    """Here `einsum` stands in for BLAS, whose threads would spin through the next pass."""
    if weights is None:
        return float(values.sum()) / len(values)
    return float(np.einsum("n,n->", values, weights) / weights.sum())


def _spread(values: Floats, weights: Floats | None) -> float:
    centred = values - _mean(values, weights)
    return float(np.einsum("n,n->", centred, centred if weights is None else centred * weights))
