"""The kernels that sum each column's weights, values and squares about a shift, skipping NaN."""

from typing import Any

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import FLOAT64, Floats, Indices
from leastwise.kernels.jit import inlined, kernel
from leastwise.kernels.simd import (
    LANES,
    REGISTER_BYTES,
    fma,
    larger_magnitude,
    load,
    load_number,
    splat,
    store,
    unless_nan,
)
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.kernels.tiles import (
    PANEL_BYTES,
    TILE_ROWS,
    address_of,
    locate_columns,
    new_tiles,
    pack,
    panel_count,
)
from leastwise.matrices.columns import Columns, canonical
from leastwise.moments.column_totals import PEAK, SQUARES, SUM, WEIGHT

_GROUP = 256  # columns in a tile
_FOLD, _WORTH_FOLDING = 32, 16_000  # rows

_EntrySums = tuple[float, float, float, float, float]
"""Of a sparse column: the weight of its entries and of its NaNs, its sum, squares and peak."""


def of_dense(X: Columns, weights: Floats | None, shift: Floats) -> Floats:
    """Where the shift is NaN, it is set to a value from the column."""
    n, p = X.shape
    is_one_block = type(X) is Columns and len(X.parts) == 1 and X.parts[0].flags.c_contiguous
    if not (p < LANES and n >= _WORTH_FOLDING and weights is None and is_one_block):
        return _of_columns(X, weights, shift)
    # So few columns would leave lanes empty, so several rows are taken as one.
    head = TILE_ROWS + n % _FOLD
    first = _of_columns(X[:head], None, shift)[..., :p]
    folded = Columns([X.parts[0][head:].reshape(-1, _FOLD * p)])
    rest = _of_columns(folded, None, np.tile(shift, _FOLD)).reshape(-1, 7, _FOLD, p)
    return np.concatenate([first, *rest.swapaxes(1, 2)])


def _of_columns(X: Columns, weights: Floats | None, shift: Floats) -> Floats:
    n, p = X.shape
    runs = split_rows(n, n * (p + 4) * 2e-10)

    def add(rows: slice) -> Floats:
        scratch, totals = new_tiles(1, min(p, _GROUP)), np.zeros((7, panel_count(p) * LANES))
        for run, layout in X.layouts(rows):
            w = 0 if weights is None else weights[run].ctypes.data
            _sum_tiles(layout, run.stop - run.start, w, shift, scratch, totals)
        return totals

    if len(runs) == 1:
        return add(runs[0])[None]
    for run, layout in X.layouts(slice(0, min(n, TILE_ROWS))):  # the threads must share a shift
        _sum_tiles(layout, run.stop - run.start, 0, shift, np.empty((0, 0)), np.empty((0, 0)))
    return np.array(in_parallel(add, runs))


@inlined
def _accumulate(at: int, stride: int, value: Floats) -> None:
    hi, lo = rounding.add(load(at), load(at + stride), value, splat(0.0))
    store(at, hi)
    store(at + stride, lo)


@inlined
def _middle_value(columns: Indices, j: int, n: int) -> float:
    """The median of three early values, or zero. It turns a constant column into exact zeros."""
    address, stride, kind = columns[j, 0], columns[j, 1], columns[j, 2]
    a = b = c = np.nan
    for row in range(min(n, TILE_ROWS)):
        value = load_number(address + row * stride, kind)
        if np.isfinite(value):
            a, b, c = b, c, value
            if not np.isnan(a):
                return max(min(a, b), min(max(a, b), c))
    return 0.0 if np.isnan(c) else c


@kernel
def _sum_tiles(
    layout: Indices, n: int, weights: int, shift: Floats, scratch: Floats, totals: Floats
) -> None:
    """With no totals, it only fills in the shift."""
    p, stride = len(shift), totals.strides[0]
    columns = np.empty((p, 3), np.int64)
    adjacent = locate_columns(layout, columns)
    tile, origin = address_of(scratch), np.zeros(panel_count(p) * LANES)
    for j in range(p):
        if np.isnan(shift[j]):
            shift[j] = _middle_value(columns, j, n)
        origin[j] = shift[j]

    for first in range(0, n if len(totals) else 0, TILE_ROWS):
        rows = min(TILE_ROWS, n - first)
        for start in range(0, p, _GROUP):
            width = min(_GROUP, p - start)
            together = max(0, min(adjacent - start, width))
            group = slice(start, start + _GROUP)
            pack(columns[group], together, first, rows, origin[group], tile)
            for panel in range(panel_count(width)):
                at = address_of(totals) + 8 * start + panel * REGISTER_BYTES
                weight = total = squares = peak = splat(0.0)
                for row in range(rows):
                    w = load_number(weights + 8 * (first + row), FLOAT64) if weights else 1.0
                    raw = load(tile + panel * PANEL_BYTES + row * REGISTER_BYTES)
                    values = unless_nan(raw, raw)
                    weighted = values * splat(w)
                    weight, total = weight + unless_nan(raw, splat(w)), total + weighted
                    squares = fma(values, weighted, squares)
                    if w:
                        peak = larger_magnitude(peak, values)
                _accumulate(at + WEIGHT * stride, stride, weight)
                _accumulate(at + SUM * stride, stride, total)
                _accumulate(at + SQUARES * stride, stride, squares)
                store(at + PEAK * stride, larger_magnitude(load(at + PEAK * stride), peak))


def of_sparse(X: Any, weights: Floats | None, shift: Floats) -> Floats:
    (n, p), by_rows = X.shape, X.format != "csc"
    X = canonical(X if by_rows else X.T)
    runs = split_rows(n, (X.nnz * 2e-9 - p * 2e-8) * by_rows)
    totals = np.zeros((len(runs), 7, p))

    def add(thread: int) -> None:
        run = runs[thread]
        w = np.ones(run.stop - run.start) if weights is None else weights[run].copy()
        starts = X.indptr[run.start : run.stop + 1] if by_rows else X.indptr
        _sum_entries(starts, X.indices, X.data, by_rows, w, shift, totals[thread])

    in_parallel(add, range(len(runs)))
    return totals


@inlined
def _with_entry(sums: _EntrySums, w: float, x: float) -> _EntrySums:
    stored, missing, total, squares, peak = sums
    if np.isnan(x):
        return stored + w, missing + w, total, squares, peak
    return stored + w, missing, total + w * x, squares + w * x * x, max(peak, abs(x) if w else 0.0)


@inlined
def _keep(table: Floats, j: Any, sums: _EntrySums) -> None:
    table[j, 0], table[j, 1], table[j, 2], table[j, 3], table[j, 4] = sums


@kernel
def _sum_entries(
    starts: Indices,
    indices: Indices,
    data: Floats,
    by_rows: bool,
    weights: Floats,
    shift: Floats,
    totals: Floats,
) -> None:
    sums = np.zeros((len(shift), 5))  # side by side, for one cache miss an entry
    shifted, weight = shift.any(), weights.sum()
    for outer in range(len(starts) - 1):
        entries = range(np.uint64(starts[outer]), np.uint64(starts[outer + 1]))
        if by_rows:
            for entry in entries:
                j = np.uint64(indices[entry])
                x = data[entry] - (shift[j] if shifted else 0.0)
                so_far = sums[j, 0], sums[j, 1], sums[j, 2], sums[j, 3], sums[j, 4]
                _keep(sums, j, _with_entry(so_far, weights[outer], x))
        else:
            so_far = 0.0, 0.0, 0.0, 0.0, 0.0
            for entry in entries:
                w = weights[np.uint64(indices[entry])]
                so_far = _with_entry(so_far, w, data[entry] - shift[outer])
            _keep(sums, outer, so_far)
    for k in range(len(shift)):
        zeros = weight - sums[k, 0]  # exactly 0 in a full column, which summed in the same order
        totals[WEIGHT, k] = weight - sums[k, 1]
        totals[SUM, k] = sums[k, 2] - zeros * shift[k]
        totals[SQUARES, k] = sums[k, 3] + zeros * shift[k] * shift[k]
        totals[PEAK, k] = max(sums[k, 4], abs(shift[k]) if zeros else 0.0)
