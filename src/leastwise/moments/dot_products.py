"""Every product of two columns of a narrow tile, with a row in each lane of a register.

No lane is wasted on padding or on the upper triangle, so this is quicker than `products` until the
tile outgrows the cache. The tile's first column is the ones.
"""

import functools
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from leastwise.kernels import emitting
from leastwise.kernels.arrays import Floats, Indices, aligned_zeros
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import inlined
from leastwise.kernels.simd import (
    LANES,
    REGISTER_BYTES,
    load_code,
)
from leastwise.kernels.tiles import address_of
from leastwise.moments.sums import Sums

MOST_ROWS = 256
COLUMN_BYTES = 8 * MOST_ROWS + 64  # the spare line keeps columns out of each other's cache sets

# A block's sums and the columns that it reads fill the registers.
_STRIP, _DEPTH = (6, 4) if LANES == 8 else (4, 3 if emitting.HAS_AVX2 else 2)
_SHAPES = [
    *([(i, j) for j in range(size) for i in range(j + 1)] for size in range(1, _STRIP + 1)),
    *([(i, j) for i in range(_STRIP) for j in range(size)] for size in range(1, _DEPTH + 1)),
]
"""The products in each kind of block: the triangles, and then the rectangles."""


class Blocking(NamedTuple):
    """How the triangle of products is cut into blocks."""

    blocks: Indices
    """Each one's shape, and the offsets in bytes of its left and right columns and of its sums."""
    places: Indices
    """Where each product lies among the totals, with the ones as the last column."""
    registers: int


@functools.lru_cache(maxsize=16)
def blocking(m: int) -> Blocking:
    strips = []
    for left in range(0, m + 1, _STRIP):
        strips.append([[min(_STRIP, m + 1 - left) - 1, left, left]])
        if (rest := m + 1 - left - _STRIP) > 0:  # in runs of about equal depth
            count = -(-rest // _DEPTH)
            ends = left + _STRIP + np.arange(count + 1) * rest // count
            strips.append(
                np.column_stack([_STRIP - 1 + np.diff(ends), [left] * count, ends[:-1]]).tolist()
            )
    shape, left, right = np.concatenate(strips).T
    registers = np.array([-(-len(pairs) // LANES) for pairs in _SHAPES])[shape]
    starts, places = registers.cumsum() - registers, np.empty((m + 1, m + 1), np.intp)
    for code, (i, j) in enumerate(map(np.transpose, _SHAPES)):
        own = shape == code
        i, j = left[own, None] + i - 1, right[own, None] + j - 1
        places[i, j] = places[j, i] = starts[own, None] * LANES + np.arange(i.shape[1])
    offsets = [left * COLUMN_BYTES, right * COLUMN_BYTES, starts * 2 * REGISTER_BYTES]
    return Blocking(
        np.column_stack([shape, *offsets]).astype(np.int64), places, int(registers.sum())
    )


def new_totals(shape: tuple[int, ...], m: int) -> Floats:
    """A register of high parts and one of low parts, in turn."""
    return aligned_zeros(*shape, blocking(m).registers, 2, LANES)


def sums_from(totals: Iterable[Floats], shift: Floats, log_weight: float) -> Sums:
    """Add up the threads' totals."""
    m, each = len(shift), (DoubleDouble(own.swapaxes(0, 1).reshape(2, -1)) for own in totals)
    square = DoubleDouble(functools.reduce(operator.add, each).parts.take(blocking(m).places, 1))
    return Sums(shift, square[:m, :m], square[m], np.zeros(m), log_weight)


@inlined
def add_columns(tile: int, rows: int, blocks: Indices, sums: int, upcoming: Indices) -> None:
    """`rows` is a multiple of 8. Each block meanwhile fetches as many numbers from two of the
    last `upcoming` addresses."""
    listed = address_of(upcoming) + 8 * (len(upcoming) - 2 * len(blocks))
    for b in range(np.uint64(len(blocks))):
        one, other, listed = load_code(listed, 8), load_code(listed + 8, 8), listed + 16
        left, right = tile + blocks[b, 1], tile + blocks[b, 2]
        _add_block(blocks[b, 0], left, right, 8 * rows, sums + blocks[b, 3], one, other)


@emitting.procedure
def _add_block(
    builder: Any, shape: Any, left: Any, right: Any, size: Any, sums: Any, one: Any, other: Any
) -> None:
    for code in emitting.cases(builder, shape, range(len(_SHAPES))):
        pairs, beside = _SHAPES[code], left if code < _STRIP else right
        held = emitting.Accumulators(builder, len(pairs))
        with emitting.loop(builder, size, 64) as line:
            emitting.prefetch(builder, builder.add(one, line), to_first_level=True)
            emitting.prefetch(builder, builder.add(other, line), to_first_level=True)
            column = functools.cache(functools.partial(emitting.load, builder))
            a, b = builder.add(left, line), builder.add(beside, line)
            for at in range(0, 64, REGISTER_BYTES):
                for k, (i, j) in enumerate(pairs):
                    held.add(k, column(a, i * COLUMN_BYTES + at), column(b, j * COLUMN_BYTES + at))
        for k in range(0, len(pairs), LANES):
            more = emitting.sum_lanes(builder, held.values()[k : k + LANES])
            emitting.add_compensated(builder, sums, 16 * k, 16 * k + REGISTER_BYTES, more)
