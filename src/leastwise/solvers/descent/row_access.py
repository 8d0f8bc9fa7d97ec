"""How kernels reach the entries of a row.

Rows come as three arrays: CSR's, or the flat values of a dense matrix and two Nones. Numba drops
the form that does not apply, so each kernel is written once for both.

A kernel loops `across` a row's entries, or over its `pieces`. A piece is one entry of a sparse row,
a vector register of a dense one, or in NumPy the whole row. Numba's own vectors need long rows.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from leastwise.kernels.arrays import FLOAT32, FLOAT64, Array, Floats
from leastwise.kernels.elementwise import inlined_as
from leastwise.kernels.jit import compiled_as, inlined

_WIDEST_REGISTER = 8
_ROWS_AHEAD = 12
_BYTES_AHEAD = 1024  # of each row; the processor follows a longer one by itself


@inlined_as(lambda index: lambda index: np.uint64(index))
def _unsigned(index: Any) -> Any:
    """So that loops vectorise."""
    return index


@inlined
def span(starts: Array | None, row: Any, p: int) -> tuple[Any, Any]:
    """Where a row's entries start, and their number."""
    if starts is None:
        return _unsigned(row * p), _unsigned(p)
    return _unsigned(starts[row]), _unsigned(starts[row + 1] - starts[row])


@inlined_as(lambda data, start, k: lambda data, start, k: np.float64(data[start + k]))
def entry(data: Array, start: Any, k: Any) -> Any:
    return data[start : start + k.stop].astype(np.float64, copy=False)


def _is_array(kind: Any) -> bool:
    return hasattr(kind, "ndim")


def _compiled_column(indices: Any, start: Any, k: Any) -> Any:
    def sparse(indices: Any, start: Any, k: Any) -> Any:
        return np.uint64(indices[start + k])

    def dense(indices: Any, start: Any, k: Any) -> Any:
        return k

    return sparse if _is_array(indices) else dense


@inlined_as(_compiled_column)
def column(indices: Array | None, start: Any, k: Any) -> Any:
    return k if indices is None else indices[start : start + k.stop]


@inlined
def weight_of(weights: Floats, row: Any) -> Any:
    return weights[row] if len(weights) else 1.0


@inlined
def padded_width(columns: int) -> int:
    """Of a table that pieces `read` and `write`. Its further columns must hold zeros."""
    return (columns + _WIDEST_REGISTER - 1) // _WIDEST_REGISTER * _WIDEST_REGISTER


def _compiled_pieces(indices: Any, first: Any, stop: Any) -> Any:
    from leastwise.kernels.simd import LANES

    step = np.uint64(1 if _is_array(indices) else LANES)

    def pieces(indices: Any, first: Any, stop: Any) -> Any:
        return range(np.uint64(first) // step * step, np.uint64(stop), step)

    return pieces


@compiled_as(_compiled_pieces, inline="always")
def pieces(indices: Array | None, first: Any, stop: Any) -> Iterable[Any]:
    """They cover these entries, and in a dense row up to a register more at either end."""
    return (slice(first, stop),)


def _compiled_piece(data: Any, indices: Any, start: Any, count: Any, k: Any) -> Any:
    from leastwise.kernels.simd import LANES, load_as, load_first

    kind = FLOAT32 if data.dtype.bitwidth == 32 else FLOAT64

    def sparse(data: Any, indices: Any, start: Any, count: Any, k: Any) -> Any:
        return entry(data, start, k)

    def dense(data: Any, indices: Any, start: Any, count: Any, k: Any) -> Any:
        address, left = _address(data, start + k), np.int64(count - k)
        return load_as(address, kind) if left >= LANES else load_first(address, kind, left)

    return sparse if _is_array(indices) else dense


@inlined_as(_compiled_piece)
def piece(data: Array, indices: Array | None, start: Any, count: Any, k: Any) -> Any:
    """As `entry`. Lanes beyond the row are zero."""
    return entry(data, start, k)


def _compiled_read(table: Any, i: Any, indices: Any, j: Any) -> Any:
    from leastwise.kernels.simd import load

    def sparse(table: Any, i: Any, indices: Any, j: Any) -> Any:
        return table[i, j]

    def dense(table: Any, i: Any, indices: Any, j: Any) -> Any:
        return load(_address(table, j) + i * table.strides[0])

    return sparse if _is_array(indices) else dense


@inlined_as(_compiled_read)
def read(table: Floats, i: int, indices: Array | None, j: Any) -> Any:
    """Row i of a table, at the `column` of a piece."""
    return table[i, j]


def _compiled_write(table: Any, i: Any, indices: Any, j: Any, value: Any) -> Any:
    from leastwise.kernels.simd import store

    def sparse(table: Any, i: Any, indices: Any, j: Any, value: Any) -> None:
        table[i, j] = value

    def dense(table: Any, i: Any, indices: Any, j: Any, value: Any) -> None:
        store(_address(table, j) + i * table.strides[0], value)

    return sparse if _is_array(indices) else dense


@inlined_as(_compiled_write)
def write(table: Floats, i: int, indices: Array | None, j: Any, value: Any) -> None:
    table[i, j] = value


@inlined
def _address(array: Array, index: Any) -> Any:
    return np.int64(array.ctypes.data) + np.int64(index) * array.itemsize


def _compiled_repeated(indices: Any, number: Any) -> Any:
    from leastwise.kernels.simd import splat

    def sparse(indices: Any, number: Any) -> Any:
        return number

    def dense(indices: Any, number: Any) -> Any:
        return splat(np.float64(number))

    return sparse if _is_array(indices) else dense


@inlined_as(_compiled_repeated)
def repeated(indices: Array | None, number: Any) -> Any:
    """A number, to combine with pieces."""
    return number


def _compiled_total(indices: Any, sums: Any) -> Any:
    from llvmlite import ir
    from numba import float64
    from numba.extending import intrinsic

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        register, zero = builder.extract_value(args[0], 0), ir.DoubleType()(-0.0)
        name = f"llvm.vector.reduce.fadd.v{register.type.count}f64"
        kind = ir.FunctionType(zero.type, [zero.type, register.type])
        function = builder.module.declare_intrinsic(name, fnty=kind)
        return builder.call(function, [zero, register], fastmath=["reassoc"])

    sum_of_lanes = intrinsic(lambda _, register: (float64(register), emit))

    def sparse(indices: Any, sums: Any) -> Any:
        return sums

    def dense(indices: Any, sums: Any) -> Any:
        return sum_of_lanes(sums)

    return sparse if _is_array(indices) else dense


@inlined_as(_compiled_total)
def total(indices: Array | None, sums: Any) -> Any:
    """The number that the `inner` products of pieces have added up to."""
    return sums


def _compiled_clipped(indices: Any, values: Any, limit: Any) -> Any:
    from leastwise.kernels.simd import larger, smaller, splat

    def sparse(indices: Any, values: Any, limit: Any) -> Any:
        return min(max(values, -limit), limit)

    def dense(indices: Any, values: Any, limit: Any) -> Any:
        return smaller(larger(values, splat(0.0) - limit), limit)

    return sparse if _is_array(indices) else dense


@inlined_as(_compiled_clipped)
def clipped(indices: Array | None, values: Any, limit: Any) -> Any:
    """A piece, held within ±limit."""
    return np.minimum(np.maximum(values, -limit), limit)


def _compiled_fetch_ahead(
    data: Any, indices: Any, starts: Any, y: Any, weights: Any, order: Any, i: Any, p: Any
) -> Any:
    from numba.extending import register_jitable

    from leastwise.kernels.simd import prefetch

    def fetch_run(array: Any, start: Any, count: Any) -> None:
        first = _address(array, start)
        at, end = first & -64, first + min(np.int64(count) * array.itemsize, _BYTES_AHEAD)
        while at < end:
            prefetch(at)
            at += 64

    register_jitable(forceinline=True)(fetch_run)

    def fetch(
        data: Any, indices: Any, starts: Any, y: Any, weights: Any, order: Any, i: Any, p: Any
    ) -> None:
        row = order[min(i + _ROWS_AHEAD, len(order) - 1)]
        start, count = span(starts, row, p)
        fetch_run(data, start, count)
        if indices is not None:
            fetch_run(indices, start, count)
        if starts is not None:
            later = order[min(i + 2 * _ROWS_AHEAD, len(order) - 1)]
            prefetch(_address(starts, later))
        prefetch(_address(y, row))
        if len(weights):
            prefetch(_address(weights, row))

    return fetch


@inlined_as(_compiled_fetch_ahead)
def fetch_ahead(
    data: Array, indices: Array | None, starts: Array | None, y: Floats, weights: Floats,
    order: Array, i: int, p: int,
) -> None:  # fmt: skip
    """Start loading a later row. In shuffled order, waiting for memory is most of the cost."""
