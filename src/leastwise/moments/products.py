"""The kernels that sum cross-products over dense rows: a fast one and a precise one.

Both work on the columns less a shift, with a column of ones after them. They add each tile's
products to double-double totals, held as square blocks of the lower triangle.
"""

import functools
import math
from itertools import pairwise
from typing import Any

import numpy as np

from leastwise.kernels import emitting, rounding
from leastwise.kernels.arrays import FLOAT64, GUARD_BYTES, Floats, Indices, aligned_zeros
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import inlined, kernel
from leastwise.kernels.simd import (
    LANES,
    REGISTER_BYTES,
    fill_block,
    fma,
    larger_magnitude,
    load,
    load_block,
    load_first,
    load_number,
    prefetch,
    splat,
    spread,
    sqrt,
    store,
    store_rows,
    transpose,
)
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.kernels.tiles import (
    PANEL_BYTES,
    TILE_ROWS,
    address_of,
    list_cache_lines,
    locate_columns,
    new_tiles,
    pack,
    padded,
    panel_count,
)
from leastwise.matrices.columns import Columns
from leastwise.moments.sums import Sums, sum_of_logs

_BLOCK_BYTES = LANES * REGISTER_BYTES
_WORTH_THREADS = 256  # columns
_MOST_PANELS = 3  # their sums take three quarters of the registers
_SHAPES = [
    (count, panels) for panels in range(1, _MOST_PANELS + 1) for count in range(2, LANES + 1, 2)
]


def sum_products(
    rows: Columns, weights: Floats | None, shift: Floats, precise: bool, n_jobs: int | None
) -> Sums:
    n, m = rows.shape
    origin, runs = with_ones(shift), split_rows(n, seconds_to_sum(n, m, precise), n_jobs)
    totals, extents = new_totals((len(runs),), m)
    tiles = new_tiles(len(runs) * (3 if precise and weights is not None else 1), m + 1)
    tiles = tiles.reshape(len(runs), -1)

    def work(thread: int) -> float:
        # A new page that is read before it is written faults twice, and stops the other threads.
        totals[thread].fill(0)
        for run, layout in rows.layouts(runs[thread]):
            _sum_tiles(
                layout, run.stop - run.start, m, 0 if weights is None else weights[run].ctypes.data,
                origin, precise, tiles[thread], totals[thread], extents[thread],
            )  # fmt: skip
        return sum_of_logs(None if weights is None else weights[runs[thread]])

    return sums_from(totals, extents, shift, sum(in_parallel(work, range(len(runs)))))


def seconds_to_sum(n: int, m: int, precise: bool) -> float:
    panels = panel_count(m + 1)
    return n * panels * (1.5 + panels) * (2e-9 if precise else 9e-10)


def with_ones(shift: Floats) -> Floats:
    """The shift to `pack` by, which turns the first spare column into the ones."""
    origin = padded(shift, len(shift) + 1)
    origin[len(shift)] = -1
    return origin


def new_totals(shape: tuple[int, ...], m: int) -> tuple[Floats, Floats]:
    """The blocks of sums; and the extents, which are the peaks and space for a tile's norms."""
    panels = panel_count(m + 1)
    blocks = panels * (panels + 1) // 2 + GUARD_BYTES // (2 * _BLOCK_BYTES)
    totals = aligned_zeros(*shape, blocks, 2, LANES, LANES)
    return totals, np.zeros((*shape, 3 + GUARD_BYTES // (panels * REGISTER_BYTES), panels * LANES))


def sums_from(totals: Floats, extents: Floats, shift: Floats, log_weight: float) -> Sums:
    """Add up the threads' totals, on as many threads if they are large."""
    m = len(shift)
    products, sums = np.empty((2, m, m)), np.empty((2, m + 1))
    count = len(totals) if m >= _WORTH_THREADS else 1
    ends = [round(panel_count(m + 1) * math.sqrt(i / count)) for i in range(count + 1)]
    in_parallel(lambda run: _unpack(totals, products, sums, *run), [*pairwise(ends)])
    peaks = functools.reduce(np.maximum, extents[:, 0, :m])
    return Sums(shift, DoubleDouble(products), DoubleDouble(sums), peaks, log_weight)


@kernel
def _sum_tiles(
    layout: Indices,
    n: int,
    m: int,
    weights: int,
    shift: Floats,
    precise: bool,
    tiles: Floats,
    totals: Floats,
    extents: Floats,
) -> None:
    panels = panel_count(m + 1)
    tile, total, spare = address_of(tiles), address_of(totals), panels * LANES - m - 1
    columns = np.empty((m, 3), np.int64)
    adjacent = locate_columns(layout, columns)
    upcoming, steps, lines = lines_to_fetch(columns, adjacent, panels, tile)

    for first in range(0, n, TILE_ROWS):
        rows = min(TILE_ROWS, n - first)
        pack(columns, adjacent, first, rows, shift, tile)
        for i in range(lines):
            upcoming[i] += steps[i]
        w = weights + 8 * first if weights else 0
        add_tile(tile, panels, rows, w, precise, total, address_of(extents), upcoming, lines, spare)


@inlined
def lines_to_fetch(
    columns: Indices, adjacent: int, panels: int, tile: int
) -> tuple[Indices, Indices, int]:
    """As `list_cache_lines`, with harmless addresses after them."""
    upcoming = np.empty(TILE_ROWS * (panels + 2), np.int64)
    steps = np.empty(TILE_ROWS * (panels + 1), np.int64)
    lines = list_cache_lines(columns, adjacent, upcoming[: len(steps)], steps)
    for i in range(lines, len(upcoming)):
        upcoming[i] = tile
    return upcoming, steps, lines


@inlined
def add_tile(
    tile: int, panels: int, rows: int, weights: int, precise: bool, total: int, extents: int,
    upcoming: Indices, lines: int, spare: int = 0,
) -> None:  # fmt: skip
    """The last `spare` columns of the panels are of no interest."""
    norms = extents + panels * REGISTER_BYTES
    if precise:
        _measure(tile, panels, rows, weights, norms, extents)
        _add_precisely(tile, panels, rows, weights != 0, norms, total, upcoming, lines)
    else:
        if weights:
            _scale_by_root(tile, panels, rows, weights, norms)
        _add_quickly(tile, panels, spare, rows, total, address_of(upcoming), lines)


@inlined
def _block_at(total: int, i: int, j: int) -> int:
    return total + (j * (j + 1) // 2 + i) * 2 * _BLOCK_BYTES


@inlined
def _accumulate(at: int, hi: Floats, lo: Floats) -> None:
    hi, lo = rounding.add(load_block(at), load_block(at + _BLOCK_BYTES), hi, lo)
    store(at, hi)
    store(at + _BLOCK_BYTES, lo)


@inlined
def _scale_by_root(tile: int, panels: int, rows: int, weights: int, scratch: int) -> None:
    for row in range(0, rows, LANES):
        store(scratch, sqrt(load_first(weights + 8 * row, FLOAT64, rows - row)))
        prefetch(weights + 8 * (row + TILE_ROWS))
        roots = spread(scratch)
        for panel in range(panels):
            at = tile + panel * PANEL_BYTES + row * REGISTER_BYTES
            store(at, load_block(at) * roots)


@inlined
def _add_quickly(
    tile: int, panels: int, spare: int, rows: int, total: int, upcoming: int, lines: int
) -> None:
    """Multiply a few panels, which stay in the cache, by each later one in turn. Fetch the next
    tile meanwhile."""
    pace, done, i = lines / (panels * (panels + 1) // 2), 0, 0
    while i < panels:
        held = (panels - 1) % _MOST_PANELS + 1 if i == 0 else _MOST_PANELS
        for j in range(i, panels):
            count, wholes = LANES - spare if j == panels - 1 else LANES, min(held, j - i + 1)
            fetched, done = int(pace * done), done + wholes
            _add_block(
                (wholes - 1) * (LANES // 2) + (count - 1) // 2, tile + j * PANEL_BYTES,
                tile + i * PANEL_BYTES, rows, _block_at(total, i, j), upcoming + 8 * fetched,
                int(pace * done) - fetched,
            )  # fmt: skip
        i += held


@emitting.procedure
def _add_block(
    builder: Any,
    shape: Any,
    left: Any,
    right: Any,
    rows: Any,
    totals: Any,
    upcoming: Any,
    lines: Any,
) -> None:
    """The products of the first columns of the `left` panel with a few whole panels."""
    for code in emitting.cases(builder, shape, range(len(_SHAPES))):
        count, panels = _SHAPES[code]
        pairs = [(i, panel) for i in range(count) for panel in range(panels)]
        sums = emitting.Accumulators(builder, len(pairs))
        with emitting.loop(builder, rows, 1) as row:
            line = builder.udiv(builder.mul(row, lines), row.type(TILE_ROWS))
            listed = builder.add(upcoming, builder.mul(line, row.type(8)))
            emitting.prefetch(
                builder, emitting.load(builder, listed, 0, row.type), to_first_level=True
            )
            pace = row.type(panels * 2 * _BLOCK_BYTES // TILE_ROWS)  # wide totals outgrow the cache
            emitting.prefetch(builder, builder.add(totals, builder.mul(row, pace)))
            at = builder.mul(row, row.type(REGISTER_BYTES))
            a, b = builder.add(left, at), builder.add(right, at)
            wholes = [emitting.load(builder, b, panel * PANEL_BYTES) for panel in range(panels)]
            for i in range(count):
                value = emitting.splat(builder, emitting.load(builder, a, 8 * i, emitting.DOUBLE))
                for panel, whole in enumerate(wholes):
                    sums.add(i * panels + panel, value, whole)
        for (i, panel), more in zip(pairs, sums.values(), strict=True):
            high = panel * 2 * _BLOCK_BYTES + i * REGISTER_BYTES
            emitting.add_compensated(builder, totals, high, high + _BLOCK_BYTES, more)


@inlined
def _measure(tile: int, panels: int, rows: int, weights: int, norms: int, peaks: int) -> None:
    """Find each column's norm and peak. With weights, fill two more tiles with w·z, exactly."""
    size = panels * PANEL_BYTES
    for panel in range(panels):
        squares, peak = splat(0.0), load(peaks + panel * REGISTER_BYTES)
        for row in range(rows):
            at = tile + panel * PANEL_BYTES + row * REGISTER_BYTES
            values = weighted = load(at)
            if weights:
                w = load_number(weights + 8 * row, FLOAT64)
                weighted = values * splat(w)
                store(at + size, weighted)
                store(at + 2 * size, fma(values, splat(w), splat(0.0) - weighted))
                if w == 0:
                    values = weighted
            squares = fma(values, weighted, squares)
            peak = larger_magnitude(peak, values)
        store(norms + panel * REGISTER_BYTES, sqrt(squares + squares))
        store(peaks + panel * REGISTER_BYTES, peak)


@inlined
def _add_precisely(
    tile: int,
    panels: int,
    rows: int,
    weighted: bool,
    norms: int,
    total: int,
    upcoming: Indices,
    lines: int,
) -> None:
    """As `_add_quickly`, but keeping every rounding error, in four operations a product.

    Each sum starts at twice the largest value that it can reach (by Cauchy-Schwarz). It then
    stays above every product, so the amount by which a step moved it is exact, and one more
    fused multiply-add gives the part of the product that was rounded away. This is
    Dekker's (1971) fast two-sum, offset as in Rump's (2009) FastAccSum.
    """
    size = panels * PANEL_BYTES
    fetched = 0
    for j in range(panels):
        left = tile + j * PANEL_BYTES
        for i in range(j + 1):
            right = tile + i * PANEL_BYTES + (size if weighted else 0)
            start = spread(norms + j * REGISTER_BYTES) * load(norms + i * REGISTER_BYTES)
            hi, lo = start, fill_block(0.0)
            for row in range(rows):
                at = row * REGISTER_BYTES
                prefetch(upcoming[np.uint64(fetched + row)])
                a, b = spread(left + at), load(right + at)
                moved = fma(a, b, hi)
                lo = lo + fma(a, b, hi - moved)
                hi = moved
            for row in range(rows if weighted else 0):
                at = row * REGISTER_BYTES
                lo = fma(spread(left + at), load(right + size + at), lo)
            fetched = min(fetched + rows, lines)
            _accumulate(_block_at(total, i, j), hi - start, lo)


@kernel
def _unpack(totals: Floats, products: Floats, sums: Floats, start: int, stop: int) -> None:
    """Add up the threads' blocks in these rows of panels, and lay them out as a symmetric matrix
    and its last column."""
    m = products.shape[1]
    base = address_of(totals)
    for block_j in range(start, stop):
        for block_i in range(block_j + 1):
            at = _block_at(base, block_i, block_j)
            for thread in range(1, len(totals)):
                other = at + thread * totals.strides[0]
                _accumulate(at, load_block(other), load_block(other + _BLOCK_BYTES))
            i, j = block_i * LANES, block_j * LANES
            for part in range(2):
                source = at + part * _BLOCK_BYTES
                if i < j and j + LANES <= m:
                    block, corner = load_block(source), address_of(products) + part * 8 * m * m
                    store_rows(corner + 8 * (j * m + i), 8 * m, block)
                    store_rows(corner + 8 * (i * m + j), 8 * m, transpose(block))
                    continue
                for a in range(i, min(i + LANES, m + 1)):
                    for b in range(max(a, j), min(j + LANES, m + 1)):
                        value = load_number(source + 8 * ((b - j) * LANES + a - i), FLOAT64)
                        if b == m:
                            sums[part, a] = value
                        else:
                            products[part, a, b] = products[part, b, a] = value
