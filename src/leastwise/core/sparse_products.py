"""Precise cross-products of sparse rows, at a cost that follows the pairs of non-zeros."""

from typing import Any

import numpy as np

from leastwise.core import rounding
from leastwise.core.arrays import Array, Floats, Indices
from leastwise.core.double_double import DoubleDouble
from leastwise.core.jit import kernel
from leastwise.core.sums import Sums, exact_shift, sum_of_logs
from leastwise.core.threads import in_parallel, split_rows

_PAIR_SECONDS = 2e-9


def is_quicker(X: Any) -> bool:
    """Whether this kernel beats filling in the zeros for the dense one."""
    n, p = X.shape
    return bool(_seconds(X) < n * p * (1e-9 + p * 1.5e-11))


def _seconds(X: Any) -> float:
    lengths = np.diff(X.indptr) + 2.0
    return float(np.square(lengths).sum()) / 2 * _PAIR_SECONDS


def canonical(X: Any) -> Any:
    """A float64 CSR matrix with sorted, distinct entries. The caller's is not changed."""
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.astype(np.float64)
        X.sum_duplicates()
    return X if X.dtype == np.float64 else X.astype(np.float64)


def column_ranges(X: Any) -> tuple[Floats, Floats]:
    """The least and greatest value in each column of a canonical matrix, zeros included."""
    low, high = np.full(X.shape[1], np.inf), np.full(X.shape[1], -np.inf)
    counts = np.zeros(X.shape[1], np.int64)
    _find_ranges(X.indices, X.data, low, high, counts)
    gaps = counts < X.shape[0]
    return np.where(gaps, np.minimum(low, 0), low), np.where(gaps, np.maximum(high, 0), high)


def sum_products(X: Any, y: Array, weights: Floats | None, n_jobs: int | None) -> Sums:
    X, y = canonical(X), np.array(y, dtype=np.float64, order="C")
    n, m = X.shape[0], X.shape[1] + y.shape[1]
    low, high = (
        np.concatenate(ends)
        for ends in zip(column_ranges(X), (y.min(axis=0), y.max(axis=0)), strict=True)
    )
    shift = exact_shift(low, high)
    w = np.ones(n) if weights is None else weights

    def work(run: slice) -> DoubleDouble:
        pairs = np.zeros((m + 1, m + 1, 2))  # hi beside lo: one cache miss a product
        starts = X.indptr[run.start : run.stop + 1]
        _add_rows(starts, X.indices, X.data, y[run], w[run], shift, pairs)
        return DoubleDouble(pairs.transpose(2, 0, 1))

    first, *others = in_parallel(work, split_rows(n, _seconds(X) - m * m * 1e-8, n_jobs))
    total = sum(others, first)
    peaks = np.maximum(high - shift, shift - low)
    return Sums(shift, total[:m, :m], total[m], peaks, sum_of_logs(weights))


@kernel
def _find_ranges(
    indices: Indices, data: Floats, low: Floats, high: Floats, counts: Indices
) -> None:
    for entry in range(len(data)):
        j = indices[entry]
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
            i = columns[a]
            hi = weights[row] * values[a]
            lo = rounding.product_error(weights[row], values[a], hi)
            for b in range(np.uint64(a), np.uint64(size)):
                k = columns[b]
                pairs[i, k, 0], pairs[i, k, 1] = rounding.add_product(
                    pairs[i, k, 0], pairs[i, k, 1], hi, lo, values[b], 0.0
                )
    for i in range(m + 1):
        for j in range(i):
            pairs[i, j, 0], pairs[i, j, 1] = pairs[j, i, 0], pairs[j, i, 1]
