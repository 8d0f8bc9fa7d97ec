"""The kernel of `KeyedSums`. It works on a register of rows at a time, and transposes the results,
so that each row changes its group's record a register at a time.

Each step goes through a whole tile of rows before the next begins, so that none waits for another.
"""

import functools
from collections.abc import Sequence

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import FLOAT64, Floats, Indices, aligned_zeros
from leastwise.kernels.jit import inlined, kernel
from leastwise.kernels.numbering import Codes
from leastwise.kernels.simd import (
    LANES,
    REGISTER_BYTES,
    fill_block,
    fma,
    instead_of_nan,
    larger,
    load,
    load_block,
    load_code,
    load_first,
    prefetch,
    push_row,
    splat,
    store,
    transpose,
)

_TILE = 32  # rows. The next tile's records are being fetched meanwhile.
_TILE_BYTES = _TILE * REGISTER_BYTES
# A slot has these registers, for each of [1, X, y, 0]: both parts of z, and both of w·z.
_LO, _WEIGHTED, _SLOT = REGISTER_BYTES, 2 * REGISTER_BYTES, 4 * REGISTER_BYTES


def add_rows(
    records: Floats, padded: int, codes: Codes, columns: Sequence[Floats], weights: Floats | None
) -> None:
    m, codes = len(columns), np.ascontiguousarray(codes, np.int32)
    given = [np.ascontiguousarray(each) for each in (*columns, weights) if each is not None]
    slots, by_row = aligned_zeros(_TILE // LANES, m + 2, 4, LANES), aligned_zeros(2, _TILE, LANES)
    marks = aligned_zeros(_TILE // LANES, records.shape[1] - 2 * padded, LANES)
    barred, factors = np.zeros(marks.shape[1]), _factors(m, padded)
    slots[:, 0, ::2], barred[:m] = 1.0, -np.inf
    _add_rows(
        records.ctypes.data, records.strides[0], codes.ctypes.data, len(codes),
        np.array([each.ctypes.data for each in given], np.intp), m, factors.ctypes.data, padded,
        slots.ctypes.data, marks.ctypes.data, barred.ctypes.data, by_row.ctypes.data,
    )  # fmt: skip


@functools.lru_cache(maxsize=16)
def _factors(m: int, padded: int) -> Indices:
    """Where the two factors of each sum are among the slots: the products, the count, and zeros."""
    i, j = np.tril_indices(m + 1)
    factors = np.full((padded, 2), (m + 1) * _SLOT, np.int64)
    factors[: len(i)], factors[len(i)] = np.column_stack([i * _SLOT + _WEIGHTED, j * _SLOT]), 0
    return factors


@kernel
def _add_rows(
    records: int, stride: int, codes: int, n: int, columns: Indices, m: int, factors: int,
    padded: int, slots: int, marks: int, barred: int, by_row: int,
) -> None:  # fmt: skip
    """`slots` and `marks` have a set of registers for each `LANES` rows of the tile, and `by_row`
    has two registers for each row."""
    half = 8 * padded
    slot_bytes, mark_bytes = (m + 2) * _SLOT // LANES, stride - 2 * half  # for each row
    for start in range(0, n, _TILE):
        rows, own_codes = min(_TILE, n - start), codes + 4 * start
        later_codes = own_codes + (4 * _TILE if start + 2 * _TILE <= n else 0)
        for j in range(len(columns)):
            column = columns[j] + 8 * start
            for r in range(0, rows, LANES):
                values = load_first(column + 8 * r, FLOAT64, rows - r)
                _place(values, j, m, slots + r * slot_bytes, marks + r * mark_bytes)
        for first in range(0, 3 * m, LANES):
            some = marks + first * REGISTER_BYTES
            for r in range(0, rows, LANES):
                store(by_row + r * REGISTER_BYTES, transpose(load_block(some + r * mark_bytes)))
            at = records + 2 * half + 8 * first
            _mark(at, stride, own_codes, later_codes, rows, by_row, barred + 8 * first)
            for r in range(0, rows * (first < m), LANES):  # only the shifts are needed
                store(some + r * mark_bytes, transpose(load_block(by_row + r * REGISTER_BYTES)))
        for r in range(0, rows, LANES):
            _subtract_shifts(slots + r * slot_bytes, marks + r * mark_bytes, m)
        for first in range(0, padded, LANES):
            for r in range(0, rows, LANES):
                _multiply(slots + r * slot_bytes, factors + 16 * first, by_row + r * REGISTER_BYTES)
            _add(records + 8 * first, stride, own_codes, later_codes, rows, by_row, half)


@inlined
def _place(values: Floats, j: int, m: int, slots: int, marks: int) -> None:
    """A register of column j. Any after the m others has the weights."""
    if j == m:
        store(slots + _WEIGHTED, values)
        return
    filled = instead_of_nan(values, splat(0.0))
    store(slots + (j + 1) * _SLOT, filled)
    store(marks + j * REGISTER_BYTES, filled)
    store(marks + (m + j) * REGISTER_BYTES, splat(0.0) - values)
    store(marks + (2 * m + j) * REGISTER_BYTES, values)


@inlined
def _mark(
    records: int, stride: int, codes: int, later_codes: int, rows: int, by_row: int, barred: int
) -> None:
    """Each of a record's marks takes the row's value if it has none, or if that is greater and
    the mark is not `barred`, as a shift is. The records' marks then replace the rows'."""
    bars = load(barred)
    for r in range(rows):
        at, own = records + stride * load_code(codes + 4 * r, 4), by_row + r * REGISTER_BYTES
        prefetch(records + stride * load_code(later_codes + 4 * r, 4))
        marked = larger(load(own) + bars, instead_of_nan(load(at), load(own)))
        store(at, marked)
        store(own, marked)


@inlined
def _subtract_shifts(slots: int, shifts: int, m: int) -> None:
    weight, zero = load(slots + _WEIGHTED), splat(0.0)
    for j in range(m):
        slot = slots + (j + 1) * _SLOT
        hi, lo = rounding.add(load(slot), zero, zero - load(shifts + j * REGISTER_BYTES), zero)
        product = weight * hi
        store(slot, hi)
        store(slot + _LO, lo)
        store(slot + _WEIGHTED, product)
        store(slot + _WEIGHTED + _LO, fma(weight, lo, fma(weight, hi, zero - product)))


@inlined
def _multiply(slots: int, factors: int, by_row: int) -> None:
    """The high and the low parts of `LANES` products."""
    high, low, zero = fill_block(0.0), fill_block(0.0), splat(-0.0)  # −0 − x is free, unlike 0 − x
    for k in range(LANES):
        a, b = slots + load_code(factors + 16 * k, 8), slots + load_code(factors + 16 * k + 8, 8)
        a_hi, b_hi = load(a), load(b)
        product = a_hi * b_hi
        error = fma(a_hi, load(b + _LO), fma(a_hi, b_hi, zero - product))
        high, low = push_row(high, product), push_row(low, fma(load(a + _LO), b_hi, error))
    store(by_row, transpose(high))
    store(by_row + _TILE_BYTES, transpose(low))


@inlined
def _add(
    records: int, stride: int, codes: int, later_codes: int, rows: int, by_row: int, half: int
) -> None:
    for r in range(rows):
        at, own = records + stride * load_code(codes + 4 * r, 4), by_row + r * REGISTER_BYTES
        later = records + stride * load_code(later_codes + 4 * r, 4)
        prefetch(later)
        prefetch(later + half)
        hi, lo = rounding.add(load(at), load(at + half), load(own), load(own + _TILE_BYTES))
        store(at, hi)
        store(at + half, lo)
