"""The sums of `products` for each group of rows, in one read.

Each tile's rows are dealt out to a tile for each group, which is summed whenever it is full.
"""

import math

import numpy as np

from leastwise.kernels.arrays import FLOAT64, Array, Floats, Indices
from leastwise.kernels.jit import inlined, kernel
from leastwise.kernels.simd import REGISTER_BYTES, load, load_code, load_number, store
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.kernels.tiles import (
    PANEL_BYTES,
    TILE_ROWS,
    address_of,
    locate_columns,
    new_tiles,
    pack,
    panel_count,
)
from leastwise.matrices.columns import Columns
from leastwise.moments.products import (
    add_tile,
    lines_to_fetch,
    new_totals,
    seconds_to_sum,
    sums_from,
    with_ones,
)
from leastwise.moments.scan import SKIPPED, Grouping
from leastwise.moments.sums import Sums


def sum_groups(
    rows: Columns, shift: Floats, precise: bool, grouping: Grouping
) -> dict[int, tuple[int, Sums]]:
    """The number of rows and the sums of each group that has any."""
    (groups, size, weights), (n, m) = grouping, rows.shape
    origin, runs = with_ones(shift), split_rows(n, seconds_to_sum(n, m, precise))
    totals, extents = new_totals((len(runs), size), m)
    copies = 3 if precise and weights is not None else 1
    tiles = new_tiles(len(runs) * (size + 1) * copies, m + 1).reshape(len(runs), size + 1, -1)

    def work(thread: int) -> Floats:
        tallies = np.zeros((2, size))
        for run, layout in rows.layouts(runs[thread]):
            tallies += _sum_groups(
                layout, run.stop - run.start, m, 0 if groups is None else groups[run].ctypes.data,
                0 if weights is None else weights[run].ctypes.data,
                origin, precise, tiles[thread], totals[thread], extents[thread],
            )  # fmt: skip
        return tallies

    counts, log_weights = np.sum(in_parallel(work, range(len(runs))), axis=0).tolist()
    return {
        g: (int(count), sums_from(totals[:, g].copy(), extents[:, g], shift, log_weights[g]))
        for g, count in enumerate(counts)
        if count
    }


@kernel
def _sum_groups(
    layout: Indices, n: int, m: int, all_groups: int, all_weights: int, shift: Floats,
    precise: bool, tiles: Floats, totals: Floats, extents: Floats,
) -> Floats:  # fmt: skip
    """Returns each group's number of rows, and the sum of the logarithms of their weights."""
    size, panels = len(totals), panel_count(m + 1)
    tile, apart = address_of(tiles), tiles.strides[0]
    columns = np.empty((m, 3), np.int64)
    adjacent = locate_columns(layout, columns)
    upcoming, steps, lines = lines_to_fetch(columns, adjacent, panels, tile)
    groups, weights = np.empty(TILE_ROWS, np.uint8), np.empty((size, TILE_ROWS))
    filled, incoming = np.zeros(size, np.int64), np.zeros(size, np.int64)
    tallies = np.zeros((2, size))

    for first in range(0, n + TILE_ROWS, TILE_ROWS):  # the last turn only empties the tiles
        rows = max(min(TILE_ROWS, n - first), 0)
        w = all_weights + 8 * first if all_weights else 0
        read_groups(all_groups + first if all_groups else 0, rows, groups, incoming)
        for group in range(size):
            if filled[group] + incoming[group] > (TILE_ROWS if rows else 0):
                own = address_of(weights) + 8 * TILE_ROWS * group if w else 0
                tallies[0, group] += filled[group]
                tallies[1, group] += sum_of_tile_logs(own, filled[group], own) if w else 0.0
                add_tile(
                    tile + group * apart, panels, filled[group], own, precise,
                    address_of(totals) + group * totals.strides[0],
                    address_of(extents) + group * extents.strides[0], upcoming, lines,
                )  # fmt: skip
                filled[group] = 0

        packed = tile + size * apart if all_groups else tile
        pack(columns, adjacent, first, rows, shift, packed)
        for i in range(lines):
            upcoming[i] += steps[i]
        if all_groups:
            _deal(packed, panels, rows, groups, w, tile, apart, weights, filled)
        else:
            filled[0] += rows
            for row in range(rows if w else 0):
                weights[0, row] = load_number(w + 8 * row, FLOAT64)
    return tallies


@inlined
def read_groups(source: int, rows: int, groups: Array, incoming: Indices) -> None:
    """Fill in the group of each of a tile's rows, and count each group's."""
    for row in range(TILE_ROWS):
        groups[row] = 0 if row < rows else SKIPPED
    for row in range(rows if source else 0):
        groups[row] = load_code(source + row, 1)
    for group in range(len(incoming)):
        count = 0
        for row in range(TILE_ROWS):
            count += groups[row] == group
        incoming[group] = count


@inlined
def _deal(
    packed: int, panels: int, rows: int, groups: Array, w: int, tile: int, apart: int,
    weights: Floats, filled: Indices,
) -> None:  # fmt: skip
    for row in range(rows):
        group = groups[row]
        if group != SKIPPED:
            place = filled[group]
            filled[group] = place + 1
            source = packed + row * REGISTER_BYTES
            target = tile + np.int64(group) * apart + place * REGISTER_BYTES
            for panel in range(panels):
                store(target + panel * PANEL_BYTES, load(source + panel * PANEL_BYTES))
            if w:
                weights[group, np.uint64(place)] = load_number(w + 8 * row, FLOAT64)


@inlined
def sum_of_tile_logs(weights: int, rows: int, members: int) -> float:
    """Over the rows where `members` is not NaN. Logs are slow, so it multiplies first."""
    total, product = 0.0, 1.0
    for row in range(rows):
        weight = load_number(weights + 8 * row, FLOAT64)
        weight = 1.0 if math.isnan(load_number(members + 8 * row, FLOAT64)) else weight
        if 1e-300 < product * weight < 1e300:
            product *= weight
        else:
            total, product = total + math.log(product) + math.log(weight), 1.0
    return total + math.log(product)
