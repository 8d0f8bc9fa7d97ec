"""Sums of cross-products in array operations alone, for a process that has not loaded Numba."""

import numpy as np

from leastwise.core import rounding
from leastwise.core.arrays import Floats
from leastwise.core.columns import Columns
from leastwise.core.double_double import DoubleDouble
from leastwise.core.sums import Sums, sum_of_logs


def seconds(n: int, m: int, precise: bool) -> float:
    """About how much longer `sum_products` takes than the compiled kernel."""
    return n * m * m * 4e-8 + m * 2e-4 if precise else n * m * (5e-10 + m * 1e-11)


def sum_products(rows: Columns, weights: Floats | None, shift: Floats, precise: bool) -> Sums:
    m = rows.shape[1]
    total, peaks = DoubleDouble(np.zeros((2, m + 1, m + 1))), np.zeros(m)
    for run in rows.blocks():
        block = rows[run]
        z = np.ones((m + 1, len(block)))
        np.concatenate([part.T for part in block.parts], out=z[:m])
        z[:m] -= shift[:, None]
        w = 1.0 if weights is None else weights[run]
        if precise:
            z *= w != 0
            peaks = np.maximum(peaks, np.abs(z[:m]).max(axis=1))
            total = total + _precise_products(z, w)
        else:
            if weights is not None:
                z *= np.sqrt(w)
            total = total + z @ z.T
    return Sums(shift, total[:m, :m], total[m], peaks, sum_of_logs(weights))


def _precise_products(z: Floats, w: Floats | float) -> DoubleDouble:
    """`(z * w) @ z.T`, summed in pairs."""
    m, n = z.shape
    z = np.pad(z, ((0, 0), (0, (1 << (n - 1).bit_length()) - n)))
    w = np.resize(w, z.shape[1])
    products = np.empty((2, m, m))
    for i in range(m):
        hi, lo = rounding.add_product(0.0, 0.0, z[i], 0.0, w, 0.0)
        hi, lo = rounding.add_product(0.0, 0.0, hi, lo, z[i:], 0.0)
        while (half := hi.shape[1] // 2) > 0:
            hi, lo = rounding.add(hi[:, :half], lo[:, :half], hi[:, half:], lo[:, half:])
        products[:, i, i:] = products[:, i:, i] = hi[:, 0], lo[:, 0]
    return DoubleDouble(products)
