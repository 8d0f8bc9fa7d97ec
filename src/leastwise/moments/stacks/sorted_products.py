"""The kernel of `KeyedSums` for a few groups. It sorts a tile of rows by group, so that a run of
them is summed in registers and its record changes once."""

from collections.abc import Sequence

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import FLOAT64, Floats, Indices, aligned_zeros
from leastwise.kernels.jit import across, inlined, kernel
from leastwise.kernels.numbering import Codes
from leastwise.kernels.simd import (
    LANES,
    REGISTER_BYTES,
    fma,
    instead_of_nan,
    larger,
    load,
    load_code,
    load_number,
    splat,
    store,
)
from leastwise.moments.stacks.triangles import entry

_TILE = 8192
_ROOM = 256  # rows of a run that are worked on at once, in the nearest cache
# Each of [1, X, y] has room for both parts of z, and both of w·z.
_LO, _WEIGHTED, _SLOT = 8 * _ROOM, 16 * _ROOM, 32 * _ROOM + 64


def add_runs(
    records: Floats, padded: int, codes: Codes, columns: Sequence[Floats], weights: Floats | None
) -> None:
    m, codes = len(columns), np.ascontiguousarray(codes, np.int32)
    given = [np.ascontiguousarray(each) for each in (*columns, weights) if each is not None]
    slots, totals = aligned_zeros(m + 1, _SLOT // 8), aligned_zeros(padded + m, 2, LANES)
    slots[0, :_ROOM], tile = 1.0, aligned_zeros(m + 1, _TILE + LANES * len(records))
    _add_runs(
        records, padded, codes.ctypes.data, len(codes),
        np.array([each.ctypes.data for each in given], np.intp),
        tile, slots.ctypes.data, totals, totals.ctypes.data, tile.ctypes.data,
    )  # fmt: skip


@kernel
def _add_runs(
    records: Floats, padded: int, codes: int, n: int, columns: Indices, tile: Floats, slots: int,
    totals: Floats, at: int, values: int,
) -> None:  # fmt: skip
    m, groups = len(tile) - 1, len(records)
    counts, starts = np.empty(groups, np.int64), np.zeros(groups + 1, np.int64)
    places = np.empty(_TILE, np.uint32)
    for first in range(0, n, _TILE):
        rows, own = min(_TILE, n - first), codes + 4 * first
        counts.fill(0)
        for r in across(0, rows):
            code = np.uint64(load_code(own + 4 * np.int64(r), 4))
            places[r] = counts[code]
            counts[code] += 1
        for group in range(groups):  # a run is padded with rows of no value and no weight
            starts[group + 1] = starts[group] + -(-counts[group] // LANES) * LANES
            for r in across(starts[group], starts[group + 1]):
                tile[m, r] = np.int64(r) < starts[group] + counts[group]
            for r in range(starts[group] + counts[group], starts[group + 1]):
                for j in range(m):
                    tile[j, r] = np.nan
        for r in across(0, rows):
            places[r] += starts[np.uint64(load_code(own + 4 * np.int64(r), 4))]
        for j in range(len(columns)):
            source = columns[j] + 8 * first
            for r in across(0, rows):
                tile[j, places[r]] = load_number(source + 8 * np.int64(r), FLOAT64)
        for group in range(groups):
            if counts[group]:
                records[group, entry(m + 1, 0)] += counts[group]
                start, stop = starts[group], starts[group + 1]
                _add_run(records[group], padded, tile, start, stop, slots, totals, at, values)


@inlined
def _add_run(
    record: Floats, padded: int, tile: Floats, start: int, stop: int, slots: int, totals: Floats,
    at: int, values: int,
) -> None:  # fmt: skip
    """`totals` has two registers for each product, and then for each column's range. It is
    `at` an address, and the tile is at `values`."""
    m, marks = len(tile) - 1, 2 * padded
    totals.fill(0.0)
    for j in range(m):
        if np.isnan(record[marks + j]):
            record[marks + j] = 0.0 if np.isnan(tile[j, start]) else tile[j, start]
        store(at + (padded + j) * 2 * REGISTER_BYTES, splat(-np.inf))
        store(at + ((padded + j) * 2 + 1) * REGISTER_BYTES, splat(-np.inf))
    for first in range(start, stop, _ROOM):
        size, rows = 8 * min(_ROOM, stop - first), values + 8 * first
        for k in range(0, size, REGISTER_BYTES):
            store(slots + _WEIGHTED + k, load(rows + m * tile.strides[0] + k))
        for j in range(m):
            ranges = at + (padded + j) * 2 * REGISTER_BYTES
            _shift(rows + j * tile.strides[0], size, record[marks + j], slots, j + 1, ranges)
        total = at
        for i in range(m + 1):
            for j in range(i + 1):
                _sum(slots + i * _SLOT + _WEIGHTED, slots + j * _SLOT, size, total)
                total += 2 * REGISTER_BYTES
    for lane in range(LANES):
        for e in range(entry(m + 1, 0)):
            record[e], record[padded + e] = rounding.add(
                record[e], record[padded + e], totals[e, 0, lane], totals[e, 1, lane]
            )
        for j in range(2 * m):
            extreme = totals[padded + j % m, j // m, lane]
            if extreme > -np.inf and not record[marks + m + j] >= extreme:
                record[marks + m + j] = extreme


@inlined
def _shift(values: int, size: int, shift: float, slots: int, column: int, ranges: int) -> None:
    slot, zero, negated = slots + column * _SLOT, splat(0.0), splat(-shift)
    negated_low, high = load(ranges), load(ranges + REGISTER_BYTES)
    for k in range(0, size, REGISTER_BYTES):
        x, weight = load(values + k), load(slots + _WEIGHTED + k)
        negated_low, high = larger(zero - x, negated_low), larger(x, high)
        hi, lo = rounding.add(instead_of_nan(x, zero), zero, negated, zero)
        product = weight * hi
        store(slot + k, hi)
        store(slot + _LO + k, lo)
        store(slot + _WEIGHTED + k, product)
        store(slot + _WEIGHTED + _LO + k, fma(weight, lo, fma(weight, hi, zero - product)))
    store(ranges, negated_low)
    store(ranges + REGISTER_BYTES, high)


@inlined
def _sum(a: int, b: int, size: int, total: int) -> None:
    """Dot2 of Ogita, Rump and Oishi (2005), which is short enough to need no renormalising."""
    hi, lo, zero = splat(0.0), splat(0.0), splat(0.0)
    for k in range(0, size, REGISTER_BYTES):
        a_hi, b_hi = load(a + k), load(b + k)
        product = a_hi * b_hi
        error = fma(a_hi, load(b + _LO + k), fma(a_hi, b_hi, zero - product))
        added = hi + product
        taken = added - hi
        lo = lo + (
            fma(load(a + _LO + k), b_hi, error) + ((hi - (added - taken)) + (product - taken))
        )
        hi = added
    hi, lo = rounding.add(load(total), load(total + REGISTER_BYTES), hi, lo)
    store(total, hi)
    store(total + REGISTER_BYTES, lo)
