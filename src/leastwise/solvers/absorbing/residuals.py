"""Columns less the effects of each row's levels."""

from collections.abc import Sequence

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import can_skip_numba
from leastwise.kernels.numbering import Codes
from leastwise.matrices.columns import Columns
from leastwise.matrices.computed import Computed
from leastwise.moments import portable
from leastwise.solvers.absorbing.level_tables import (
    ROW_KERNELS,
    checked_codes,
    exact_sum_by_level,
    new_table,
    sum_by_level,
)


class Within(Computed):
    """The residuals, worked out a block at a time. `effects` has a table of levels × columns for
    each array of `codes`."""

    __slots__ = ()

    def __init__(self, columns: Columns, codes: Sequence[Codes], effects: Sequence[Floats]) -> None:
        n, m = columns.shape
        tables = [_with_adjacent_columns(table, m) for table in effects]
        codes = [checked_codes(own, n, len(t)) for own, t in zip(codes, tables, strict=True)]

        def compute(rows: slice | Indices) -> list[Floats]:
            block, own = columns[rows], [np.ascontiguousarray(each[rows]) for each in codes]
            if can_skip_numba(1e-8 * len(block) * m * len(own), ROW_KERNELS):
                return [_subtract(block.to_array(), own, tables)]
            from leastwise.solvers.absorbing.row_kernels import residual_rows

            return [residual_rows(block, own, tables)]

        super().__init__(columns.shape, compute)


def _with_adjacent_columns(table: Floats, m: int) -> Floats:
    if table.shape[1:] != (m,):
        raise ValueError(f"A table of effects needs {m} columns, and has the shape {table.shape}.")
    is_readable = table.dtype == np.float64 and table.strides[1] == 8
    return table if is_readable else np.ascontiguousarray(table, np.float64)


def sum_residuals(
    columns: Columns, codes: Sequence[Codes] = (), levels: Sequence[int] = (),
    effects: Sequence[Floats] = (), *, weights: Floats | None, shift: Floats | None = None,
    precise: bool = True, compensated: bool = False,
) -> tuple[list[Floats], DoubleDouble]:  # fmt: skip
    """Of the columns less any `shift` and `effects`: the weighted sums in each level of the first
    `len(levels)` effects, as from `new_table`, and the weighted cross-products. The sums may be
    `compensated` for rounding, and the products `precise`."""
    n, m = columns.shape
    shift = np.zeros(m) if shift is None else shift
    seconds = portable.seconds(n, m, precise) + 1.5e-8 * n * m * len(codes)
    if not can_skip_numba(seconds, ROW_KERNELS):
        from leastwise.solvers.absorbing import row_kernels

        return row_kernels.sum_residuals(
            columns, shift, codes, levels, effects, weights, precise, compensated
        )
    residuals = _subtract(columns[:n].to_array() - shift, codes, [t[:, :m] for t in effects])
    weighted = residuals if weights is None else residuals * weights[:, None]
    sums = [new_table(count, m) for count in levels]
    add_up = exact_sum_by_level if compensated else sum_by_level
    for own, table in zip(codes, sums, strict=False):
        table[:, :m] = add_up(own, len(table), weighted)
    return sums, portable.sum_products(Columns([residuals]), weights, np.zeros(m), precise).products


def _subtract(values: Floats, codes: Sequence[Codes], effects: Sequence[Floats]) -> Floats:
    """Rounded only once, since the effects may be far larger than what they leave."""
    remainder = 0.0
    for own, table in zip(codes, effects, strict=False):
        values, remainder = rounding.add(values, remainder, -table[own], 0.0)
    return values
