"""Absorbed effects in a model file."""

from collections.abc import Sequence

import numpy as np

from leastwise.design.schema import Key
from leastwise.fitting.effects import Effects, Levels
from leastwise.fitting.tables.panels.absorbed import Absorbed
from leastwise.moments.moments import Moments
from leastwise.solvers.absorbing.level_moments import LevelMoments
from leastwise.storage import version_3 as stored
from leastwise.storage.arrays import packed, unpacked
from leastwise.storage.ids import live_ids, stored_ids

_CODE, _COUNT, _FLAG = "<i4", "<i8", "|b1"


def stored_effects(absorbed: Absorbed, effects: Effects) -> stored.Absorbed:
    each = tuple(
        stored.Effect(
            stored_ids(levels.index), packed(values), packed(levels.weights),
            packed(levels.is_kept, _FLAG), levels.is_counted,
        )
        for levels, values in zip(effects.levels, effects.values, strict=True)
    )  # fmt: skip
    parts = [(i, j, packed(a, _CODE), packed(b, _CODE)) for (i, j), (a, b) in effects.parts.items()]
    found, by_level = absorbed.level_moments, None
    if found:
        by_level = stored.LevelMoments(
            packed(found.counts, _COUNT), packed(found.means), packed(found.remainders)
        )
    return stored.Absorbed(
        each, effects.constant, parts, absorbed.within.to_dict(), absorbed.accuracy.tolist(),
        float(absorbed.spread), by_level,
    )  # fmt: skip


def live_effects(
    saved: stored.Absorbed, keys: Sequence[Key], width: int
) -> tuple[Absorbed, Effects]:
    """`width` counts the summary's columns. Raises ValueError or LookupError if they disagree."""
    levels, values = [], []
    for key, each in zip(keys, saved.effects, strict=True):
        size = len(index := live_ids({name: each.ids[name] for name in key}))
        weights, is_kept = unpacked(each.weights, size), unpacked(each.is_kept, size, dtype=_FLAG)
        if not (weights.min() > 0 and is_kept.any()):
            raise ValueError("an effect's levels have no rows")
        levels.append(Levels(index, weights, is_kept, each.is_counted))
        values.append(unpacked(each.values, size))
    parts = {
        (i, j): (unpacked(a, len(values[i]), dtype=_CODE), unpacked(b, len(values[j]), dtype=_CODE))
        for i, j, a, b in saved.parts
    }
    within, found = Moments.from_dict(saved.within), None
    if (
        not len(within.resolution) == len(saved.accuracy) == width
        or within.n_targets != 1
        or (saved.level_moments is None) != (len(keys) > 1)
    ):
        raise ValueError("its effects do not go with its summary")
    if sums := saved.level_moments:
        means, remainders = (unpacked(part, size, width) for part in (sums.means, sums.remainders))
        counts = unpacked(sums.counts, size, dtype=_COUNT)
        found = LevelMoments.of(counts, weights, means, within.exact_scatter, remainders)
    tables = [found.means] if found else []
    absorbed = Absorbed(
        tuple(levels), parts, within, np.array(saved.accuracy), saved.spread, tables, found
    )
    return absorbed, Effects(absorbed.levels, values, saved.constant, parts)
