"""The kernel that takes fast sums of a few dense columns, about as quickly as memory gives them."""

import numpy as np

from leastwise.kernels.arrays import FLOAT64, Floats, Indices, aligned_zeros
from leastwise.kernels.jit import inlined, kernel
from leastwise.kernels.simd import (
    LANES,
    load,
    load_as,
    load_code,
    load_first,
    load_four_columns,
    load_number,
    prefetch_near,
    splat,
    sqrt,
    store,
    store_rows,
)
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.kernels.tiles import address_of, item_bytes
from leastwise.matrices.columns import Columns
from leastwise.moments.dot_products import (
    COLUMN_BYTES,
    MOST_ROWS,
    add_columns,
    blocking,
    new_totals,
    sums_from,
)
from leastwise.moments.sums import Sums, sum_of_logs

_SPARE = 3  # columns that `load_four_columns` may bring along
_TILE_BYTES = 13 * 1024  # it shares the smallest cache with the rows that are on their way
_AHEAD_BYTES = 16384  # what memory delivers while one read is on its way


def sum_products(rows: Columns, weights: Floats | None, shift: Floats, n_jobs: int | None) -> Sums:
    n, m = rows.shape
    runs, origin = split_rows(n, n * m * (2e-10 + m * 1e-11), n_jobs), np.zeros(m + _SPARE)
    origin[:m] = shift
    blocks = blocking(m).blocks
    height = _tile_height(m)
    ahead = max(_AHEAD_BYTES // (8 * m), height)

    def work(share: slice) -> tuple[Floats, float]:
        tile, totals = aligned_zeros(1 + m + _SPARE, COLUMN_BYTES // 8), new_totals((), m)
        totals.fill(0)  # as in `products`
        for run, layout in rows.layouts(share):
            _sum_tiles(
                layout, run.stop - run.start, 0 if weights is None else weights[run].ctypes.data,
                origin, height, ahead, blocks, tile, totals,
            )  # fmt: skip
        return totals, sum_of_logs(None if weights is None else weights[share])

    totals, log_weights = zip(*in_parallel(work, runs), strict=True)
    return sums_from(totals, shift, sum(log_weights))


def _tile_height(m: int) -> int:
    """Past 48 columns no tile stays in the smallest cache, and longer loops are better."""
    return 128 if m > 48 else min(max(_TILE_BYTES // (8 * m) // 32 * 32, 64), MOST_ROWS)


@kernel
def _sum_tiles(
    layout: Indices, n: int, weights: int, shift: Floats, height: int, ahead: int, blocks: Indices,
    tiles: Floats, totals: Floats,
) -> None:  # fmt: skip
    m, tile = len(shift) - _SPARE, address_of(tiles)
    upcoming, steps = _plan_fetches(layout, height, ahead, len(blocks), tile)
    for first in range(0, n, height):
        rows = min(height, n - first)
        whole = (rows + 7) // 8 * 8
        column, fetch = 0, address_of(upcoming)
        for part in range(np.uint64(len(layout))):
            stride, width = layout[part, 1], layout[part, 3]
            fetch = _copy_columns(
                layout[part, 0] + first * stride, stride, layout[part, 2], width, layout[part, 4],
                rows, n - first, address_of(shift) + 8 * column,
                tile + (1 + column) * COLUMN_BYTES, fetch,
            )  # fmt: skip
            column += width
        if weights:
            _scale_by_roots(tile, m, rows, weights + 8 * first, 8 * ahead)
        for row in range(rows if first == 0 and not weights else 0):
            tiles[0, row] = 1.0
        for row in range(rows, whole):
            for j in range(m + 1):
                tiles[j, row] = 0.0
        add_columns(tile, whole, blocks, address_of(totals), upcoming)
        for slot in range(np.uint64(len(upcoming))):
            upcoming[slot] += steps[slot]


@inlined
def _is_row_major(stride: int, apart: int, width: int, kind: int) -> bool:
    return width > 1 and apart == item_bytes(kind) and stride >= width * apart


@inlined
def _plan_fetches(
    layout: Indices, height: int, ahead: int, blocks: int, idle: int
) -> tuple[Indices, Indices]:
    """Share a later tile's memory among the loops over this one, so that it is read at an even
    pace. Gives the address at which each slot fetches `height` numbers, and its step."""
    slots, pieces = 2 * blocks, 0
    for part in range(len(layout)):
        stride, apart, width = layout[part, 1], layout[part, 2], layout[part, 3]
        slots += (
            (width + 3) // 4 * 2 if _is_row_major(stride, apart, width, layout[part, 4]) else width
        )
        pieces += _pieces(stride, width, layout[part, 4])
    upcoming, steps, taken = np.empty(slots, np.int64), np.empty(slots, np.int64), 0
    for slot in range(slots):
        upcoming[slot], steps[slot] = idle, 0
    for part in range(len(layout)):
        stride, kind = layout[part, 1], layout[part, 4]
        apart = layout[part, 2] if stride == item_bytes(kind) else 8 * height
        for j in range(_pieces(stride, layout[part, 3], kind)):
            slot, taken = taken * slots // pieces, taken + 1
            upcoming[slot] = layout[part, 0] + ahead * stride + j * apart
            steps[slot] = height * stride
    return upcoming, steps


@inlined
def _pieces(stride: int, width: int, kind: int) -> int:
    """How many slots a part's memory fills. Rows that lie far apart are not fetched."""
    if stride == item_bytes(kind):
        return width
    return (stride + 7) // 8 if 0 < stride <= 8 * width + 64 else 0


@inlined
def _copy_columns(
    source: int, stride: int, apart: int, width: int, kind: int, rows: int, rows_left: int,
    shift: int, target: int, fetch: int,
) -> int:  # fmt: skip
    """Write one part's rows, less their shifts. Returns the first slot that it has not fetched."""
    if _is_row_major(stride, apart, width, kind):
        done = min(rows, rows_left - 1) // 8 * 8  # the spare columns reach into the next row
        for j in range(0, width, 4):
            one, other, fetch = load_code(fetch, 8), load_code(fetch + 8, 8), fetch + 16
            for line in range(0, done, 8):
                prefetch_near(one + 8 * line)
                prefetch_near(other + 8 * line)
                for lane in range(0, 8, LANES):
                    at = source + (line + lane) * stride + j * apart
                    four = load_four_columns(at, stride, kind, shift + 8 * j)
                    store_rows(target + j * COLUMN_BYTES + 8 * (line + lane), COLUMN_BYTES, four)
    else:
        done = rows // 16 * 16 if stride == item_bytes(kind) else 0
        for j in range(width):
            one, less = load_code(fetch, 8), splat(load_number(shift + 8 * j, FLOAT64))
            fetch += 8
            for line in range(0, done, 16):
                prefetch_near(one + 8 * line)
                prefetch_near(one + 8 * line + 64)
                for lane in range(0, 16, LANES):
                    values = load_as(source + j * apart + (line + lane) * stride, kind)
                    store(target + j * COLUMN_BYTES + 8 * (line + lane), values - less)
    for row in range(done, rows):
        for j in range(width):
            value = load_number(source + j * apart + row * stride, kind)
            store(target + j * COLUMN_BYTES + 8 * row, value - load_number(shift + 8 * j, FLOAT64))
    return fetch


@inlined
def _scale_by_roots(tile: int, m: int, rows: int, weights: int, ahead: int) -> None:
    for row in range(0, rows, LANES):
        prefetch_near(weights + ahead + 8 * row)
        at, root = tile + 8 * row, sqrt(load_first(weights + 8 * row, FLOAT64, rows - row))
        store(at, root)
        for j in range(1, m + 1):
            store(at + j * COLUMN_BYTES, load(at + j * COLUMN_BYTES) * root)
