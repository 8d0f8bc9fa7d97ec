"""Precise sums for the terms of categories, at a cost that does not grow with their levels.

Each row adds its dense columns to the sums of its own levels, and counts for each pair of them.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import FLOAT64, Floats, Indices, aligned_zeros
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import inlined, kernel
from leastwise.kernels.simd import (
    LANES,
    REGISTER_BYTES,
    fma,
    load,
    load_code,
    load_number,
    splat,
    store,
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
from leastwise.matrices.columns import Columns
from leastwise.matrices.computed import Coded, Indicators, computed_blocks
from leastwise.moments.products import with_ones
from leastwise.moments.scan import SKIPPED, Grouping
from leastwise.moments.sparse_products import unpack_pairs
from leastwise.moments.sums import Sums

_CODES, _STRIDE, _CODE_BYTES, _TERMS, _VALUES, _VALUE_STRIDE = range(6)


def sum_levels(
    indicators: Indicators, rows: Columns, shift: Floats, grouping: Grouping
) -> Callable[[int, Sums], Sums]:
    """Returns what puts the indicators' sums before a group's sums of the dense `rows`."""
    (n, m), q, (groups, size, weights) = rows.shape, indicators.size, grouping
    panels, origin = panel_count(m + 1), with_ones(shift)
    runs = split_rows(n, n * panels * 4e-9 - size * q * q * 5e-9)
    by_level = aligned_zeros(size, len(runs), q, 2, panels * LANES)
    pairs = np.zeros((size, len(runs), (q + 1) * (q + 2) // 2, 2))
    tiles = new_tiles(len(runs), m + 1)

    def work(thread: int) -> None:
        for block in computed_blocks(m, runs[thread]):
            for run, layout in rows.layouts(block):
                families = indicators.of(run)
                _add_levels(
                    layout, run.stop - run.start, m, _addresses(families),
                    0 if groups is None else groups[run].ctypes.data,
                    0 if weights is None else weights[run].ctypes.data,
                    origin, tiles[thread], thread, by_level, pairs,
                )  # fmt: skip

    in_parallel(work, range(len(runs)))

    def beside(group: int, dense: Sums) -> Sums:
        products, totals = np.empty((2, q + m, q + m)), np.empty((2, q + m + 1))
        unpack_pairs(pairs[group], products[:, :q, :q], totals)
        sums = reduce(add, (DoubleDouble(part.swapaxes(0, 1)) for part in by_level[group])).parts
        products[:, :q, q:], products[:, q:, :q] = sums[..., :m], sums[..., :m].swapaxes(1, 2)
        products[:, q:, q:] = dense.products.parts
        totals[:, :q], totals[:, q:] = sums[..., m], dense.totals.parts
        shifts, peaks = (np.concatenate([np.zeros(q), each]) for each in (shift, dense.peaks))
        return Sums(shifts, DoubleDouble(products), DoubleDouble(totals), peaks, dense.log_weight)

    return beside


def _addresses(families: Sequence[Coded]) -> Indices:
    return np.array(
        [
            (codes.ctypes.data, *codes.strides, codes.itemsize, terms.ctypes.data)
            + ((0, 0) if values is None else (values.ctypes.data, *values.strides))
            for codes, terms, values in families
        ],
        np.int64,
    )


@kernel
def _add_levels(
    layout: Indices, n: int, m: int, families: Indices, groups: int, weights: int, shift: Floats,
    tiles: Floats, thread: int, by_level: Floats, pairs: Floats,
) -> None:  # fmt: skip
    panels, tile, count = panel_count(m + 1), address_of(tiles), len(families)
    columns = np.empty((m, 3), np.int64)
    adjacent = locate_columns(layout, columns)
    terms, values = np.empty((TILE_ROWS, count), np.int64), np.ones((TILE_ROWS, count))
    are_ones = not weights
    for a in range(count):
        are_ones &= not families[a, _VALUES]

    for first in range(0, n, TILE_ROWS):
        rows = min(TILE_ROWS, n - first)
        pack(columns, adjacent, first, rows, shift, tile)
        _look_up(families, first, rows, terms, values)
        for row in range(rows):
            group = load_code(groups + first + row, 1) if groups else 0
            if group == SKIPPED:
                continue
            w = load_number(weights + 8 * (first + row), FLOAT64) if weights else 1.0
            sums = address_of(by_level) + group * by_level.strides[0] + thread * by_level.strides[1]
            triangle = address_of(pairs) + group * pairs.strides[0] + thread * pairs.strides[1]
            for a in range(count):
                term = terms[row, a]
                if term < 0:
                    continue
                hi = w * values[row, a]
                lo = rounding.product_error(w, values[row, a], hi)
                own = sums + term * 2 * panels * REGISTER_BYTES
                _add_row(tile + row * REGISTER_BYTES, panels, are_ones, hi, lo, own)
                line = triangle + 8 * term * (term + 1)
                for b in range(a + 1):
                    if terms[row, b] >= 0:
                        _add_pair(line + 16 * terms[row, b], are_ones, hi, lo, values[row, b])


@inlined
def _look_up(families: Indices, first: int, rows: int, terms: Indices, values: Floats) -> None:
    for a in range(len(families)):
        codes, stride, size = families[a, _CODES], families[a, _STRIDE], families[a, _CODE_BYTES]
        for row in range(rows):
            code = load_code(codes + (first + row) * stride, size)
            terms[row, a] = load_code(families[a, _TERMS] + 8 * code, 8)
        for row in range(rows if families[a, _VALUES] else 0):
            at = families[a, _VALUES] + (first + row) * families[a, _VALUE_STRIDE]
            values[row, a] = load_number(at, FLOAT64)


@inlined
def _add_row(source: int, panels: int, is_one: bool, hi: float, lo: float, sums: int) -> None:
    """Add (hi + lo) times the row."""
    for panel in range(panels):
        product = z = load(source + panel * PANEL_BYTES)
        error = splat(0.0)
        if not is_one:
            product = z * splat(hi)
            error = fma(z, splat(lo), fma(z, splat(hi), error - product))
        high = sums + panel * REGISTER_BYTES
        low = high + panels * REGISTER_BYTES
        total, rest = rounding.add(load(high), load(low), product, error)
        store(high, total)
        store(low, rest)


@inlined
def _add_pair(at: int, is_one: bool, hi: float, lo: float, value: float) -> None:
    total = load_number(at, FLOAT64)
    if is_one:
        store(at, total + 1.0)
    else:
        total, rest = rounding.add_product(total, load_number(at + 8, FLOAT64), hi, lo, value, 0.0)
        store(at, total)
        store(at + 8, rest)
