"""Precise cross-products of sparse rows, at a cost that follows the pairs of non-zeros."""

from typing import Any

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import can_skip_numba, kernel
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.matrices.columns import EXACT, Columns, canonical
from leastwise.moments import portable
from leastwise.moments.noise import measure_resolution
from leastwise.moments.sums import Sums, exact_shift, sum_of_logs

_PAIR_SECONDS = 2e-9


def is_quicker(X: Any) -> bool:
    """Whether this kernel beats filling in the zeros for the dense one."""
    n, p = X.shape
    if _seconds(X) >= n * p * (1e-9 + p * 1.5e-11):
        return False
    return not can_skip_numba(n * p * 2e-9 + portable.seconds(n, p, precise=True), __name__)


def _seconds(X: Any) -> float:
    lengths = np.diff(X.indptr) + 2.0
    return float(np.square(lengths).sum()) / 2 * _PAIR_SECONDS


def sum_products(
    X: Any, y: Array, weights: Floats | None, n_jobs: int | None
) -> tuple[Sums, Floats]:
    """The sums, and the resolution of each column."""
    given = X, Columns([y])
    X, y = canonical(X), np.array(y, dtype=np.float64, order="C")
    n, m = X.shape[0], X.shape[1] + y.shape[1]
    w = np.ones(n) if weights is None else weights
    low, high, counts = np.full(m, np.inf), np.full(m, -np.inf), np.zeros(m, np.int64)
    _find_ranges(X.indptr, X.indices, X.data, w, low, high, counts)
    gaps = counts < np.count_nonzero(w)
    low, high = np.where(gaps, np.minimum(low, 0), low), np.where(gaps, np.maximum(high, 0), high)
    counted = y if weights is None else y[w != 0]
    low[X.shape[1] :], high[X.shape[1] :] = counted.min(0), counted.max(0)
    sizes = np.split(np.maximum(high, -low), [X.shape[1]])
    resolution = np.concatenate(list(map(measure_resolution, given, sizes)))
    shift = np.where((resolution <= EXACT) & ~gaps, low, exact_shift(low, high))

    runs = split_rows(n, _seconds(X) - m * m * 5e-9, n_jobs)
    pairs = np.zeros((len(runs), (m + 1) * (m + 2) // 2, 2))  # hi beside lo: one cache miss

    def work(thread: int) -> None:
        run = runs[thread]
        starts = X.indptr[run.start : run.stop + 1]
        _add_rows(starts, X.indices, X.data, y[run], w[run], shift, pairs[thread])

    in_parallel(work, range(len(runs)))
    products, totals = np.empty((2, m, m)), np.empty((2, m + 1))
    unpack_pairs(pairs, products, totals)
    peaks = np.maximum(high - shift, shift - low)
    sums = Sums(shift, DoubleDouble(products), DoubleDouble(totals), peaks, sum_of_logs(weights))
    return sums, resolution


@kernel
def _find_ranges(
    starts: Indices,
    indices: Indices,
    data: Floats,
    weights: Floats,
    low: Floats,
    high: Floats,
    counts: Indices,
) -> None:
    for row in range(len(weights)):
        for entry in range(starts[row], starts[row + 1] if weights[row] else 0):
            j = np.uint64(indices[entry])
            low[j], high[j] = min(low[j], data[entry]), max(high[j], data[entry])
            counts[j] += 1


@kernel
def _add_rows(
    starts: Indices,
    indices: Indices,
    data: Floats,
    y: Floats,
    weights: Floats,
    shift: Floats,
    pairs: Floats,
) -> None:
    m = len(shift)
    p = m - y.shape[1]
    columns, values = np.empty(m + 1, np.uint64), np.empty(m + 1)
    for row in range(len(y)):
        size = 0
        for entry in range(starts[row], starts[row + 1]):
            columns[size], values[size] = indices[entry], data[entry] - shift[indices[entry]]
            size += 1
        for j in range(p, m + 1):
            columns[size], values[size] = j, y[row, j - p] - shift[j] if j < m else 1.0
            size += 1
        for a in range(size):
            hi = weights[row] * values[a]
            lo = rounding.product_error(weights[row], values[a], hi)
            line = columns[a] * (columns[a] + np.uint64(1)) // np.uint64(2)
            for b in range(a + 1):
                at = line + columns[b]
                pairs[at, 0], pairs[at, 1] = rounding.add_product(
                    pairs[at, 0], pairs[at, 1], hi, lo, values[b], 0.0
                )


@kernel
def unpack_pairs(pairs: Floats, products: Floats, totals: Floats) -> None:
    """Add up the threads' lower triangles, as a symmetric matrix and its last row."""
    m, at = products.shape[1], 0
    for i in range(m + 1):
        for j in range(i + 1):
            hi, lo = pairs[0, at, 0], pairs[0, at, 1]
            for thread in range(1, len(pairs)):
                hi, lo = rounding.add(hi, lo, pairs[thread, at, 0], pairs[thread, at, 1])
            at += 1
            if i == m:
                totals[0, j], totals[1, j] = hi, lo
            else:
                products[0, i, j] = products[0, j, i] = hi
                products[1, i, j] = products[1, j, i] = lo
