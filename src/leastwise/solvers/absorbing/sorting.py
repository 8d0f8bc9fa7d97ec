"""The rows' codes and weights, in the order of one effect's levels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Floats, Indices, read_only
from leastwise.kernels.jit import optional_kernel
from leastwise.kernels.numbering import Codes
from leastwise.kernels.threads import in_parallel, split_rows


class SortedRows(NamedTuple):
    starts: Indices
    """Each level's first row, and then the number of rows. A level's heaviest row comes first."""
    others: Codes
    """Rows × other effects. The levels of each are numbered after those of the one before."""
    weights: Floats
    """Empty if they are all 1."""


class Cells(NamedTuple):
    """The pairs of levels that share rows, in the order of the first level, with their weights."""

    first: Codes
    second: Codes
    weights: Floats


def sort_rows(
    codes: Codes, levels: int, others: Sequence[Codes], offsets: Sequence[int],
    weights: Floats | None = None,
) -> SortedRows:  # fmt: skip
    """A counting sort. The `offsets` are added to the other effects' codes."""
    n, codes = len(codes), read_only(codes)
    runs = split_rows(n, 4e-9 * n, max(n // max(levels, 1), 1))
    places = np.zeros((len(runs), levels), np.int32 if n < 2**31 else np.int64)
    in_parallel(lambda thread: _count(codes[runs[thread]], places[thread]), range(len(runs)))
    starts = np.empty(levels + 1, np.intp)
    _first_places(places, starts)
    rows = SortedRows(
        starts, np.empty((n, len(others)), np.int32), np.empty(n * (weights is not None))
    )

    def work(thread: int) -> None:
        run = runs[thread]
        for start in range(run.start, run.stop, 1 << 16):
            block = slice(start, min(start + (1 << 16), run.stop))
            own = np.stack(
                [each[block] + np.int32(at) for each, at in zip(others, offsets, strict=True)]
            )
            own_weights = rows.weights if weights is None else np.array(weights[block])
            _place(codes[block], own, own_weights, places[thread], rows.others, rows.weights)

    in_parallel(work, range(len(runs)))
    if weights is not None:
        _put_heaviest_first(*rows)
    return rows


@optional_kernel(lambda codes, counts: 3e-7 * len(codes))
def _count(codes: Codes, counts: Codes) -> None:
    for code in codes:
        counts[np.uint32(code)] += 1


@optional_kernel(lambda counts, starts: 5e-7 * counts.size)
def _first_places(counts: Codes, starts: Indices) -> None:
    place = 0
    for level in range(counts.shape[1]):
        starts[level] = place
        for thread in range(len(counts)):
            counts[thread, level], place = place, place + counts[thread, level]
    starts[-1] = place


@optional_kernel(lambda codes, others, *_: 1e-6 * others.size)
def _place(
    codes: Codes, others: Codes, weights: Floats, places: Codes, out: Codes, out_weights: Floats
) -> None:
    for row in range(len(codes)):
        place = np.uint64(places[np.uint32(codes[row])])
        places[np.uint32(codes[row])] += 1
        for k in range(len(others)):
            out[place, k] = others[k, row]
        if len(weights):
            out_weights[place] = weights[row]


@optional_kernel(lambda starts, others, weights: 5e-7 * len(weights))
def _put_heaviest_first(starts: Indices, others: Codes, weights: Floats) -> None:
    for level in range(len(starts) - 1):
        first = best = starts[level]
        for row in range(first, starts[level + 1]):
            best = row if weights[row] > weights[best] else best
        if best != first:
            weights[first], weights[best] = weights[best], weights[first]
            for k in range(others.shape[1]):
                others[first, k], others[best, k] = others[best, k], others[first, k]


def cells(rows: SortedRows, effect: int, levels: int, fewest: int) -> Cells:
    """With one of the other effects, whose codes are below `levels`. Sorted levels with fewer
    cells than `fewest` are left out, and the rest are numbered afresh."""
    n = rows.starts[-1] - rows.starts[0]
    found = Cells(np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n))
    count = _merge_rows(*rows, effect, fewest, np.full(levels, -1), *found)
    return Cells(found.first[:count], found.second[:count], found.weights[:count])


@optional_kernel(lambda starts, *_: 1.5e-6 * (starts[-1] - starts[0]))
def _merge_rows(
    starts: Indices, others: Codes, weights: Floats, effect: int, fewest: int, places: Indices,
    first: Codes, second: Codes, totals: Floats,
) -> int:  # fmt: skip
    count = kept = 0
    for level in range(len(starts) - 1):
        begin = count
        for row in range(starts[level], starts[level + 1]):
            other = np.uint32(others[np.uint64(row), effect])
            weight = weights[np.uint64(row)] if len(weights) else 1.0
            if places[other] < begin:
                places[other], first[count], second[count], totals[count] = (
                    count,
                    kept,
                    other,
                    weight,
                )
                count += 1
            else:
                totals[np.uint64(places[other])] += weight
        if count - begin >= fewest:
            kept += 1
        else:
            for cell in range(begin, count):
                places[second[cell]] = -1
            count = begin
    return count
