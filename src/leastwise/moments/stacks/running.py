"""The summary of the rows so far, at every row of a series. Summaries are only ever merged.

It is a scan in tiles (Blelloch 1990): add up each tile, scan those totals, and then go through each
tile again from the total before it. Tiles are independent, so the arithmetic runs across them.
Summaries are the triangles of a `MomentStack`: (2, entries, n).
"""

import functools
import math
from typing import Any

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import across, inlined, optional_kernel
from leastwise.kernels.lanes import SIDE_BY_SIDE, copy_lanes, lanes_at_once, scratch
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.moments.stacks.triangles import across_seconds, entry, positions

_ENOUGH_TILES = 4 * SIDE_BY_SIDE  # to work across, before tiles grow
_KEEP, _IS_HEAVIER, _SHARE, _SHARE_LO, _REDUCED, _REDUCED_LO = range(6)


class RunningSummaries:
    """Before each item joins the summary, the summary's weights are multiplied by its `keep`. So 0
    starts afresh, as the first must, and a fraction makes old rows fade.

    `items` are rows, as (1 or 2 parts, columns, n) with the weight first, or else triangles. All
    values must be finite. A `backward` scan counts its steps from the last item.
    """

    def __init__(self, items: Floats, columns: int, keep: Floats, backward: bool = False) -> None:
        self._items, self._keep, self._backward = items, keep, backward
        n, entries = len(keep), entry(columns, 0)
        self.tile_size = size = min(max(n // _ENOUGH_TILES, 6), 48 if entries < 200 else 128)
        self.tiles = -(-n // size)
        # The running total of the tiles, and where that before each tile is.
        self._before, self._at = np.zeros((2, entries, 1)), np.zeros(self.tiles, np.intp)
        if self.tiles == 1:
            return
        in_order = keep[::-1] if backward else keep

        def totals(run: slice) -> tuple[Floats, Floats]:
            kept = in_order[run.start * size : run.stop * size].reshape(-1, size).prod(axis=1)
            return self._steps(np.arange(run.start, run.stop), 1), kept

        parts = in_parallel(totals, split_rows(self.tiles - 1, n * entries * 1e-9))
        summed, kept = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        above = RunningSummaries(summed, columns, kept)
        self._before = above.of_tiles(np.arange(above.tiles))
        self._at[1:] = above.places(above.tiles)[: self.tiles - 1]

    def of_tiles(self, tiles: Indices) -> Floats:
        """The summary at the first step of each of these tiles, then at the second, and so on."""
        return self._steps(tiles, self.tile_size)

    def places(self, tiles: int) -> Indices:
        """Where `of_tiles` puts each item of so many tiles."""
        return np.arange(tiles * self.tile_size).reshape(-1, tiles).T.ravel()

    def _steps(self, tiles: Indices, kept_steps: int) -> Floats:
        summaries, at = self._before, self._at[tiles]
        firsts, size = tiles * self.tile_size, self.tile_size
        out = np.empty((2, summaries.shape[1], kept_steps, len(tiles)))
        firsts, step = (len(self._keep) - 1 - firsts, -1) if self._backward else (firsts, 1)
        layout = _layout(summaries.shape[1])
        _accumulate(summaries, at, self._items, self._keep, firsts, step, size, out, *layout)
        return out.reshape(2, summaries.shape[1], -1)


def prepend(earlier: Floats, at: Indices, keep: Floats, later: Floats) -> None:
    """Merge into each of the `later` summaries the earlier one `at` its place, times `keep`."""
    layout = _layout(later.shape[1])
    _accumulate(earlier, at, later, keep, np.arange(len(at)), 1, 1, later[:, :, None], *layout)


@functools.lru_cache(maxsize=16)
def _layout(entries: int) -> tuple[Array, Array]:
    """The entries of the weight and the means; and each entry of the scatter over its i and j."""
    i, j = positions(int(math.sqrt(2 * entries)))
    places = np.arange(entries, dtype=np.uint64)
    return places[j == 0], np.array([places[j > 0], i[j > 0], j[j > 0]])


def _seconds(summaries: Floats, at: Indices, *rest: Any) -> float:
    steps, entries, columns = int(rest[4]), summaries.shape[1], len(rest[-2])
    return steps * across_seconds(10, (2 * entries + 3 * columns) * len(at))


@optional_kernel(_seconds)
def _accumulate(
    summaries: Floats, at: Indices, items: Floats, keep: Floats, firsts: Indices, step: int,
    steps: int, out: Floats, means: Array, scatter: Array,
) -> None:  # fmt: skip
    """Each lane begins with the summary `at` its place, and adds so many items from its first.
    `out` gets as many of the last steps as it has room for: (2, entries, steps, lanes)."""
    entries, columns = summaries.shape[1], len(means)
    width = lanes_at_once(len(at), entries)
    are_rows, unseen = items.shape[1] < entries, steps - out.shape[2]
    own, other = scratch(2, entries, width), scratch(2, entries, width)
    gap, state = scratch(4, columns, width), scratch(1, 6, width)[0]
    places = np.empty(width, np.uint64)
    targets = means if are_rows else np.arange(entries).view(np.uint64)
    for start in range(0, len(at), width):
        lanes, first = min(width, len(at) - start), firsts[start:]
        begins = at[start:].view(np.uint64)
        for part in range(2):
            for e in across(0, entries):
                for s in across(0, lanes):
                    own[part, e, s] = summaries[part][e, begins[s]]
        for k in range(steps):
            for s in across(0, lanes):  # a last tile may be short, and repeats its last item
                places[s] = np.minimum(np.maximum(first[s] + k * step, 0), len(keep) - 1)
                state[_KEEP, s] = keep[places[s]]
            for part in range(len(items)):
                for e in across(0, items.shape[1]):
                    if steps == 1:  # then the items are summaries, one after the other
                        copy_lanes(other[part, e], items[part, e, start:], lanes)
                        continue
                    to = targets[e]
                    for s in across(0, lanes):
                        other[part, to, s] = items[part][e, places[s]]
            _merge_means(own, other, means, gap, state, lanes)
            _merge_scatter(own, scatter, gap, state, lanes)
            if not are_rows:
                _add_scatter(own, other, scatter[0], lanes)
            for part in range(2 * (k >= unseen)):
                for e in across(0, entries):
                    copy_lanes(out[part, e, k - unseen, start:], own[part, e], lanes)


@inlined
def _product(a_hi: Any, a_lo: Any, b_hi: Any, b_lo: Any) -> rounding.Pair:
    """a·b, whose parts may overlap, which saves time where it goes into a sum."""
    hi = a_hi * b_hi
    return hi, rounding.product_error(a_hi, b_hi, hi) + (a_hi * b_lo + a_lo * b_hi)


@inlined
def _merge_means(
    own: Floats, other: Floats, means: Array, gap: Floats, state: Floats, lanes: int
) -> None:
    """As `merge_into`, from the heavier mean. So that of an empty summary leaves no trace."""
    for s in across(0, lanes):
        a_hi, a_lo = _product(own[0, 0, s], own[1, 0, s], state[_KEEP, s], 0.0)
        b_hi, b_lo = other[0, 0, s], other[1, 0, s]
        theirs = (b_hi > a_hi) * 1.0
        ours = 1.0 - theirs
        hi, lo = rounding.add(a_hi, a_lo, b_hi, b_lo)
        share_hi, share_lo = rounding.divide(
            theirs * a_hi + ours * b_hi, theirs * a_lo + ours * b_lo, hi + (hi == 0), lo
        )
        state[_REDUCED, s], state[_REDUCED_LO, s] = _product(
            share_hi, share_lo, ours * a_hi + theirs * b_hi, ours * a_lo + theirs * b_lo
        )
        own[0, 0, s], own[1, 0, s], state[_IS_HEAVIER, s] = hi, lo, theirs
        state[_SHARE, s], state[_SHARE_LO, s] = (
            (ours - theirs) * share_hi,
            (ours - theirs) * share_lo,
        )
    for i in across(1, len(means)):
        e = means[i]
        for s in across(0, lanes):
            a_hi, a_lo, b_hi, b_lo = own[0, e, s], own[1, e, s], other[0, e, s], other[1, e, s]
            theirs, ours = state[_IS_HEAVIER, s], 1.0 - state[_IS_HEAVIER, s]
            hi, lo = rounding.add(b_hi, b_lo, -a_hi, -a_lo)
            gap[0, i, s], gap[1, i, s] = hi, lo
            own[0, e, s], own[1, e, s] = rounding.add_product(
                ours * a_hi + theirs * b_hi, ours * a_lo + theirs * b_lo,
                hi, lo, state[_SHARE, s], state[_SHARE_LO, s],
            )  # fmt: skip


@inlined
def _merge_scatter(own: Floats, scatter: Array, gap: Floats, state: Floats, lanes: int) -> None:
    """keep·S + reduced·gap·gapᵀ. The last two parts of `gap` are for reduced·gap."""
    for i in across(1, gap.shape[1]):
        for s in across(0, lanes):
            gap[2, i, s], gap[3, i, s] = _product(
                gap[0, i, s], gap[1, i, s], state[_REDUCED, s], state[_REDUCED_LO, s]
            )
    for k in across(0, scatter.shape[1]):
        e, i, j = scatter[0, k], scatter[1, k], scatter[2, k]
        for s in across(0, lanes):
            hi, lo = _product(own[0, e, s], own[1, e, s], state[_KEEP, s], 0.0)
            own[0, e, s], own[1, e, s] = rounding.add_product(
                hi, lo, gap[2, i, s], gap[3, i, s], gap[0, j, s], gap[1, j, s]
            )


@inlined
def _add_scatter(own: Floats, other: Floats, entries: Array, lanes: int) -> None:
    for k in across(0, len(entries)):
        e = entries[k]
        for s in across(0, lanes):
            own[0, e, s], own[1, e, s] = rounding.add(
                own[0, e, s], own[1, e, s], other[0, e, s], other[1, e, s]
            )
