"""Fast cross-products of a few columns, with a row in each lane of a register.

Nothing is transposed and little is padded, so it is quicker than `products`. But each product has
a whole register of sums, and those of many columns would not stay in the cache.
"""

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import inlined
from leastwise.kernels.simd import (
    LANES,
    REGISTER_BYTES,
    fma,
    load,
    load_half,
    prefetch,
    splat,
    store,
)
from leastwise.kernels.tiles import TILE_ROWS
from leastwise.moments.sums import Sums

MOST_COLUMNS = 31
_BYTES = 8 * TILE_ROWS
AHEAD = 2 * _BYTES  # how far down a column to fetch


def padded_width(m: int) -> int:
    """Of a tile of this many columns and the ones."""
    return m and (m + 4) // 4 * 4


@inlined
def add_columns(tile: int, width: int, sums: int, sources: Indices) -> None:
    """The tile has a register of each column, then the next of each. `sums` is a square of
    registers, of which the lower triangle is filled. Meanwhile fetch the first half of a later
    tile of the `sources`; the caller fetches the second, so that memory is never idle."""
    fetched, line = 0, width * REGISTER_BYTES
    for j in range(0, width, 4):
        for i in range(0, j + 4, LANES // 2):
            at = sums + j * line + i * REGISTER_BYTES
            a, b = load_half(at), load_half(at + line)
            c, d = load_half(at + 2 * line), load_half(at + 3 * line)
            one = sources[np.uint64(min(fetched, len(sources) - 1))] + AHEAD
            other = sources[np.uint64(min(fetched + 1, len(sources) - 1))] + AHEAD
            fetched += LANES // 4
            for step in range(0, _BYTES, REGISTER_BYTES):
                prefetch(one + step // 2)
                prefetch(other + step // 2)
                left = load_half(tile + step * width + i * REGISTER_BYTES)
                right = tile + step * width + j * REGISTER_BYTES
                a = fma(left, load(right), a)
                b = fma(left, load(right + REGISTER_BYTES), b)
                c = fma(left, load(right + 2 * REGISTER_BYTES), c)
                d = fma(left, load(right + 3 * REGISTER_BYTES), d)
            store(at, a)
            store(at + line, b)
            store(at + 2 * line, c)
            store(at + 3 * line, d)


@inlined
def carry(sums: int, size: int) -> None:
    """Move `size` bytes of float64 sums into the high and low parts that follow them."""
    for at in range(sums, sums + size, REGISTER_BYTES):
        hi, lo = rounding.add(load(at + size), load(at + 2 * size), load(at), splat(0.0))
        store(at, splat(0.0))
        store(at + size, hi)
        store(at + 2 * size, lo)


def narrow_sums(totals: Floats, shift: Floats, log_weight: float) -> Sums:
    """From (threads, 3, width, width, lanes)."""
    m = len(shift)
    lanes = totals[:, 1:, : m + 1, : m + 1].transpose(1, 2, 3, 0, 4).reshape(2, (m + 1) ** 2, -1)
    lower = DoubleDouble(lanes).row_sums().parts.reshape(2, m + 1, m + 1)
    total = DoubleDouble(np.where(np.tri(m + 1, dtype=bool), lower, lower.swapaxes(1, 2)))
    return Sums(shift, total[:m, :m], total[m], np.zeros(m), log_weight)
