"""A summary for each group of rows, without copying them or building indicator columns."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from leastwise.matrices.columns import FLOAT64_RESOLUTION, Columns
from leastwise.matrices.computed import Indicators
from leastwise.moments.grouped_products import sum_groups
from leastwise.moments.moments import Moments, check_width
from leastwise.moments.scan import SKIPPED, Grouping, Scan
from leastwise.moments.scanning import scan_rows
from leastwise.moments.stiff_weights import heaviest_weights
from leastwise.moments.summarize import (
    SAMPLE_ROWS,
    SMALL_BATCH,
    median,
    precise_shift,
    sorted_sample,
    trusted,
)
from leastwise.moments.sums import Sums

GroupSums = dict[int, tuple[int, Sums]]
"""The number of rows and the sums of each group that has any."""
_MOST_NARROW_COLUMNS = 31
_MOST_NARROW_GROUPS = 5  # each costs a turn over every row


@np.errstate(all="ignore")
def scan_and_sum(scan: Scan, grouping: Grouping, summed: Sequence[int]) -> GroupSums:
    """Make the scan. If these of its columns are few and have no gaps, sum them on the way."""
    n, m = len(scan.columns[0].values), len(summed)
    if (
        m <= _MOST_NARROW_COLUMNS
        and grouping.size <= _MOST_NARROW_GROUPS
        and _may_sum_quickly(n, m)
    ):
        spaced = np.arange(0, n, n // SAMPLE_ROWS)
        if grouping.groups is not None:
            spaced = spaced[grouping.groups[spaced] != SKIPPED]
        ordered = np.sort([scan.columns[j].values[spaced] for j in summed])
        if len(spaced) and np.isfinite(ordered).all():
            quick = scan_rows(scan, grouping, summed, ordered[:, len(spaced) // 2].tolist())
            if _are_finite(quick):
                return quick
    return scan_rows(scan, grouping)


@np.errstate(all="ignore")
def summarize_groups(
    rows: Columns, grouping: Grouping, indicators: Indicators | None = None,
    quick: GroupSums | None = None,
) -> dict[int, Moments]:  # fmt: skip
    """The features are the indicators, and then all but the last of `rows`, which is the target.

    Weights are above zero, and `quick` is from `scan_and_sum`. It leaves out a group that needs
    `summarize`, for sums that are out of range or weights that are stiff.
    """
    (n, m), found = rows.shape, dict[int, Moments]()
    check_width(m - 1 + (indicators.size if indicators else 0))
    # Indicators add up to the constant, which only precise sums can tell.
    if _may_sum_quickly(n, m) and not indicators:
        quick = quick or sum_groups(rows, median(rows, None, n), False, grouping)
        for group, (count, sums) in quick.items():
            if moments := trusted(sums, rows, count, 1, partial(grouping.weights_in, group)):
                found[group] = moments
        if len(found) == len(quick):
            return _without_stiff(found, grouping)

    shift, may_round, resolution = precise_shift(rows, sorted_sample(rows, None, n))
    precise = sum_groups(rows, shift, True, grouping)
    if np.count_nonzero(may_round):
        peaks = np.max([sums.peaks for _, sums in precise.values()], axis=0, initial=0)
        if (rounded := may_round & (peaks >= np.abs(shift) / 2)).any():
            shift = np.where(rounded, 0.0, shift)
            precise = sum_groups(rows, shift, True, grouping)
    if indicators:
        from leastwise.moments.level_products import sum_levels

        beside = sum_levels(indicators, rows, shift, grouping)
        precise = {g: (count, beside(g, sums)) for g, (count, sums) in precise.items()}
        resolution = np.concatenate([np.full(indicators.size, FLOAT64_RESOLUTION), resolution])
    found = {group: sums.centre(count, 1, resolution) for group, (count, sums) in precise.items()}
    return _without_stiff({g: each for g, each in found.items() if each.is_in_range()}, grouping)


def _may_sum_quickly(n: int, m: int) -> bool:
    return n * m * m > SMALL_BATCH and n > 1.25 * m


def _are_finite(found: GroupSums) -> bool:
    return all(math.isfinite(sums.squares.sum() + sums.log_weight) for _, sums in found.values())


def _without_stiff(found: dict[int, Moments], grouping: Grouping) -> dict[int, Moments]:
    groups, _, weights = grouping
    if weights is None:
        return found

    def is_stiff(group: int, moments: Moments) -> bool:
        most = min(moments.n_features or 1, moments.count - 1)
        if not moments.has_uneven_weights() or 2 * most * weights.max() < moments.weight:
            return False
        own = weights if groups is None else weights[groups == group]
        return heaviest_weights(own, most) is not None

    return {group: moments for group, moments in found.items() if not is_stiff(group, moments)}
