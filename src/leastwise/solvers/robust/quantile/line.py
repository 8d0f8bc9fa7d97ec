"""A line to 32 digits, so that a row is told to be on it, above it or below it without doubt."""

from dataclasses import dataclass, field

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble, row_seconds
from leastwise.kernels.hashing import Words
from leastwise.kernels.jit import across, optional_kernel

TIE = 2.0**-72
"""A residual below this share of its terms is zero. It is far under float64's rounding."""


@dataclass(frozen=True)
class ExactLine:
    """Coefficients for the `Coordinates.terms`.

    Ties are broken as if each target were raised by ε times its jitter, for an ε next to zero
    (Charnes 1952). The line is then `coef` + ε·`tie_coef`.
    """

    coef: DoubleDouble
    tie_coef: Floats
    least_residual: float = 0.0
    """Any smaller is zero. It is for rows whose terms are all zero but for rounding."""
    basis: Words = field(default_factory=lambda: np.empty(0, np.uint64))
    """The ids of the rows that fix the line, if it was shown to be the best for some rows."""
    duals: Floats = field(default_factory=lambda: np.empty(0))
    """The slopes at which those rows balance all the others."""

    def residuals(self, terms: Floats, y: Floats) -> Floats:
        return exact_residuals(terms, y, self.coef.parts, TIE, self.least_residual)

    def tie_residuals(self, terms: Floats, jitter: Floats) -> Floats:
        return jitter - self.tie_coef @ terms


@optional_kernel(lambda terms, *_: row_seconds(*terms.shape))
def exact_residuals(terms: Floats, y: Floats, coef: Floats, share: float, least: float) -> Floats:
    """`y - coef @ terms`, or zero if that is within `least` and a `share` of the terms' size."""
    m = len(y)
    hi, lo, size = np.empty(m), np.empty(m), np.empty(m)
    for i in across(0, m):
        hi[i], lo[i], size[i] = y[i], 0.0, np.abs(y[i])
    for j in range(len(terms)):
        coef_hi, coef_lo = -coef[0, j], -coef[1, j]
        if coef_hi:
            for i in across(0, m):
                hi[i], lo[i] = rounding.add_product(
                    hi[i], lo[i], terms[j, i], 0.0, coef_hi, coef_lo
                )
                size[i] += np.abs(terms[j, i] * coef_hi)
    for i in across(0, m):
        hi[i] *= np.abs(hi[i]) > share * size[i] + least
    return hi
