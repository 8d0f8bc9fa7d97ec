"""The kernel that takes linear combinations of dense columns."""

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.jit import kernel
from leastwise.kernels.simd import (
    LANES,
    REGISTER_BYTES,
    fill_block,
    fma,
    load,
    load_block,
    splat,
    store,
    sum_rows,
    transpose,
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


def combine(
    rows: Columns, shift: Floats, coef: Floats, intercept: Floats, out: Floats, n_jobs: int | None
) -> None:
    """`out = (rows - shift) @ coef.T + intercept`."""
    n, p = rows.shape
    origin, factors = padded(shift, p), padded(coef, p)

    def work(share: slice) -> None:
        tile = new_tiles(1, p)
        for run, layout in rows.layouts(share):
            _combine_tiles(layout, p, origin, factors, intercept, tile, out[run])

    in_parallel(work, split_rows(n, n * (p + 4) * len(coef) * 3e-10, n_jobs))


@kernel
def _combine_tiles(
    layout: Indices,
    p: int,
    shift: Floats,
    coef: Floats,
    intercept: Floats,
    scratch: Floats,
    out: Floats,
) -> None:
    tile = address_of(scratch)
    columns = np.empty((p, 3), np.int64)
    adjacent = locate_columns(layout, columns)
    results = np.empty(TILE_ROWS)
    for first in range(0, len(out), TILE_ROWS):
        rows = min(TILE_ROWS, len(out) - first)
        pack(columns, adjacent, first, rows, shift, tile)
        for target in range(len(coef)):
            factors = address_of(coef) + target * coef.strides[0]
            for row in range(0, rows, LANES):
                sums = fill_block(0.0)
                for panel in range(panel_count(p)):
                    block = load_block(tile + panel * PANEL_BYTES + row * REGISTER_BYTES)
                    sums = fma(block, load(factors + panel * REGISTER_BYTES), sums)
                total = sum_rows(transpose(sums)) + splat(intercept[target])
                store(address_of(results) + 8 * row, total)
            for row in range(rows):
                out[np.uint64(first + row), target] = results[row]
