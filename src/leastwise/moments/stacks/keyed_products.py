"""The kernel of `KeyedSums`. It works on a register of rows at a time, and transposes the results,
so that each row changes its group's record a register at a time."""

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

_AHEAD = 24  # rows whose records are being fetched
_BLOCK_BYTES = LANES * REGISTER_BYTES
# A slot has these registers, for each of [1, X, y, 0]: both parts of z, and both of w·z.
_LO, _WEIGHTED, _SLOT = REGISTER_BYTES, 2 * REGISTER_BYTES, 4 * REGISTER_BYTES


def add_rows(
    records: Floats, padded: int, codes: Codes, columns: Sequence[Floats], weights: Floats | None
) -> None:
    m, codes = len(columns), np.ascontiguousarray(codes, np.int32)
    given = [np.ascontiguousarray(each) for each in (*columns, weights) if each is not None]
    i, j = np.tril_indices(m + 1)
    factors = np.full((padded, 2), (m + 1) * _SLOT, np.intp)
    factors[: len(i)], factors[len(i)] = np.column_stack([i * _SLOT + _WEIGHTED, j * _SLOT]), 0
    slots, block = aligned_zeros(m + 2, 4, LANES), aligned_zeros(2, LANES, LANES)
    marks = aligned_zeros(records.shape[1] - 2 * padded, LANES)
    barred = np.zeros(len(marks))
    slots[0, ::2], barred[:m] = 1.0, -np.inf
    _add_rows(
        records.ctypes.data, records.strides[0], codes.ctypes.data, len(codes),
        np.array([each.ctypes.data for each in given], np.intp), m, factors,
        slots.ctypes.data, marks.ctypes.data, barred.ctypes.data, block.ctypes.data,
    )  # fmt: skip


@kernel
def _add_rows(
    records: int, stride: int, codes: int, n: int, columns: Indices, m: int, factors: Indices,
    slots: int, marks: int, barred: int, block: int,
) -> None:  # fmt: skip
    half, zero = 8 * len(factors), splat(0.0)
    for start in range(0, n, LANES):
        rows, own_codes = min(LANES, n - start), codes + 4 * start
        later_codes = own_codes + (4 * _AHEAD if start + _AHEAD + LANES <= n else 0)
        for j in range(m):
            values = load_first(columns[j] + 8 * start, FLOAT64, rows)
            filled = instead_of_nan(values, zero)
            store(slots + (j + 1) * _SLOT, filled)
            store(marks + j * REGISTER_BYTES, filled)
            store(marks + (m + j) * REGISTER_BYTES, zero - values)
            store(marks + (2 * m + j) * REGISTER_BYTES, values)
        for first in range(0, 3 * m, LANES):
            _mark(
                records + 2 * half + 8 * first, stride, own_codes, later_codes, rows,
                marks + first * REGISTER_BYTES, barred + 8 * first,
            )  # fmt: skip
        if len(columns) > m:
            store(slots + _WEIGHTED, load_first(columns[m] + 8 * start, FLOAT64, rows))
        _subtract_shifts(slots, marks, m)
        for first in range(0, len(factors), LANES):
            _multiply(slots, factors, first, block)
            for r in range(rows):
                at = records + stride * load_code(own_codes + 4 * r, 4) + 8 * first
                later = records + stride * load_code(later_codes + 4 * r, 4) + 8 * first
                prefetch(later)
                prefetch(later + half)
                own = block + r * REGISTER_BYTES
                hi, lo = rounding.add(
                    load(at), load(at + half), load(own), load(own + _BLOCK_BYTES)
                )
                store(at, hi)
                store(at + half, lo)


@inlined
def _mark(
    records: int, stride: int, codes: int, later_codes: int, rows: int, marks: int, barred: int
) -> None:
    """Each of a record's marks takes the row's value if it has none, or if that is greater and
    the mark is not `barred`, as a shift is. The records' marks then replace the rows'."""
    store(marks, transpose(load_block(marks)))
    for r in range(rows):
        at, own = records + stride * load_code(codes + 4 * r, 4), marks + r * REGISTER_BYTES
        prefetch(records + stride * load_code(later_codes + 4 * r, 4))
        marked = larger(load(own) + load(barred), instead_of_nan(load(at), load(own)))
        store(at, marked)
        store(own, marked)
    store(marks, transpose(load_block(marks)))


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
def _multiply(slots: int, factors: Indices, first: int, block: int) -> None:
    """The high and then the low parts of some products, with a register for each row."""
    high, low, zero = fill_block(0.0), fill_block(0.0), splat(0.0)
    for k in range(LANES):
        a, b = slots + factors[first + k, 0], slots + factors[first + k, 1]
        a_hi, b_hi = load(a), load(b)
        product = a_hi * b_hi
        error = fma(a_hi, load(b + _LO), fma(a_hi, b_hi, zero - product))
        high, low = push_row(high, product), push_row(low, fma(load(a + _LO), b_hi, error))
    store(block, transpose(high))
    store(block + _BLOCK_BYTES, transpose(low))
