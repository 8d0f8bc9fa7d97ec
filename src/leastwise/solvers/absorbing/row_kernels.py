"""The kernels that read rows, in any order, and look their levels up in tables."""

from collections.abc import Sequence

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import FLOAT64, Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import inlined, kernel
from leastwise.kernels.numbering import Codes
from leastwise.kernels.simd import (
    LANES,
    REGISTER_BYTES,
    fma,
    larger,
    load,
    load_code,
    load_first,
    load_number,
    prefetch,
    smaller,
    splat,
    sqrt,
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
    padded,
    panel_count,
)
from leastwise.matrices.columns import Columns
from leastwise.moments.products import (
    add_tile,
    lines_to_fetch,
    new_totals,
    seconds_to_sum,
    sums_from,
)
from leastwise.solvers.absorbing.level_tables import new_table

_CODES, _TABLE, _STRIDE = range(3)
_AHEAD = 48  # rows between fetching a level and using it
_MOST_OWNERS = 8  # each reads every row, so more would only wait for memory
_LISTED_ROWS = 32 * TILE_ROWS


def _lookups(codes: Sequence[Codes], tables: Sequence[Floats], run: slice) -> Indices:
    pairs = zip(codes, tables, strict=False)
    found = [(own[run].ctypes.data, table.ctypes.data, table.strides[0]) for own, table in pairs]
    return np.array(found, np.int64).reshape(-1, 3)


def _address(values: Floats | None, run: slice) -> int:
    return 0 if values is None else values[run].ctypes.data


def residual_rows(columns: Columns, codes: Sequence[Codes], effects: Sequence[Floats]) -> Floats:
    n, m = columns.shape
    out, tiles = np.empty((n, panel_count(m) * LANES)), new_tiles(2, m + 1).ravel()
    for run, layout in columns.layouts(slice(0, n)):
        _subtract(
            layout, run.stop - run.start, m, padded(np.zeros(m), m), 0,
            _lookups(codes, effects, run), _lookups((), (), run), 0, out[run].ctypes.data, tiles,
            0, 0, False,
        )  # fmt: skip
    return out[:, :m]


def sum_residuals(
    columns: Columns, shift: Floats, codes: Sequence[Codes], levels: Sequence[int],
    effects: Sequence[Floats], weights: Floats | None, precise: bool, compensated: bool,
) -> tuple[list[Floats], DoubleDouble]:  # fmt: skip
    """As `residuals.sum_residuals`."""
    n, m = columns.shape
    # Each thread has tables of its own.
    most = 1 if compensated else max(2 * n // max(sum(levels), 1), 1)
    runs = split_rows(n, seconds_to_sum(n, m, True) + 2e-9 * n * len(codes), most)
    (totals, extents), origin = new_totals((len(runs),), m), padded(shift, m + 1)
    width = new_table(0, m).shape[1]
    low = width * compensated  # the column at which the sums' low parts start

    def work(thread: int) -> list[Floats]:
        sums = [new_table(count, width + low) for count in levels]
        tiles = new_tiles(3, m + 1).ravel()
        for run, layout in columns.layouts(runs[thread]):
            _subtract(
                layout, run.stop - run.start, m, origin, _address(weights, run),
                _lookups(codes, effects, run), _lookups(codes, sums, run), 8 * low, 0, tiles,
                totals[thread].ctypes.data, extents[thread].ctypes.data, precise,
            )  # fmt: skip
        return sums

    sums, *others = in_parallel(work, range(len(runs)))
    for other in others:
        for table, more in zip(sums, other, strict=True):
            table += more
    highs = [np.ascontiguousarray(table[:, :width]) for table in sums]
    return highs, sums_from(totals, extents, shift, 0.0).products


@kernel
def _subtract(
    layout: Indices, n: int, m: int, shift: Floats, weights: int, effects: Indices, sums: Indices,
    low: int, out: int, tiles: Floats, totals: int, extents: int, precise: bool,
) -> None:  # fmt: skip
    """Write the residuals `out`, add them to the levels' `sums`, and add their products to the
    `totals`, as far as each is given. A sum may have a low part, `low` bytes after it."""
    tile, columns, panels = address_of(tiles), np.empty((m, 3), np.int64), panel_count(m)
    adjacent = locate_columns(layout, columns)
    upcoming, steps, lines = lines_to_fetch(columns, adjacent, panel_count(m + 1), tile)
    remainders = tile + panel_count(m + 1) * PANEL_BYTES
    for first in range(0, n, TILE_ROWS):
        rows = min(TILE_ROWS, n - first)
        ahead = min(TILE_ROWS, n - first - rows)  # so as to read no code past the last
        w = weights + 8 * first if weights else 0
        pack(columns, adjacent, first, rows, shift, tile)
        for i in range(lines):
            upcoming[i] += steps[i]
        for panel in range(panels):
            values, offset = tile + panel * PANEL_BYTES, panel * REGISTER_BYTES
            for k in range(len(effects)):
                codes, table = effects[k, _CODES] + 4 * first, effects[k, _TABLE] + offset
                _take_effects(
                    values, remainders, rows, ahead, codes, table, effects[k, _STRIDE],
                    m - panel * LANES, k == 0, k == len(effects) - 1,
                )  # fmt: skip
            for k in range(len(sums)):
                codes, table = sums[k, _CODES] + 4 * first, sums[k, _TABLE] + offset
                _add_to_sums(values, w, rows, ahead, codes, table, sums[k, _STRIDE], low)
            for row in range(rows if out else 0):
                prefetch(upcoming[np.uint64(panel * TILE_ROWS + row)])
                at = out + (first + row) * panels * REGISTER_BYTES + offset
                store(at, load(values + row * REGISTER_BYTES))
        if totals:
            add_tile(tile, panel_count(m + 1), rows, w, precise, totals, extents, upcoming, lines)


@inlined
def _take_effects(
    values: int, remainders: int, rows: int, ahead: int, codes: int, table: int, stride: int,
    lanes: int, is_first: bool, is_last: bool,
) -> None:  # fmt: skip
    """Until the last effect, `remainders` keeps what rounding takes from the `values`."""
    zero = splat(0.0)
    for row in range(rows):
        prefetch(table + stride * load_code(codes + 4 * (row + ahead), 4))
        effect = load_first(table + stride * load_code(codes + 4 * row, 4), FLOAT64, lanes)
        at = row * REGISTER_BYTES
        hi, lo = load(values + at), zero if is_first else load(remainders + at)
        if is_last:
            hi = (hi - effect) + lo
        else:
            hi, lo = rounding.add(hi, lo, zero - effect, zero)
            store(remainders + at, lo)
        store(values + at, hi)


@inlined
def _add_to_sums(
    values: int, weights: int, rows: int, ahead: int, codes: int, table: int, stride: int, low: int
) -> None:
    for row in range(rows):
        prefetch(table + stride * load_code(codes + 4 * (row + ahead), 4))
        at, addend = (
            table + stride * load_code(codes + 4 * row, 4),
            load(values + row * REGISTER_BYTES),
        )
        if weights:
            addend = addend * splat(load_number(weights + 8 * row, FLOAT64))
        total = load(at) + addend
        if low:
            total, lo = rounding.add(load(at), load(at + low), addend, splat(0.0))
            store(at + low, lo)
        store(at, total)


def update_means(
    columns: Columns, codes: Codes, weights: Floats | None, hi: Floats, lo: Floats
) -> DoubleDouble:
    """Add rows to the tables of a `LevelMoments`. Returns what they add to its products.

    The threads share out the levels, and so need no tables of their own.
    """
    n, m = columns.shape
    owners = len(split_rows(n, seconds_to_sum(n, m, True) + 4e-9 * n, _MOST_OWNERS))
    totals, extents = new_totals((owners,), m)

    def work(owner: int) -> None:
        tiles = new_tiles(2, m + 1).ravel()
        for run, layout in columns.layouts(slice(0, n)):
            _update_means(
                layout, run.stop - run.start, m, codes[run].ctypes.data, _address(weights, run),
                owner, owners, hi, lo, tiles, totals[owner], extents[owner],
            )  # fmt: skip

    in_parallel(work, range(owners))
    return sums_from(totals, extents, np.zeros(m), 0.0).products


@kernel
def _update_means(
    layout: Indices, n: int, m: int, codes: int, weights: int, owner: int, owners: int,
    hi: Floats, lo: Floats, tiles: Floats, totals: Floats, extents: Floats,
) -> None:  # fmt: skip
    panels, columns = panel_count(m + 1), np.empty((m, 3), np.int64)
    tile, shift = address_of(tiles), np.zeros(panels * LANES)
    gaps, highs, lows = tile + panels * PANEL_BYTES, address_of(hi), address_of(lo)
    adjacent = locate_columns(layout, columns)
    upcoming, steps, lines = lines_to_fetch(columns, adjacent, panels, tile)
    shared = 6 if len(hi) > 4096 else 1  # neighbouring levels are fetched together
    own, places = np.zeros(_LISTED_ROWS + 1, np.int64), np.zeros(_LISTED_ROWS + _AHEAD, np.int64)
    for start in range(0, n, _LISTED_ROWS):
        stop, listed, i = min(start + _LISTED_ROWS, n), np.uint64(0), np.uint64(0)
        for row in range(start, stop):
            code = load_code(codes + 4 * row, 4)
            own[listed], places[listed] = row, code * hi.strides[0]
            scattered = (code >> shared) * 0x9E3779B1 & 0xFFFFFFFF  # Fibonacci hashing
            listed += np.uint64(scattered * owners >> 32 == owner)
        own[listed] = stop
        for first in range(start, stop, TILE_ROWS):
            end, taken = min(first + TILE_ROWS, stop), 0
            pack(columns, adjacent, first, end - first, shift, tile)
            for line in range(lines):
                upcoming[line] += steps[line]
            while own[i] < end:
                prefetch(upcoming[np.uint64(max(lines - 1 - taken, 0))])  # `add_tile` does the rest
                prefetch(highs + places[i + np.uint64(_AHEAD)])
                prefetch(lows + places[i + np.uint64(_AHEAD)])
                w = load_number(weights + 8 * own[i], FLOAT64) if weights else 1.0
                values, gap = tile + (own[i] - first) * REGISTER_BYTES, taken * REGISTER_BYTES
                high, low = highs + places[i], lows + places[i]
                if panels == 1:  # a constant lets the compiler drop the loop
                    _add_row(values, w, m, 1, high, low, gaps + gap)
                else:
                    _add_row(values, w, m, panels, high, low, gaps + gap)
                i, taken = i + np.uint64(1), taken + 1
            add_tile(
                gaps, panels, taken, 0, True, address_of(totals), address_of(extents), upcoming,
                lines,
            )  # fmt: skip


@inlined
def _add_row(values: int, w: float, m: int, panels: int, high: int, low: int, gaps: int) -> None:
    """West's (1979) update of a level's mean. The row adds the square of `gaps` to the products."""
    before, count = load_number(high + 8 * m, FLOAT64), load_number(low + 8 * m, FLOAT64)
    lighter, heavier = smaller(splat(w), splat(before)), larger(splat(w), splat(before))
    share, zero = lighter * splat(1 / (before + w)), splat(0.0)
    root = sqrt(heavier * share)
    # Moving from the heavier of the two keeps its digits when the other is vast but light.
    of_row = np.float64(w > before)
    from_row, from_mean, step = splat(of_row), splat(1 - of_row), splat(1 - 2 * of_row) * share
    for panel in range(panels):
        at, lanes = panel * REGISTER_BYTES, m - panel * LANES
        hi, lo = load_first(high + at, FLOAT64, lanes), load_first(low + at, FLOAT64, lanes)
        row = load(values + panel * PANEL_BYTES)
        gap = (row - hi) - lo
        store(gaps + panel * PANEL_BYTES, gap * root)
        hi, lo = rounding.add(fma(row, from_row, hi * from_mean), lo * from_mean, gap * step, zero)
        store(high + at, hi)
        store(low + at, lo)
    store(high + 8 * m, before + w)
    store(low + 8 * m, count + 1)
