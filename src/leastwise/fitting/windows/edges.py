"""Where each window starts, and how it is cut in two.

The rows are cut into segments, so that a window is the end of one and the start of the next. Its
summary is then one merge, however long it is (the two stacks of Tangwongsan et al. 2017).
"""

from typing import NamedTuple

import numpy as np

from leastwise.design.rows import Mask
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import optional_kernel


class Edges(NamedTuple):
    """For each row of a series that is sorted by group and time."""

    starts: Indices
    """The first row of its window. If rows can leave, it is the first with a weight."""
    counts: Indices
    """The rows with a weight in its window."""
    previous: Indices
    """The row before the first of its time and group."""
    has_past: Mask
    """Whether that row is of the same group."""
    reaches_back: Mask
    """Whether its window starts in the segment before its own."""
    continues: Floats
    """0 if it begins a segment, and else 1. One more 0 ends the series."""


def find_edges(
    groups: Array, times: Array, weights: Floats, most_rows: int, span: float, is_bounded: bool
) -> Edges:
    """A window has at most so many rows, and its times differ by less than `span`."""
    n = len(groups)
    edges = Edges(*np.empty((3, n), np.intp), *np.empty((2, n), bool), np.zeros(n + 1))  # type: ignore[call-arg]
    _find_edges(groups, times, weights, min(most_rows, n), span, is_bounded, *edges)
    return edges


@optional_kernel(lambda groups, *_: 2e-6 * len(groups))
def _find_edges(
    groups: Array, times: Array, weights: Floats, most_rows: int, span: float, is_bounded: bool,
    starts: Indices, counts: Indices, previous: Indices, has_past: Mask, reaches_back: Mask,
    continues: Floats,
) -> None:  # fmt: skip
    start = segment = first = tie = count = 0
    for i in range(len(groups)):
        if groups[i] != groups[first]:
            start, segment, first, tie, count = i, i, i, i, 0
        if times[i] != times[tie]:
            tie = i
        count += int(weights[i] > 0)
        while i - start >= most_rows or times[i] - times[start] >= span:
            count -= int(weights[start] > 0)
            start += 1
        while is_bounded and start < i and not weights[start] > 0:
            start += 1
        if start > segment:
            segment = i
        starts[i], counts[i], previous[i], has_past[i] = start, count, tie - 1, tie > first
        reaches_back[i], continues[i] = start < segment, segment < i


def segment_origins(firsts: Indices, numbers: Floats, weights: Floats, is_bounded: bool) -> Floats:
    """(numbers, segments): for the windows that end in each segment, values from within them all.

    So neither a later row nor one that has left can cost a window its digits. Where no row ever
    leaves, an outlier would stay the origin, so it is the median of the first three. `firsts` has
    each segment's first row, and then the end.
    """
    used = np.flatnonzero(weights > 0)
    lasts = used.searchsorted(firsts[:-1] + 1 if is_bounded else firsts[1:]) - 1
    used = np.append(used, 0)  # for a segment with no row to go by
    if is_bounded:
        return numbers[:, used[lasts]]
    three = np.minimum(used[:-1].searchsorted(firsts[:-1]) + np.arange(3)[:, None], lasts)
    return np.sort(numbers[:, used[three]], axis=1)[:, 1]


@optional_kernel(lambda keep, weights: 2e-6 * len(keep))
def sums_of_decays(keep: Floats, weights: Floats) -> Floats:
    """(2, n): over the rows so far that have a weight, the sum of what fading has left of each,
    and the sum of its square."""
    sums, total, squares = np.empty((2, len(keep))), 0.0, 0.0
    for i in range(len(keep)):
        total = keep[i] * total + (weights[i] > 0)
        squares = keep[i] * keep[i] * squares + (weights[i] > 0)
        sums[0, i], sums[1, i] = total, squares
    return sums
