"""Products of shifted rows with a vector. A kernel takes one row, and NumPy many at once."""

from typing import Any

from leastwise.kernels.arrays import Array, Floats
from leastwise.kernels.elementwise import inlined_as
from leastwise.kernels.jit import across, inlined
from leastwise.kernels.lanes import scratch
from leastwise.solvers.descent.row_access import (
    column,
    padded_width,
    piece,
    pieces,
    read,
    repeated,
    span,
    total,
    write,
)

_SHIFT, _COEF, SUMS = range(3)


@inlined
def vectors_of(shift: Floats, coef: Floats, p: int) -> Floats:
    """The first p of each, and the SUMS to which `add_row` adds."""
    vectors: Floats = scratch(1, 3, padded_width(p))[0]
    for j in across(0, p):
        vectors[_SHIFT, j], vectors[_COEF, j] = shift[j], coef[j]
    return vectors


def _shifted(
    data: Array, indices: Array | None, starts: Array | None, rows: Any, p: int, vectors: Floats
) -> Any:
    if indices is None or starts is None:
        return data.reshape(-1, p).take(rows, axis=0) - vectors[_SHIFT, :p]
    from scipy.sparse import csr_array

    shifted = data - vectors[_SHIFT, indices]
    return csr_array((shifted, indices, starts), (len(starts) - 1, p))[rows]


def _compiled_product(data: Any, indices: Any, starts: Any, row: Any, p: Any, vectors: Any) -> Any:
    def product(data: Any, indices: Any, starts: Any, row: Any, p: Any, vectors: Any) -> Any:
        start, count = span(starts, row, p)
        sums = repeated(indices, 0.0)
        for k in pieces(indices, 0, count):
            j = column(indices, start, k)
            x = piece(data, indices, start, count, k) - read(vectors, _SHIFT, indices, j)
            sums = sums + x * read(vectors, _COEF, indices, j)
        return total(indices, sums)

    return product


@inlined_as(_compiled_product)
def row_product(
    data: Array, indices: Array | None, starts: Array | None, row: Any, p: int, vectors: Floats
) -> Any:
    """(x − shift) @ coef."""
    return _shifted(data, indices, starts, row, p, vectors) @ vectors[_COEF, :p]


def _compiled_add(
    data: Any, indices: Any, starts: Any, row: Any, p: Any, vectors: Any, factor: Any
) -> Any:
    def add(
        data: Any, indices: Any, starts: Any, row: Any, p: Any, vectors: Any, factor: Any
    ) -> None:
        start, count = span(starts, row, p)
        for k in pieces(indices, 0, count):
            j = column(indices, start, k)
            x = piece(data, indices, start, count, k) - read(vectors, _SHIFT, indices, j)
            sums = read(vectors, SUMS, indices, j)
            write(vectors, SUMS, indices, j, sums + x * repeated(indices, factor))

    return add


@inlined_as(_compiled_add)
def add_row(
    data: Array, indices: Array | None, starts: Array | None, row: Any, p: int, vectors: Floats,
    factor: Any,
) -> None:  # fmt: skip
    """Add factor·(x − shift) to the SUMS."""
    vectors[SUMS, :p] += factor @ _shifted(data, indices, starts, row, p, vectors)


def product_seconds(arrays: Any, rows: Array, *_: Any) -> float:
    """What NumPy takes over a kernel that is made of these."""
    return (3e-5 if arrays[1] is None else 3e-4) + 3e-8 * len(rows) + 5e-9 * len(arrays[0])
