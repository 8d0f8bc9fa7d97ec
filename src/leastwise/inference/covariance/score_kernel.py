"""The kernel that makes dense rows' scores and adds them up, in one read of the rows."""

import numpy as np

from leastwise.inference.covariance.scores import Multipliers, Observed, Scorer
from leastwise.kernels.arrays import FLOAT64, Floats, Indices, read_only
from leastwise.kernels.jit import kernel
from leastwise.kernels.numbering import Codes
from leastwise.kernels.simd import (
    LANES,
    REGISTER_BYTES,
    fma,
    load,
    load_block,
    load_code,
    load_first,
    prefetch,
    splat,
    store,
    sum_rows,
    transpose,
)
from leastwise.kernels.tiles import (
    PANEL_BYTES,
    TILE_ROWS,
    address_of,
    locate_columns,
    new_tiles,
    pack,
    padded,
)
from leastwise.moments.products import add_tile, lines_to_fetch, new_totals, sums_from

_AHEAD = 48  # rows between fetching a level and using it


def add_to_clusters(
    sums: Floats, codes: Codes, rows: Observed, scorer: Scorer, multipliers: Multipliers
) -> float:
    """`sums[code] += multiplier * [x − origin, 1]`, where `sums` ends in a spare register.

    Returns the weighted sum of the squared residuals, if it worked them out.
    """
    return _read(rows, scorer, multipliers, codes, sums, 0, 0)


def outer_products(
    rows: Observed, scorer: Scorer, multipliers: Multipliers
) -> tuple[Floats, float]:
    """The sum of each of those scores times itself, and the same squares."""
    (totals, extents), none = new_totals((1,), len(scorer.coef)), np.empty(0, np.int32)
    squares = _read(
        rows, scorer, multipliers, none, np.empty((0, 0)), totals.ctypes.data, extents.ctypes.data
    )
    sums = sums_from(totals, extents, scorer.origin, 0.0)
    with_ones = sums.totals.hi
    return np.vstack([np.column_stack([sums.products.hi, with_ones[:-1]]), with_ones]), squares


def _read(
    rows: Observed, scorer: Scorer, multipliers: Multipliers, codes: Codes, sums: Floats,
    totals: int, extents: int,
) -> float:  # fmt: skip
    both, m = rows.X.beside(rows.y), len(scorer.whitener)
    shift, tile = padded(scorer.centre[0], m), new_tiles(1, m)[0]
    contrast, squares = padded(np.append(-scorer.coef, 1.0), m), 0.0
    if isinstance(multipliers, float):
        factors, scale, offset = rows.weights, multipliers, -scorer.offset
    else:
        factors, scale, offset, contrast = multipliers, 1.0, 1.0, contrast[:0]
    factors = read_only(np.ascontiguousarray(() if factors is None else factors, np.float64))
    for run, layout in both.layouts(slice(0, len(rows))):
        lookups = [(own[run].ctypes.data, t.ctypes.data, t.strides[0]) for own, t in rows.effects]
        squares += _add(
            layout, run.stop - run.start, m, shift, np.array(lookups, np.int64).reshape(-1, 3),
            contrast, offset, factors[run], scale, tile, read_only(codes[run]),
            sums, totals, extents,
        )  # fmt: skip
    return squares


@kernel
def _add(
    layout: Indices, n: int, m: int, shift: Floats, effects: Indices, contrast: Floats,
    offset: float, factors: Floats, scale: float, tile: Floats, codes: Codes, sums: Floats,
    totals: int, extents: int,
) -> float:  # fmt: skip
    """Each of the `effects` is the address of its codes, and that and the stride of its table."""
    columns, at = np.empty((m, 3), np.int64), address_of(tile)
    adjacent, panels = locate_columns(layout, columns), len(shift) // LANES
    upcoming, steps, lines = lines_to_fetch(columns, adjacent, panels, at)
    residuals, squares = np.zeros(TILE_ROWS), 0.0
    of_target = at + (m - 1) // LANES * PANEL_BYTES + 8 * ((m - 1) % LANES)
    for first in range(0, n, TILE_ROWS):
        rows = min(TILE_ROWS, n - first)
        pack(columns, adjacent, first, rows, shift, at)
        for k in range(len(effects)):
            own, table, stride = effects[k, 0] + 4 * first, effects[k, 1], effects[k, 2]
            for panel in range(panels):
                start, lanes = table + panel * REGISTER_BYTES, m - panel * LANES
                for i in range(rows):
                    later = min(i + _AHEAD, n - 1 - first)
                    prefetch(start + stride * load_code(own + 4 * later, 4))
                    effect = load_first(start + stride * load_code(own + 4 * i, 4), FLOAT64, lanes)
                    place = at + panel * PANEL_BYTES + i * REGISTER_BYTES
                    store(place, load(place) - effect)

        for i in range(0, rows, LANES):
            total = splat(offset)
            for panel in range(len(contrast) // LANES):
                block = load_block(at + panel * PANEL_BYTES + i * REGISTER_BYTES)
                products = block * load(address_of(contrast) + panel * REGISTER_BYTES)
                total = total + sum_rows(transpose(products))
            store(address_of(residuals) + 8 * i, total)
        for i in range(rows):
            residual = residuals[i]
            residuals[i] = residual * factors[np.uint64(first + i)] if len(factors) else residual
            squares += residual * residuals[i]
            residuals[i] *= scale
            store(of_target + i * REGISTER_BYTES, 1.0)
        for i in range(lines):
            upcoming[i] += steps[i]

        if totals:
            for i in range(rows):
                residuals[i] *= residuals[i]
            add_tile(
                at, panels, rows, address_of(residuals), False, totals, extents, upcoming, lines
            )
        for panel in range(panels if len(codes) else 0):
            start, stride = address_of(sums) + panel * REGISTER_BYTES, 8 * sums.shape[1]
            for i in range(rows):
                prefetch(upcoming[np.uint64(panel * TILE_ROWS + i)])
                prefetch(start + stride * codes[np.uint64(min(first + i + _AHEAD, n - 1))])
                place = start + stride * codes[np.uint64(first + i)]
                values = load(at + panel * PANEL_BYTES + i * REGISTER_BYTES)
                store(place, fma(values, splat(residuals[i]), load(place)))
    return squares
