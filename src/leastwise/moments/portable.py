"""Sums of cross-products in array operations alone, for a process that has not loaded Numba."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble
from leastwise.matrices.columns import Columns
from leastwise.moments.sums import Sums, sum_of_logs

_BLOCKS_AT_ONCE = 4


def seconds(n: int, m: int, precise: bool) -> float:
    """About how much longer `sum_products` takes than the compiled kernel."""
    return n * m * m * 4e-8 + m * 2e-4 if precise else n * m * (5e-10 + m * 1e-11)


def sum_products(rows: Columns, weights: Floats | None, shift: Floats, precise: bool) -> Sums:
    m = rows.shape[1]
    total, peaks = DoubleDouble(np.zeros((2, m + 1, m + 1))), np.zeros(m)
    for run, z in _shifted_blocks(rows, shift):
        w = 1.0 if weights is None else weights[run]
        if precise:
            z *= w != 0
            peaks = np.maximum(peaks, np.abs(z[:m]).max(axis=1))
            total = total + DoubleDouble(precise_products(z, w, np))
        else:
            if weights is not None:
                z *= np.sqrt(w)
            total = total + z @ z.T
    return Sums(shift, total[:m, :m], total[m], peaks, sum_of_logs(weights))


def _shifted_blocks(rows: Columns, shift: Floats) -> Iterator[tuple[slice, Floats]]:
    """Each block's columns less their shifts, and ones, as the rows of a matrix. Several are made
    at once, since a block has too few rows to pay for a call on each column."""
    runs, m = [*rows.blocks()], rows.shape[1]
    for first in range(0, len(runs), _BLOCKS_AT_ONCE):
        some = runs[first : first + _BLOCKS_AT_ONCE]
        start, stop, column = some[0].start, some[-1].stop, 0
        z = np.empty((m + 1, stop - start))
        z[m] = 1
        for part in rows[start:stop].parts:
            own = slice(column, column := column + part.shape[1])
            np.subtract(part.T, shift[own, None], out=z[own], dtype=np.float64)
        yield from ((run, z[:, run.start - start : run.stop - start]) for run in some)


def precise_products(z: Any, w: Any, xp: Any) -> Any:
    """`(z * w) @ z.T` as stacked (hi, lo), in any array API namespace `xp`."""
    weighted = rounding.add_product(0.0, 0.0, z, 0.0, w, 0.0)
    rows = []
    for i in range(z.shape[0]):
        hi, lo = rounding.add_product(0.0, 0.0, weighted[0][i, :], weighted[1][i, :], z, 0.0)
        while (n := hi.shape[1]) > 1:  # add the halves, and carry any odd column along
            a, b, odd = slice(n // 2), slice(n - n // 2, n), slice(n // 2, n - n // 2)
            halved = rounding.add(hi[:, a], lo[:, a], hi[:, b], lo[:, b])
            hi = xp.concat([halved[0], hi[:, odd]], axis=1)
            lo = xp.concat([halved[1], lo[:, odd]], axis=1)
        rows.append(xp.stack([hi[:, 0], lo[:, 0]]))
    return xp.stack(rows, axis=1)
