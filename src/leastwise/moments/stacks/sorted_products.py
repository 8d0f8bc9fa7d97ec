"""The kernel of `KeyedSums` for rows among which few groups occur at a time. It sorts a tile of
rows by group, so that a run of them is summed in registers and its record changes once."""

from collections.abc import Sequence

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import FLOAT64, Array, Floats, Indices, aligned_zeros
from leastwise.kernels.jit import across, inlined, kernel
from leastwise.kernels.numbering import Codes
from leastwise.kernels.simd import (
    LANES,
    REGISTER_BYTES,
    fma,
    instead_of_nan,
    larger,
    load,
    load_block,
    load_number,
    splat,
    store,
    transpose,
)
from leastwise.moments.stacks.triangles import entry

_CHUNK = 256  # rows of a run that are worked on at once, in the nearest cache
# Each of [1, X, y] has room for both parts of z, and both of w·z.
_LO, _WEIGHTED, _SLOT = 8 * _CHUNK, 16 * _CHUNK, 32 * _CHUNK + 64


def add_runs(
    records: Floats, padded: int, codes: Codes, columns: Sequence[Floats], weights: Floats | None,
    tile_rows: int,
) -> None:  # fmt: skip
    m, codes = len(columns), np.ascontiguousarray(codes, np.int32)
    given = [np.ascontiguousarray(each) for each in (*columns, weights) if each is not None]
    slots, totals = aligned_zeros(m + 1, _SLOT // 8), aligned_zeros(2, padded + m, LANES)
    most_groups = min(len(records), tile_rows // 16 + 1)  # in a tile
    tile = aligned_zeros(m + 1, (tile_rows // LANES + most_groups) * LANES)
    slots[0, :_CHUNK] = 1.0
    _add_runs(
        records, padded, codes.view(np.uint32),
        np.array([each.ctypes.data for each in given], np.intp), tile,
        np.empty(tile_rows, np.uint32), np.empty(most_groups, np.uint32), slots.ctypes.data, totals,
    )  # fmt: skip


@kernel
def _add_runs(
    records: Floats, padded: int, codes: Array, columns: Indices, tile: Floats, places: Array,
    groups: Array, slots: int, totals: Floats,
) -> None:  # fmt: skip
    m, first = len(tile) - 1, 0
    counts, starts = np.zeros(len(records), np.int32), np.empty(len(records), np.int32)
    while first < len(codes):
        own = codes[first : first + len(places)]
        rows, seen = _count(own, counts, places, groups)
        start = 0
        for group in groups[:seen]:  # a run is padded with rows of no value and no weight
            starts[group], end = start, start + counts[group]
            start += -(-counts[group] // LANES) * LANES
            for r in across(starts[group], start):
                tile[m, r] = np.int64(r) < end
            for j in range(m):
                for r in across(end, start):
                    tile[j, r] = np.nan
        for r in across(0, rows):
            places[r] += starts[own[r]]
        for j in range(len(columns)):
            source = columns[j] + 8 * first
            for r in across(0, rows):
                tile[j, places[r]] = load_number(source + 8 * np.int64(r), FLOAT64)
        for group in groups[:seen]:
            _add_run(records[group], padded, tile, starts[group], counts[group], slots, totals)
            counts[group] = 0
        first += rows


@inlined
def _address(array: Floats) -> int:
    """Signed, like the offsets that are added to it."""
    return np.intp(array.ctypes.data)  # type: ignore[return-value]


@inlined
def _count(codes: Array, counts: Array, places: Array, groups: Array) -> tuple[int, int]:
    """Give each row its place in its group, and list the `groups`, until there is no room for
    another. Returns how many rows and groups that was."""
    seen = 0
    for r in across(0, len(codes)):
        code = codes[r]
        count = counts[code]
        if not count:
            if seen == len(groups):
                return np.int64(r), seen  # type: ignore[return-value]
            groups[seen] = code
            seen += 1
        places[r], counts[code] = count, count + 1
    return len(codes), seen


@inlined
def _add_run(
    record: Floats, padded: int, tile: Floats, start: int, count: int, slots: int, totals: Floats
) -> None:
    """`totals` has a register for each product's high part and each column's least value negated,
    and then for the low parts and the greatest values."""
    m, marks, second = len(tile) - 1, 2 * padded, totals.strides[0]
    values, sums = _address(tile), _address(totals)
    ranges = sums + padded * REGISTER_BYTES
    for j in range(m):
        if np.isnan(record[marks + j]):
            record[marks + j] = 0.0 if np.isnan(tile[j, start]) else tile[j, start]
        store(ranges + j * REGISTER_BYTES, splat(-np.inf))
        store(ranges + j * REGISTER_BYTES + second, splat(-np.inf))
    for first in range(start, start + count, _CHUNK):
        size, rows = 8 * min(_CHUNK, start + count - first), values + 8 * first
        for k in range(0, size, REGISTER_BYTES):
            store(slots + _WEIGHTED + k, load(rows + m * tile.strides[0] + k))
        for j in range(m):
            own = ranges + j * REGISTER_BYTES
            _shift(rows + j * tile.strides[0], size, record[marks + j], slots, j + 1, own, second)
        total = sums
        for i in range(m + 1):
            for j in range(i + 1):
                _sum(slots + i * _SLOT + _WEIGHTED, slots + j * _SLOT, size, total, second)
                total += REGISTER_BYTES
    for e in range(0, padded, LANES):
        at = _address(record) + 8 * e
        _add_lanes(sums + e * REGISTER_BYTES, second, at, at + 8 * padded)
    record[entry(m + 1, 0)] += count
    for part in range(2):
        for j in range(m):
            mark, extreme = marks + (part + 1) * m + j, -np.inf
            for lane in range(LANES):
                extreme = max(extreme, totals[part, padded + j, lane])
            if extreme > -np.inf and not record[mark] >= extreme:
                record[mark] = extreme


@inlined
def _add_lanes(sums: int, second: int, high: int, low: int) -> None:
    """Add up the lanes of each of `LANES` sums into its place in a record, and clear them."""
    store(sums, transpose(load_block(sums)))
    store(sums + second, transpose(load_block(sums + second)))
    hi, lo = load(high), load(low)
    for at in range(sums, sums + LANES * REGISTER_BYTES, REGISTER_BYTES):
        hi, lo = rounding.add(hi, lo, load(at), load(at + second))
        store(at, splat(0.0))
        store(at + second, splat(0.0))
    store(high, hi)
    store(low, lo)


@inlined
def _shift(
    values: int, size: int, shift: float, slots: int, column: int, ranges: int, second: int
) -> None:
    slot, zero, negated = slots + column * _SLOT, splat(0.0), splat(-shift)
    negated_low, high = load(ranges), load(ranges + second)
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
    store(ranges + second, high)


@inlined
def _sum(a: int, b: int, size: int, total: int, second: int) -> None:
    """Dot2 of Ogita, Rump and Oishi (2005), which is short enough to need no renormalising."""
    hi, lo, zero = splat(0.0), splat(0.0), splat(-0.0)  # −0 − x is free, unlike 0 − x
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
    hi, lo = rounding.add(load(total), load(total + second), hi, lo)
    store(total, hi)
    store(total + second, lo)
