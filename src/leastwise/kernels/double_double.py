"""Arrays of 32-digit numbers, with the few operations that a summary needs."""

from __future__ import annotations

from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

from leastwise.kernels import rounding
from leastwise.kernels.array_products import add_matrix_product
from leastwise.kernels.arrays import Floats
from leastwise.kernels.jit import across, compiled_as, optional_kernel

_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE = range(4)


def row_seconds(rows: SupportsFloat, length: float) -> float:
    """About how long NumPy takes over this many double-double operations on whole rows."""
    return float(rows) * (2e-5 + 2e-8 * length)


class DoubleDouble:
    """An array held as `hi + lo`. `parts` stacks the two, and is C-contiguous."""

    __slots__ = ("parts",)
    __array_ufunc__ = None  # makes `array * self` fail rather than build an array of objects

    def __init__(self, parts: Floats) -> None:
        self.parts = np.ascontiguousarray(parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return DoubleDouble, (self.parts,)

    @classmethod
    def of(cls, values: Operand) -> DoubleDouble:
        if isinstance(values, DoubleDouble):
            return values
        values = np.asarray(values)
        parts = np.zeros((2, *values.shape))
        parts[0] = values
        return cls(parts)

    @property
    def hi(self) -> Floats:
        """The nearest float64 values."""
        return self.parts[0, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts.shape[1:]

    @property
    def T(self) -> DoubleDouble:
        return DoubleDouble(self.parts.swapaxes(1, 2))

    def diagonal(self) -> DoubleDouble:
        return DoubleDouble(self.parts.diagonal(0, 1, 2).copy())

    def copy(self) -> DoubleDouble:
        return DoubleDouble(self.parts.copy())

    def __getitem__(self, index: Any) -> DoubleDouble:
        return DoubleDouble(self.parts[_in_both_parts(index)])

    def __setitem__(self, index: Any, values: Operand) -> None:
        self.parts[_in_both_parts(index)] = DoubleDouble.of(values).parts

    def __add__(self, other: Operand) -> DoubleDouble:
        return self._apply(_ADD, other)

    def __sub__(self, other: Operand) -> DoubleDouble:
        return self._apply(_SUBTRACT, other)

    def __mul__(self, other: Operand) -> DoubleDouble:
        return self._apply(_MULTIPLY, other)

    def __truediv__(self, other: Operand) -> DoubleDouble:
        return self._apply(_DIVIDE, other)

    def __neg__(self) -> DoubleDouble:
        return DoubleDouble(-self.parts)

    def __matmul__(self, other: Operand) -> DoubleDouble:
        """The product of two matrices. Zeros in the left one cost nothing."""
        other = DoubleDouble.of(other)
        product = DoubleDouble(np.zeros((2, self.shape[0], other.shape[1])))
        product.add_product(self, other)
        return product

    def add_product(self, left: DoubleDouble, right: DoubleDouble) -> None:
        """`self += left @ right`, in place."""
        _add_product(self.parts, left.parts, right.parts)

    def row_sums(self) -> DoubleDouble:
        return (self @ np.ones((self.shape[1], 1)))[:, 0]

    def _apply(self, operation: int, other: Operand) -> DoubleDouble:
        a, b = self.parts, DoubleDouble.of(other).parts
        if a.shape != b.shape:
            shape = self.shape if b.ndim == 1 else np.broadcast_shapes(self.shape, b.shape[1:])
            a, b = _broadcast(a, shape), _broadcast(b, shape)
        out = np.empty(a.shape)
        _elementwise(operation, a.reshape(2, -1), b.reshape(2, -1), out.reshape(2, -1))
        return DoubleDouble(out)


Operand = DoubleDouble | ArrayLike


def _in_both_parts(index: Any) -> tuple[Any, ...]:
    return (slice(None), *index) if isinstance(index, tuple) else (slice(None), index)


def _broadcast(parts: Floats, shape: tuple[int, ...]) -> Floats:
    if parts.shape[1:] == shape:
        return parts
    out = np.empty((2, *shape))
    out[0], out[1] = parts[0], parts[1]
    return out


@optional_kernel(lambda operation, a, b, out: row_seconds(1, a.shape[1]))
def _elementwise(operation: int, a: Floats, b: Floats, out: Floats) -> None:
    if operation == _MULTIPLY:
        for j in across(0, a.shape[1]):
            out[0, j], out[1, j] = rounding.add_product(
                0.0, 0.0, a[0, j], a[1, j], b[0, j], b[1, j]
            )
    elif operation == _DIVIDE:
        for j in across(0, a.shape[1]):
            out[0, j], out[1, j] = rounding.divide(a[0, j], a[1, j], b[0, j], b[1, j])
    else:
        sign = 1.0 if operation == _ADD else -1.0
        for j in across(0, a.shape[1]):
            out[0, j], out[1, j] = rounding.add(a[0, j], a[1, j], sign * b[0, j], sign * b[1, j])


def _add_row_by_row(out, left, right):  # type: ignore[no-untyped-def]
    for i in range(left.shape[1]):
        for k in range(left.shape[2]):
            if left[0, i, k] != 0:
                hi, lo = left[0, i, k], left[1, i, k]
                rounding.add_scaled_row(out, i, hi, lo, right, k, 0, out.shape[2])


@compiled_as(lambda out, left, right: _add_row_by_row)
def _add_either_way(out: Floats, left: Floats, right: Floats) -> None:
    add_matrix_product(out, left, right)


@optional_kernel(lambda out, left, right: row_seconds(1, np.count_nonzero(left[0]) * out.shape[2]))
def _add_product(out: Floats, left: Floats, right: Floats) -> None:
    _add_either_way(out, left, right)
