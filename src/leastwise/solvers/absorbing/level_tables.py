"""Tables with a row for each level, laid out so that a kernel reaches one in few cache lines."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import TypeVar

import numpy as np

from leastwise.kernels.arrays import Floats, aligned_zeros, read_only
from leastwise.kernels.jit import across, can_skip_numba, kernel, optional_kernel
from leastwise.kernels.numbering import Codes
from leastwise.kernels.threads import in_parallel, split_rows

T = TypeVar("T")

LINE = 8
"""Floats in a cache line, which is a whole number of registers on any processor."""
ROW_KERNELS = "leastwise.solvers.absorbing.row_kernels"
LINE_KERNELS = "leastwise.solvers.absorbing.line_kernels"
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


def exact_sum_by_level(codes: Codes, levels: int, values: Floats) -> Floats:
    """Rounded about once. High parts that lie on a level's own grid add up without error (Rump,
    Ogita and Oishi 2008)."""
    grid = np.ldexp(2.0, np.frexp(sum_by_level(codes, levels, np.abs(values)))[1])[codes]
    high = (values + grid) - grid
    return sum_by_level(codes, levels, high) + sum_by_level(codes, levels, values - high)


def level_weights(codes: Codes, levels: int, weights: Floats | None) -> Floats:
    if can_skip_numba(2e-9 * len(codes), __name__):
        return np.bincount(codes, weights, levels).astype(np.float64)
    totals = np.zeros(levels)
    _add_weights(codes, read_only(np.empty(0) if weights is None else weights), totals)
    return totals


@kernel
def _add_weights(codes: Codes, weights: Floats, totals: Floats) -> None:
    for row in range(len(codes)):
        totals[np.uint32(codes[row])] += weights[row] if len(weights) else 1.0


def _in_runs(work: Callable[[slice], T], table: Floats) -> list[T]:
    """A table of many levels is slow to read, so the threads share them out."""
    return in_parallel(work, split_rows(len(table), 2e-10 * table.size))


def dots(a: Floats, b: Floats) -> Floats:
    """Of each column of two contiguous tables, a cache line wide."""

    def work(run: slice) -> Floats:
        _add_products(a[run].ravel(), b[run].ravel(), totals := np.zeros(_STRIP))
        return totals

    totals: Floats = reduce(operator.iadd, _in_runs(work, a)).reshape(-1, LINE).sum(axis=0)
    return totals


@optional_kernel(lambda a, *_: 4e-9 * len(a))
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
    strips = factors.reshape(2, -1)
    _in_runs(lambda run: _combine(a[run].reshape(-1, copy=False), b[run].ravel(), strips), a)


@optional_kernel(lambda a, *_: 5e-9 * len(a))
def _combine(a: Floats, b: Floats, factors: Floats) -> None:
    for start in range(0, len(a), _STRIP):
        left, right = a[start : start + _STRIP], b[start : start + _STRIP]
        for j in across(0, len(left)):
            left[j] = left[j] * factors[0, j] + right[j] * factors[1, j]


def scale_rows(table: Floats, factors: Floats, out: Floats) -> None:
    """`out = table * factors[:, None]`, which NumPy does slowly on rows so short."""
    lines, out = (each.reshape(len(each), -1, LINE) for each in (table, out))
    _in_runs(lambda run: _scale_rows(lines[run], factors[run], out[run]), table)


@optional_kernel(lambda table, *_: 2e-5 + 2e-9 * table.size)
def _scale_rows(table: Floats, factors: Floats, out: Floats) -> None:
    for level in across(0, len(table)):
        for line in range(table.shape[1]):
            for j in range(LINE):
                out[level, line, j] = table[level, line, j] * factors[level]


def inverse_of(weights: Floats) -> Floats:
    """Zero for a level with no rows."""
    return np.divide(1.0, weights, out=np.zeros(len(weights)), where=weights > 0)
