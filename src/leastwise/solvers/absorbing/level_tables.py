"""Tables with a row for each level, laid out so that a kernel reaches one in few cache lines."""

import numpy as np

from leastwise.kernels.arrays import Floats, aligned_zeros, read_only
from leastwise.kernels.jit import across, can_skip_numba, kernel, optional_kernel
from leastwise.kernels.numbering import Codes

LINE = 8
"""Floats in a cache line, which is a whole number of registers on any processor."""
_FEW_VALUES = 4096
_STRIP = 64 * LINE  # floats of a table to treat as one long row, which vectorises better


def new_table(levels: int, columns: int) -> Floats:
    """Zeros, with spare columns to fill whole cache lines."""
    return aligned_zeros(levels, -(-columns // LINE) * LINE)


def checked_codes(codes: Codes, rows: int, levels: int) -> Codes:
    """Kernels use a code as an address, so it must lie inside its table."""
    codes = np.ascontiguousarray(codes, np.int32)
    if codes.shape != (rows,) or (rows and codes.view(np.uint32).max() >= levels):
        raise ValueError(f"Each of the {rows} rows needs a code from 0 to {levels - 1}.")
    return read_only(codes)


def sum_by_level(codes: Codes, levels: int, values: Floats) -> Floats:
    return np.column_stack([np.bincount(codes, column, levels) for column in values.T])


def suits_numpy(values: int, seconds: float) -> bool:
    """Whether a job, which takes NumPy this long, is too small to load or compile kernels for."""
    return values <= _FEW_VALUES or can_skip_numba(seconds, __name__)


def level_weights(codes: Codes, levels: int, weights: Floats | None) -> Floats:
    if suits_numpy(len(codes), 1e-8 * len(codes)):
        return np.bincount(codes, weights, levels).astype(np.float64)
    totals = np.zeros(levels)
    _add_weights(codes, read_only(np.empty(0) if weights is None else weights), totals)
    return totals


@kernel
def _add_weights(codes: Codes, weights: Floats, totals: Floats) -> None:
    for row in range(len(codes)):
        totals[np.uint32(codes[row])] += weights[row] if len(weights) else 1.0


def dots(a: Floats, b: Floats) -> Floats:
    """Of each column of two contiguous tables, a cache line wide."""
    totals = np.zeros(_STRIP)
    _add_products(a.ravel(), b.ravel(), totals)
    return totals.reshape(-1, LINE).sum(axis=0)  # type: ignore[no-any-return]


@optional_kernel(lambda a, *_: 1e-8 * len(a))
def _add_products(a: Floats, b: Floats, totals: Floats) -> None:
    for start in range(0, len(a), _STRIP):
        left, right = a[start : start + _STRIP], b[start : start + _STRIP]
        for j in across(0, len(left)):
            totals[j] += left[j] * right[j]


def column_squares(table: Floats, weights: Floats) -> Floats:
    """Weighted sums, for such a table."""
    weighted = np.empty_like(table)
    scale_rows(table, weights, weighted)
    return dots(table, weighted)


def combine(a: Floats, keep: Floats | float, b: Floats, add: Floats | float) -> None:
    """`a = a * keep + b * add`, for such tables and a factor for each column."""
    factors = np.empty((2, _STRIP // LINE, LINE))
    factors[0], factors[1] = keep, add
    _combine(a.reshape(-1, copy=False), b.ravel(), factors.reshape(2, -1))


@optional_kernel(lambda a, *_: 1e-8 * len(a))
def _combine(a: Floats, b: Floats, factors: Floats) -> None:
    for start in range(0, len(a), _STRIP):
        left, right = a[start : start + _STRIP], b[start : start + _STRIP]
        for j in across(0, len(left)):
            left[j] = left[j] * factors[0, j] + right[j] * factors[1, j]


def scale_rows(table: Floats, factors: Floats, out: Floats) -> None:
    """`out = table * factors[:, None]`, which NumPy does slowly on rows so short."""
    if suits_numpy(table.size, 3e-9 * table.size):
        np.multiply(table, factors[:, None], out=out)
    else:
        _scale_rows(table.reshape(len(table), -1, LINE), factors, out.reshape(len(out), -1, LINE))


@kernel
def _scale_rows(table: Floats, factors: Floats, out: Floats) -> None:
    for level in range(len(table)):
        for line in range(table.shape[1]):
            for j in range(LINE):
                out[level, line, j] = table[level, line, j] * factors[level]


def inverse_of(weights: Floats) -> Floats:
    """Zero for a level with no rows."""
    return np.divide(1.0, weights, out=np.zeros(len(weights)), where=weights > 0)
