"""The kernel that makes a `Scan`, and can sum the products of a few columns in the same read."""

from collections.abc import Sequence

import numpy as np

from leastwise.kernels.arrays import FLOAT64, Array, Floats, Indices, aligned_zeros
from leastwise.kernels.hashing import mix
from leastwise.kernels.jit import inlined, kernel
from leastwise.kernels.simd import (
    LANES,
    REGISTER_BYTES,
    instead_of_nan,
    larger,
    load,
    load_code,
    load_number,
    prefetch,
    smaller,
    splat,
    sqrt,
    store,
    unless_nan,
)
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.kernels.tiles import TILE_ROWS, address_of
from leastwise.moments.dot_products import (
    COLUMN_BYTES,
    add_columns,
    blocking,
    new_totals,
    sums_from,
)
from leastwise.moments.grouped_products import read_groups, sum_of_tile_logs
from leastwise.moments.scan import BUCKETS, GAP, HIGH, LOW, PRESENT, TOTAL, WEIGHT, Grouping, Scan
from leastwise.moments.sums import Sums

_ADDRESS, _STRIDE, _CODE_BYTES, _START, _PLACE = range(5)
_BYTES = 8 * TILE_ROWS  # of one column of a tile
_BLEND, _WEIGHTS, _MEMBERS, _COPIES = range(4)  # the columns of the scratch space
_AHEAD = 2 * _BYTES  # how far down a column to fetch


def scan_rows(
    scan: Scan, grouping: Grouping, summed: Sequence[int] = (), shift: Sequence[float] = ()
) -> dict[int, tuple[int, Sums]]:
    """Returns each group's rows and fast sums over the `summed` columns, less `shift`. If one of
    those has a gap, the sums are NaN and the scan is of no use."""
    (groups, size, weights), n, m = grouping, len(scan.columns[0].values), len(summed)
    runs = split_rows(n, n * len(scan.columns) * 2e-10 * (size + 1))
    threads, place = len(runs), {j: k for k, j in enumerate(summed)}
    columns = np.array(
        [
            (
                values.ctypes.data, *values.strides, 0 if levels is None else values.itemsize,
                scan.starts[j], place.get(j, -1),
            )
            for j, (values, _, levels) in enumerate(scan.columns)
        ],
        np.int64,
    )  # fmt: skip
    of_levels = [column.levels for column in scan.columns if column.levels is not None]
    addends = np.concatenate([[column.scale for column in scan.columns], *of_levels])
    numbers = [aligned_zeros(size, len(columns), 5, LANES) for _ in runs]
    counts = [aligned_zeros(size, scan.starts[-1]).view(np.int64) for _ in runs]
    buckets = np.zeros((threads, BUCKETS), np.uint32)
    totals, origin = [new_totals((size,), m) for _ in runs], np.array(shift, float)
    scan.copies = np.empty((len(columns), len(scan.wanted)))

    def work(thread: int) -> tuple[int, Indices, Floats]:
        numbers[thread][..., LOW, :], numbers[thread][..., HIGH, :] = np.inf, -np.inf
        scratch = aligned_zeros(_COPIES + len(columns), TILE_ROWS)
        return _scan(
            runs[thread].start, runs[thread].stop, 0 if groups is None else groups.ctypes.data,
            0 if weights is None else weights.ctypes.data, columns, scan.hashed, addends, origin,
            scratch, numbers[thread], counts[thread], buckets[thread], blocking(m).blocks,
            aligned_zeros(1 + m, COLUMN_BYTES // 8), totals[thread], scan.wanted, scan.copies,
        )  # fmt: skip

    hash_totals, rows, log_weights = map(sum, zip(*in_parallel(work, range(threads)), strict=True))
    scan.rows, scan.hash_total = np.asarray(rows), hash_totals % 2**64
    scan.counts, scan.buckets = np.sum(counts, axis=0), buckets.sum(axis=0, dtype=np.intp)
    lanes = np.array(numbers)
    scan.numbers = lanes.sum(axis=(0, 4))
    scan.numbers[..., LOW] = lanes[..., LOW, :].min(axis=(0, 3))
    scan.numbers[..., HIGH] = lanes[..., HIGH, :].max(axis=(0, 3))
    found = {}
    for group in np.flatnonzero(scan.rows).tolist() if m else ():
        log_weight = float(np.asarray(log_weights)[group])
        sums = sums_from([each[group] for each in totals], origin, log_weight)
        found[group], own = (int(scan.rows[group]), sums), scan.numbers[group]
        own[summed, WEIGHT], own[summed, PRESENT] = sums.totals.hi[m], scan.rows[group]
        own[summed, TOTAL] = sums.totals.hi[:m] + origin * sums.totals.hi[m]
    return found


@kernel
def _scan(
    start: int, stop: int, all_groups: int, all_weights: int, columns: Indices, hashed: int,
    addends: Floats, shift: Floats, scratch: Floats, numbers: Floats, counts: Indices,
    buckets: Array, blocks: Indices, tile: Floats, totals: Floats, wanted: Indices, copies: Floats,
) -> tuple[int, Indices, Floats]:  # fmt: skip
    """Returns the sum of the hashes, and each group's rows and sum of the logs of its weights."""
    size, m, space = len(numbers), len(shift), address_of(scratch)
    blend, weights = space + _BLEND * _BYTES, space + _WEIGHTS * _BYTES
    members, roots = space + _MEMBERS * _BYTES, address_of(tile)
    upcoming = np.empty(2 * len(blocks), np.int64)
    groups, incoming = np.empty(TILE_ROWS, np.uint8), np.zeros(size, np.int64)
    sources, remainders = np.empty(len(columns), np.int64), np.empty(TILE_ROWS, np.uint64)
    hash_total, in_groups, log_weights = np.uint64(0), np.zeros(size, np.int64), np.zeros(size)
    for at in range(0, _BYTES, REGISTER_BYTES):
        store(weights + at, splat(1.0))
    copied = 0
    while copied < len(wanted) and wanted[copied] < start:
        copied += 1

    for first in range(start, stop, TILE_ROWS):
        rows = min(TILE_ROWS, stop - first)
        differs = all_groups or all_weights or first == start or rows < TILE_ROWS  # from the last
        if differs:
            read_groups(all_groups + first if all_groups else 0, rows, groups, incoming)
            _copy(all_weights + 8 * first, 8, rows if all_weights else 0, weights)

        for at in range(0, _BYTES, REGISTER_BYTES):
            store(blend + at, splat(0.0))
        for j in range(len(columns)):
            stride, code_bytes = columns[j, _STRIDE], columns[j, _CODE_BYTES]
            source = columns[j, _ADDRESS] + first * stride
            for row in range(rows if code_bytes else 0):
                level = columns[j, _START] + load_code(source + row * stride, code_bytes)
                scratch[_BLEND, row] += addends[np.uint64(len(columns) + level)]
                if groups[row] < size:
                    counts[groups[row], np.uint64(level)] += 1
            if not code_bytes and (stride != 8 or rows < TILE_ROWS):
                _copy(source, stride, rows, space + (_COPIES + j) * _BYTES)
                source = space + (_COPIES + j) * _BYTES
            if not code_bytes and j < hashed:
                _blend(source, addends[j], blend)
            sources[j] = source
        while copied < len(wanted) and wanted[copied] < first + rows:
            for j in range(len(columns)):
                if not columns[j, _CODE_BYTES]:
                    at = sources[j] + 8 * (wanted[copied] - first)
                    copies[j, copied] = load_number(at, FLOAT64)
            copied += 1
        for row in range(rows):
            row_hash = mix(np.uint64(load_code(blend + 8 * row, 8)))
            remainders[row] = row_hash % np.uint64(BUCKETS)
            hash_total += row_hash
        for row in range(rows):
            buckets[remainders[row]] += groups[row] < size

        for group in range(size):
            if not incoming[group]:
                continue
            in_groups[group] += incoming[group]
            for row in range(TILE_ROWS if differs else 0):
                scratch[_MEMBERS, row] = 0.0 if groups[row] == group else np.nan
            if m and differs:
                _take_roots(members, weights, all_weights != 0, roots)
            if m and all_weights:
                log_weights[group] += sum_of_tile_logs(weights, rows, members)
            for j in range(len(columns)):
                found = address_of(numbers) + (group * len(columns) + j) * 5 * REGISTER_BYTES
                k = columns[j, _PLACE]
                if k >= 0:
                    target = roots + (1 + k) * COLUMN_BYTES
                    _centre(sources[j], members, roots, shift[k], target, found)
                elif not columns[j, _CODE_BYTES]:
                    _describe(sources[j], members, weights, found)
            if m:
                for slot in range(len(upcoming)):
                    upcoming[slot] = sources[min(slot, len(sources) - 1)] + _AHEAD
                own = address_of(totals) + group * totals.strides[0]
                add_columns(roots, TILE_ROWS, blocks, own, upcoming)
    return hash_total, in_groups, log_weights  # type: ignore[return-value]


@inlined
def _copy(source: int, stride: int, rows: int, target: int) -> None:
    for row in range(rows):
        store(target + 8 * row, load_number(source + row * stride, FLOAT64))


@inlined
def _blend(source: int, scale: float, blend: int) -> None:
    """Never by a fused multiply-add, as a hash must be the same on every processor."""
    for at in range(0, _BYTES, REGISTER_BYTES):
        values = instead_of_nan(load(source + at), splat(GAP))
        store(blend + at, load(blend + at) + values * splat(scale))


@inlined
def _take_roots(members: int, weights: int, weighted: bool, roots: int) -> None:
    """They stand for the column of ones, too. `members` is NaN in the rows of other groups."""
    for at in range(0, _BYTES, REGISTER_BYTES):
        root = unless_nan(load(members + at), sqrt(load(weights + at)) if weighted else splat(1.0))
        store(roots + at, root)


@inlined
def _centre(source: int, members: int, roots: int, shift: float, target: int, found: int) -> None:
    low, high = load(found + LOW * REGISTER_BYTES), load(found + HIGH * REGISTER_BYTES)
    for at in range(0, _BYTES, REGISTER_BYTES):
        prefetch(source + _AHEAD + (_BYTES + at) // 2)
        member = load(members + at)
        values = load(source + at) + member
        low, high = smaller(values, low), larger(values, high)
        store(target + at, unless_nan(member, (values - splat(shift)) * load(roots + at)))
    store(found + LOW * REGISTER_BYTES, low)
    store(found + HIGH * REGISTER_BYTES, high)


@inlined
def _describe(source: int, members: int, weights: int, found: int) -> None:
    low, high = load(found + LOW * REGISTER_BYTES), load(found + HIGH * REGISTER_BYTES)
    total = weight = present = splat(0.0)
    for at in range(0, _BYTES, REGISTER_BYTES):
        prefetch(source + _AHEAD + at)
        values, w = load(source + at) + load(members + at), load(weights + at)
        low, high = smaller(values, low), larger(values, high)
        total = total + unless_nan(values, values * w)
        weight = weight + unless_nan(values, w)
        present = present + unless_nan(values, splat(1.0))
    store(found + LOW * REGISTER_BYTES, low)
    store(found + HIGH * REGISTER_BYTES, high)
    store(found + TOTAL * REGISTER_BYTES, load(found + TOTAL * REGISTER_BYTES) + total)
    store(found + WEIGHT * REGISTER_BYTES, load(found + WEIGHT * REGISTER_BYTES) + weight)
    store(found + PRESENT * REGISTER_BYTES, load(found + PRESENT * REGISTER_BYTES) + present)
