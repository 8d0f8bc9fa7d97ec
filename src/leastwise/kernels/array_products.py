"""Matrix products to 32 digits in a few whole-array operations, for jobs that do without Numba."""

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats
from leastwise.kernels.rounding import Pair

_TERMS_AT_ONCE = 8192
_FEW_TERMS = 12
_SLICES = 3
_RUN, _LONG_ROW = 64, 8000


def add_matrix_product(out: Floats, left: Floats, right: Floats) -> None:
    """`out += left @ right`, on stacked (hi, lo) matrices of any scaling."""
    step = max(1, _TERMS_AT_ONCE // max(1, right[0].size))
    for first in range(0, left.shape[1], step):
        rows = slice(first, first + step)
        a, b = left[:, rows], right
        if not a[0].all():
            used = a[0].any(axis=0)
            a, b = a[:, :, used], b[:, used]
        a_hi, a_lo = a[0, :, :, None], a[1, :, :, None]
        hi = a_hi * b[0]
        lo = rounding.product_error(a_hi, b[0], hi) + (a_hi * b[1] + a_lo * b[0])
        total = out[0, rows], out[1, rows]
        if hi.shape[1] > _FEW_TERMS:
            total = rounding.add(*total, _extract_sum(hi), 0.0)
        out[0, rows], out[1, rows] = rounding.add(*total, _extract_sum(hi), (hi + lo).sum(axis=1))


def _extract_sum(terms: Floats) -> Floats:
    """Remove the terms' leading bits, which add up exactly (Rump, Ogita and Oishi 2008)."""
    bound = np.minimum(4 * np.abs(terms).sum(axis=1, keepdims=True), 2.0**1022)
    leading: Floats = (terms + bound) - bound
    terms -= leading
    total: Floats = leading.sum(axis=1)
    return total


def row_products(z: Floats, weights: Floats | None = None) -> Pair:
    """`(z * weights) @ z.T` as (hi, lo), to 32 digits of the product of the two rows' norms.

    The rows are cut into slices of so few bits that BLAS multiplies them without rounding
    (Ozaki, Ogita, Oishi and Rump 2012).
    """
    if weights is None:
        left = right = _slices(z)
    else:
        # Each side takes about the root of the weight, or light rows could set the scale.
        root = np.ldexp(1.0, np.frexp(weights)[1] // 2)
        z, rest = z * root, weights / root / root
        weighted = z * rest
        left, right = _slices(z), _slices(weighted, rounding.product_error(z, rest, weighted))
    m = len(z)
    p = (left @ right.T).reshape(_SLICES + 1, m, _SLICES + 1, m).swapaxes(1, 2)
    small = p[3].sum(axis=0) + p[:3, 3].sum(axis=0) + p[2, 2] + (p[1, 2] + p[2, 1])
    hi, lo = rounding.add(p[0, 0], 0.0, p[0, 1] + p[1, 0], 0.0)
    return rounding.add(hi, lo, p[1, 1] + (p[0, 2] + p[2, 0]), small)


def fast_row_products(z: Floats) -> Pair:
    """`z @ z.T` as (hi, lo), to 16 digits. Over long rows BLAS would lose one, so it takes short
    runs of them, whose products are added exactly."""
    m, n = z.shape
    if n < _LONG_ROW:
        return z @ z.T, np.zeros((m, m))
    head, runs = z[:, : n % _RUN], z[:, n % _RUN :].reshape(m, -1, _RUN)
    by_run = runs.transpose(1, 0, 2) @ runs.transpose(1, 2, 0)
    terms = by_run.reshape(-1, m * m).T.copy()
    hi = _extract_sum(terms).reshape(m, m)
    return rounding.add(hi, terms.sum(axis=1).reshape(m, m), head @ head.T, 0.0)


def _slices(z: Floats, lo: Floats | None = None) -> Floats:
    """Matrices that add up to `z + lo`, one below another. The last holds what the slices leave."""
    m, n = z.shape
    bits = (52 - n.bit_length()) // 2
    out = np.empty((_SLICES + 1, m, n))
    peak = np.abs(z, out=out[0]).max(axis=1, keepdims=True)
    rounder = np.ldexp(1.5 * 2.0**52, np.frexp(peak)[1])
    for i, piece in enumerate(out[:_SLICES]):
        rounder *= 2.0**-bits
        np.add(z + lo if lo is not None and i == _SLICES - 1 else z, rounder, out=piece)
        piece -= rounder
        z = np.subtract(z, piece, out=out[_SLICES])
    if lo is not None:
        z += lo
    return out.reshape(-1, n)
