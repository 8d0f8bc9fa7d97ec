"""The kernel that adds each row, times a multiplier, to the sums of its group."""

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.jit import kernel
from leastwise.kernels.numbering import Codes
from leastwise.kernels.simd import LANES, REGISTER_BYTES, fma, load, prefetch, splat, store
from leastwise.kernels.tiles import (
    PANEL_BYTES,
    TILE_ROWS,
    address_of,
    locate_columns,
    new_tiles,
    pack,
    padded,
)
from leastwise.matrices.columns import Columns

_AHEAD = 16  # rows


def add_by_group(
    sums: Floats, codes: Codes, rows: Columns, origin: Floats, multipliers: Floats
) -> None:
    """`sums[code] += multiplier * [row - origin, 1]`. A row of `sums` fills whole registers."""
    m = rows.shape[1]
    shift, tile = padded(origin, m + 1), new_tiles(1, m + 1)[0]
    shift[m] = -1
    for run, layout in rows.layouts(slice(0, len(rows))):
        _add(layout, m, shift, tile, codes[run], multipliers[run], sums)


@kernel
def _add(
    layout: Indices, m: int, shift: Floats, tile: Floats, codes: Codes, multipliers: Floats,
    sums: Floats,
) -> None:  # fmt: skip
    columns, n = np.empty((m, 3), np.int64), len(codes)
    adjacent, at, stride = locate_columns(layout, columns), address_of(tile), 8 * sums.shape[1]
    for first in range(0, n, TILE_ROWS):
        rows = min(TILE_ROWS, n - first)
        pack(columns, adjacent, first, rows, shift, at)
        for i in range(rows):
            row = np.uint64(first + i)
            prefetch(address_of(sums) + stride * codes[np.uint64(min(first + i + _AHEAD, n - 1))])
            total, factor = address_of(sums) + stride * codes[row], splat(multipliers[row])
            for panel in range(len(shift) // LANES):
                values = load(at + panel * PANEL_BYTES + i * REGISTER_BYTES)
                place = total + panel * REGISTER_BYTES
                store(place, fma(values, factor, load(place)))
