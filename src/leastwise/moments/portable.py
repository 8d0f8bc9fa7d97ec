"""Sums of cross-products in array operations alone, for a process that has not loaded Numba."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.array_products import fast_row_products, row_products
from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.threads import blas_threads
from leastwise.matrices.columns import Columns
from leastwise.moments.sums import Sums, sum_of_logs

_BLOCKS_AT_ONCE = 4
_FAST_VALUES = 1 << 16
_PRECISE_VALUES = 1 << 14  # their slices stay in the cache
_NEVER_THREADED_PRODUCTS = 1 << 18  # by OpenBLAS


def seconds(n: int, m: int, precise: bool) -> float:
    """About how much longer `sum_products` takes than the compiled kernel."""
    return 5e-5 + n * m * (8e-9 + m * 4e-10 if precise else 2e-9 + m * 3e-11)


def sum_products(rows: Columns, weights: Floats | None, shift: Floats, precise: bool) -> Sums:
    n, m = rows.shape
    # BLAS's threads would ignore `n_jobs`, and hang if another thread forked meanwhile.
    may_thread = n * (m + 1) ** 2 * (16 if precise else 1) > _NEVER_THREADED_PRODUCTS
    with blas_threads(1) if may_thread else nullcontext():
        return _sum_blocks(rows, weights, shift, precise)


def _sum_blocks(rows: Columns, weights: Floats | None, shift: Floats, precise: bool) -> Sums:
    m = rows.shape[1]
    total, peaks = None, np.zeros(m)
    for run, z in _shifted_blocks(rows, shift, precise):
        w = None if weights is None else weights[run]
        if precise:
            if w is not None:
                z *= w != 0
            peaks = np.maximum(peaks, np.abs(z[:m]).max(axis=1))
            block = row_products(z, w)
        else:
            if w is not None:
                z *= np.sqrt(w)
            block = fast_row_products(z)
        total = block if total is None else rounding.add(*total, *block)
    whole = DoubleDouble(np.zeros((2, m + 1, m + 1)) if total is None else np.array(total))
    return Sums(shift, whole[:m, :m], whole[m], peaks, sum_of_logs(weights))


def _shifted_blocks(rows: Columns, shift: Floats, precise: bool) -> Iterator[tuple[slice, Floats]]:
    """Each block's columns less their shifts, and ones, as the rows of a matrix. Several are made
    at once, since a block has too few rows to pay for a call on each column."""
    n, m = rows.shape
    height = max(512, (_PRECISE_VALUES if precise else _FAST_VALUES) // m)
    for start in range(0, n, _BLOCKS_AT_ONCE * height):
        stop, column = min(start + _BLOCKS_AT_ONCE * height, n), 0
        z = np.empty((m + 1, stop - start))
        z[m] = 1
        for part in rows[start:stop].parts:  # those of all the rows may be a copy
            own = slice(column, column := column + part.shape[1])
            np.subtract(part.T, shift[own, None], out=z[own], dtype=np.float64)
        for first in range(start, stop, height):
            yield slice(first, first + height), z[:, first - start : first - start + height]


def precise_products(z: Any, w: Any, xp: Any) -> Any:
    """`(z * w) @ z.T` as stacked (hi, lo), in any array API namespace `xp`, whose own product of
    matrices may not round as `row_products` needs."""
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
