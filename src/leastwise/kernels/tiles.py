"""Copy a few rows of any layout into a float64 tile that stays in the cache.

A tile is a series of panels. A panel holds `LANES` columns, one register a row, so that kernels
read it from end to end.
"""

import numpy as np

from leastwise.kernels.arrays import FLOAT32, GUARD_BYTES, Array, Floats, Indices, aligned_zeros
from leastwise.kernels.jit import inlined
from leastwise.kernels.simd import (
    LANES,
    REGISTER_BYTES,
    fill_block,
    load,
    load_as,
    load_first,
    load_number,
    push_row,
    splat,
    store,
    transpose,
)

TILE_ROWS = 128
# The spare row keeps the same row of every panel from falling into one cache set.
PANEL_BYTES = (TILE_ROWS + 1) * REGISTER_BYTES
_ADDRESS, _STRIDE, _KIND = range(3)


@inlined
def panel_count(columns: int) -> int:
    return (columns + LANES - 1) // LANES


def new_tiles(count: int, columns: int) -> Floats:
    """Zeroed memory for some tiles, one a row, each aligned to a cache line."""
    return aligned_zeros(count, (panel_count(columns) * PANEL_BYTES + GUARD_BYTES) // 8)


def padded(values: Floats, columns: int) -> Floats:
    """The values with zeros after them, to fill the panels that hold this many columns."""
    out = np.zeros((*values.shape[:-1], panel_count(columns) * LANES))
    out[..., : values.shape[-1]] = values
    return out


@inlined
def address_of(array: Array) -> int:
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


@inlined
def item_bytes(kind: int) -> int:
    return 4 if kind == FLOAT32 else 8


@inlined
def locate_columns(layout: Indices, columns: Indices) -> int:
    """Fill in each column's address, stride and kind. Returns how many of the first columns lie
    next to each other in every row."""
    j = adjacent = 0
    for part in range(len(layout)):
        stride, kind = layout[part, 1], layout[part, 4]
        for i in range(layout[part, 3]):
            address = layout[part, 0] + i * layout[part, 2]
            columns[j, _ADDRESS], columns[j, _STRIDE], columns[j, _KIND] = address, stride, kind
            alike = stride == columns[0, _STRIDE] and kind == columns[0, _KIND]
            if adjacent == j and alike and address == layout[0, 0] + j * item_bytes(kind):
                adjacent += 1
            j += 1
    return adjacent


@inlined
def pack(columns: Indices, adjacent: int, first: int, rows: int, shift: Floats, tile: int) -> None:
    """Write `rows` rows from row `first` on, less `shift`, into the tile. The shift fills whole
    panels, and the columns that it has to spare count as zeros."""
    origin = address_of(shift)
    whole = adjacent // LANES
    kind, stride = columns[0, _KIND], columns[0, _STRIDE]
    step = LANES * item_bytes(kind)
    for row in range(rows if whole else 0):
        source = columns[0, _ADDRESS] + (first + row) * stride
        for panel in range(whole):
            values = load_as(source + panel * step, kind) - load(origin + panel * REGISTER_BYTES)
            store(tile + panel * PANEL_BYTES + row * REGISTER_BYTES, values)

    for start in range(whole * LANES, len(shift), LANES):
        at, offset = tile + start // LANES * PANEL_BYTES, load(origin + 8 * start)
        stop = min(start + LANES, len(columns))
        contiguous = stop - start > 1
        for j in range(start, stop):
            contiguous &= columns[j, _STRIDE] == item_bytes(columns[j, _KIND])
        turned = rows // LANES * LANES if contiguous else 0
        for row in range(0, turned, LANES):
            block = fill_block(0.0)
            for lane in range(LANES):
                k, values = np.uint64(start + lane), splat(0.0)
                if start + lane < stop:
                    source = columns[k, _ADDRESS] + (first + row) * columns[k, _STRIDE]
                    values = load_as(source, columns[k, _KIND])
                block = push_row(block, values)
            store(at + row * REGISTER_BYTES, transpose(block) - offset)

        # What is left goes a row at a time where columns are adjacent, and else one by one.
        together = max(adjacent - start, 0)
        source = columns[0, _ADDRESS] + first * stride + whole * step
        for row in range(turned, rows):
            values = load_first(source + row * stride, kind, together) if together else splat(0.0)
            store(at + row * REGISTER_BYTES, values - offset)
        for j in range(start + together, stop):
            source, apart = columns[j, _ADDRESS] + first * columns[j, _STRIDE], columns[j, _STRIDE]
            stored_as, less = columns[j, _KIND], shift[j]
            for row in range(turned, rows):
                value = load_number(source + row * apart, stored_as) - less
                store(at + row * REGISTER_BYTES + 8 * (j - start), value)


@inlined
def list_cache_lines(columns: Indices, adjacent: int, lines: Indices, steps: Indices) -> int:
    """List the cache lines that the first tile reads, and how far each moves for the next tile.
    Returns their number, which is at most `len(lines)`."""
    count = 0
    for j in range(max(adjacent - 1, 0), len(columns)):
        start, stride = columns[0 if j < adjacent else j, _ADDRESS], columns[j, _STRIDE]
        if j >= adjacent and j > 0 and abs(start - columns[j - 1, _ADDRESS]) < 64:
            continue  # the previous column's lines hold this one too
        width = (adjacent if j < adjacent else 1) * item_bytes(columns[j, _KIND])
        if 0 < stride <= width + 64:
            for offset in range(0, TILE_ROWS * stride, 64):
                if count < len(lines):
                    lines[count], steps[count] = start + offset, TILE_ROWS * stride
                    count += 1
    return count
