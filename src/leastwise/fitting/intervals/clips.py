"""Rows past the range to which a searched equation clips a number, where leverage sees nothing."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from leastwise.design.rows import Rows
from leastwise.kernels.arrays import Floats


def running_on(
    predict: Callable[[Rows], Floats], columns: Rows, ranges: Mapping[str, tuple[float, float]]
) -> Floats:
    """What each prediction would gain if it ran on past the ends of these columns' ranges, at the
    slope that it has over an equal distance within them."""
    gains = np.zeros(len(columns))
    for name, (low, high) in ranges.items():
        x = columns.numbers[name]
        if not len(outside := np.flatnonzero((x < low) | (x > high))):
            continue
        rows, edge = columns[outside], x[outside].clip(low, high)
        inner = (2 * edge - x[outside]).clip(low, high)
        at_edge, within = (
            predict(replace(rows, numbers=rows.numbers | {name: at})) for at in (edge, inner)
        )
        with np.errstate(all="ignore"):
            slope = (at_edge - within) / (edge - inner)
            gains[outside] += np.nan_to_num(at_edge + slope * (x[outside] - edge) - predict(rows))
    return gains
