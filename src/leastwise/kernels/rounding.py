"""Arithmetic on unevaluated sums `hi + lo` of two floats, good to about 32 digits.

Each function serves NumPy arrays, and scalars and vector registers in kernels. None survives
`fastmath`, which would simplify the rounding errors to zero.
"""

from typing import Any

from leastwise.kernels.arrays import Floats
from leastwise.kernels.jit import across, compiled_as, inlined

Pair = tuple[Any, Any]


def _fused_product_error(a, b, product):  # type: ignore[no-untyped-def]
    from leastwise.kernels.simd import scalar_fma

    return lambda a, b, product: scalar_fma(a, b, -product)


@compiled_as(_fused_product_error, jit_options={"forceinline": True})
def product_error(a: Any, b: Any, product: Any) -> Any:
    """What rounding took from `product = a * b`. Kernels get it from one fused multiply-add."""
    a_hi, a_lo = _halves(a)
    b_hi, b_lo = _halves(b)
    return ((a_hi * b_hi - product) + a_hi * b_lo + a_lo * b_hi) + a_lo * b_lo


def _halves(a: Any) -> Pair:
    """Split into two floats of 26 bits each, whose products are exact (Dekker)."""
    small = a * 2.0**-28  # or the split would overflow from 1e300
    scaled = small * (2.0**27 + 1)
    hi = (scaled - (scaled - small)) * 2.0**28
    return hi, a - hi


@inlined
def add(a_hi: Any, a_lo: Any, b_hi: Any, b_lo: Any) -> Pair:
    """a + b, with an error below 1e-31 of the larger operand."""
    total = a_hi + b_hi
    from_b = total - a_hi
    error = ((a_hi - (total - from_b)) + (b_hi - from_b)) + (a_lo + b_lo)
    hi = total + error
    return hi, error - (hi - total)


@inlined
def add_product(c_hi: Any, c_lo: Any, a_hi: Any, a_lo: Any, b_hi: Any, b_lo: Any) -> Pair:
    """c + a * b."""
    product = a_hi * b_hi
    error = product_error(a_hi, b_hi, product) + (a_hi * b_lo + a_lo * b_hi)
    return add(c_hi, c_lo, product, error)


@inlined
def divide(a_hi: Any, a_lo: Any, b_hi: Any, b_lo: Any) -> Pair:
    """a / b."""
    quotient = a_hi / b_hi
    remainder, _ = add_product(a_hi, a_lo, -quotient, 0.0, b_hi, b_lo)
    return add(quotient, 0.0, remainder / b_hi, 0.0)


@inlined
def add_scaled_row(
    out: Floats, i: int, hi: float, lo: float, source: Floats, k: int, start: int, stop: int
) -> None:
    """`out[i, start:stop] += (hi + lo) * source[k, start:stop]`, on stacked (hi, lo) matrices."""
    for j in across(start, stop):
        out[0, i, j], out[1, i, j] = add_product(
            out[0, i, j], out[1, i, j], hi, lo, source[0, k, j], source[1, k, j]
        )
