"""Tails of Student's t and Fisher's F.

SciPy has them, but importing it would add a quarter to the whole time of a small `leastwise fit`.
"""

import functools
import math
import sys

import numpy as np

from leastwise.errors import InputError
from leastwise.kernels.arrays import Floats, Indices

_WORTH_SCIPY = 10_000  # so many tails take as long as importing it
_MOST_STEPS = 200
_VAST_T = 1e20  # where faded rows leave a small fraction of a degree of freedom


def f_tail(f: float, df_model: float, df_residual: float) -> float:
    """The chance of an F statistic this large or larger."""
    if not (f >= 0 and df_model > 0 and df_residual > 0):
        return math.nan
    odds = f * df_model / df_residual
    if odds in (0, math.inf):
        return float(odds == 0)
    a, b = df_residual / 2, df_model / 2
    # The tail is the incomplete beta function at x = 1 / (1 + odds).
    log_front = -a * math.log1p(odds) - b * math.log1p(1 / odds) - _log_beta(a, b)
    if odds > (b + 1) / (a + 1):
        return math.exp(log_front) * _beta_fraction(a, b, 1 / (1 + odds)) / a
    return 1 - math.exp(log_front) * _beta_fraction(b, a, odds / (1 + odds)) / b


def t_tails(t: float, df: float) -> float:
    """The chance of a t statistic this far from zero, on either side."""
    return f_tail(t * t, 1, df)


def many_t_tails(t: Floats, df: Indices | float) -> Floats:
    """`t_tails` of arrays that broadcast."""
    if t.size < _WORTH_SCIPY and "scipy.special" not in sys.modules:
        with np.errstate(invalid="ignore"):  # comparing NaN sets the processor's flag
            return np.asarray(np.frompyfunc(t_tails, 2, 1)(t, df), np.float64)
    import scipy.special

    return np.asarray(2 * scipy.special.stdtr(df, -np.abs(t)))


def check_level(level: float) -> None:
    """Refuse what is no confidence level, such as the 0.05 that statsmodels would take."""
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    if level < 0.5:
        raise InputError(
            f"The level is the share that an interval covers, so {level:g} would be a "
            f"{100 * level:g}% interval. For a {100 - 100 * level:g}% one, give {1 - level:.15g}."
        )


@functools.lru_cache(maxsize=256)
def critical_t(level: float, df: int) -> float:
    """How many standard errors an interval of this level reaches to each side."""
    check_level(level)
    if df <= 0:
        return math.nan
    # Newton's method, which cannot overshoot from zero since the tail is convex.
    t, log_peak = 0.0, math.log(2 / math.sqrt(df)) - _log_beta(df / 2, 0.5)
    for _ in range(_MOST_STEPS):
        slope = math.exp(log_peak - (df + 1) / 2 * math.log1p(t * t / df))
        t += (step := (t_tails(t, df) - (1 - level)) / slope)
        if step < 1e-9 * t or t > _VAST_T:
            break
    return t


def _log_beta(a: float, b: float) -> float:
    small, large = sorted((a, b))
    if large < 1000:
        return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    # Stirling's series for the two vast terms, whose leading digits would cancel.
    total = a + b
    difference = (large - 0.5) * math.log1p(small / large) + small * (math.log(total) - 1)
    return math.lgamma(small) - difference + (1 / large - 1 / total) / 12


def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function, by Lentz's method."""
    value, numerator, denominator = 1.0, math.inf, 1.0
    for m in range(100_000):
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        before = value
        for term in (odd, even):
            denominator = 1 / (1 + term * denominator or 1e-300)
            numerator = 1 + term / numerator or 1e-300
            value *= numerator * denominator
        if abs(value - before) <= 1e-15 * value:
            break
    return value
