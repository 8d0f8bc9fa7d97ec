"""Sums of prediction errors, which merge like summaries, and the scores that follow from them."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from leastwise.kernels.arrays import Array, Floats
from leastwise.matrices.checks import out_of_range, require_finite

_BLOCK_VALUES = 1 << 16
Only = Literal["absolute", "squared"] | None


@dataclass(frozen=True)
class Errors:
    """Weighted sums over some rows, with an entry for each target."""

    count: int
    weight: float
    absolute: Floats
    squared: Floats
    origin: Floats
    """One of the actual values. Measuring from it makes a constant target's spread exactly 0."""
    mean: Floats
    """Of the actual values, from `origin`."""
    spread: Floats
    """The actual values' sum of squares about their mean."""
    unit: Floats | float = 1.0
    """What the values were divided by, if their squares would have left the range of float64."""

    def __add__(self, other: Errors) -> Errors:
        unit = np.maximum(self.unit, other.unit)
        a, b = self._in(unit), other._in(unit)
        a, b = (a, b) if a.weight else (b, a)
        weight = a.weight + b.weight
        gap = (b.origin - a.origin) + (b.mean - a.mean)
        step = gap * (b.weight / (weight or 1))
        return Errors(
            a.count + b.count, weight, a.absolute + b.absolute, a.squared + b.squared, a.origin,
            a.mean + step, a.spread + b.spread + step * gap * a.weight, unit,
        )  # fmt: skip

    def _in(self, unit: Floats) -> Errors:
        if np.ndim(unit) == 0:
            return self
        k = self.unit / unit
        return Errors(
            self.count, self.weight, self.absolute * k, self.squared * k * k, self.origin * k,
            self.mean * k, self.spread * k * k, unit,
        )  # fmt: skip

    @property
    def mae(self) -> Floats:
        return self.absolute / self.weight * self.unit

    @property
    def rmse(self) -> Floats:
        return np.sqrt(self.squared / self.weight) * self.unit

    @property
    def mse(self) -> Floats:
        with np.errstate(over="ignore"):
            mse = self.squared / self.weight * self.unit * self.unit
        if np.isinf(mse).any():
            raise out_of_range("the errors", too_large=True)
        return mse

    @property
    def actual_mean(self) -> Floats:
        return (self.origin + self.mean) * self.unit

    def r2(self, force_finite: bool = True) -> Floats:
        return r_squared(self.squared, self.spread, force_finite)


def r_squared(squared_error: Floats, spread: Floats, force_finite: bool = True) -> Floats:
    """1 − error / spread. For a constant target it is 1 if there is no error, and otherwise 0."""
    with np.errstate(all="ignore"):
        r2 = 1 - squared_error / spread
    return np.where(spread > 0, r2, squared_error == 0) if force_finite else r2


def sum_errors(
    actual: Array, predicted: Array, weights: Floats | None = None, only: Only = None
) -> Errors:
    """Compare two arrays of shape (rows, targets), of any real dtype, in float64.

    With `only`, that one sum is taken, and the others are left at zero.
    """
    with np.errstate(all="ignore"):
        errors = _sum(actual, predicted, weights, only)
        size = errors.absolute if only == "absolute" else errors.squared + errors.spread
        if all(1e-250 < value < 1e300 for value in size.tolist()):
            return errors
        require_finite(actual, "y_true")
        require_finite(predicted, "y_pred")
        peak = np.maximum(*(np.abs(v, dtype=float).max(0, initial=0) for v in (actual, predicted)))
        unit = np.ldexp(0.5, np.frexp(peak)[1])
        return replace(_sum(actual / unit, predicted / unit, weights, only), unit=unit)


def _sum(actual: Array, predicted: Array, weights: Floats | None, only: Only) -> Errors:
    step = max(1024, _BLOCK_VALUES // actual.shape[1])
    runs = (slice(start, start + step) for start in range(0, len(actual) or 1, step))
    blocks = (
        _sum_block(actual[run].T, predicted[run].T, None if weights is None else weights[run], only)
        for run in runs
    )
    return functools.reduce(operator.add, blocks)


def _sum_block(actual: Array, predicted: Array, weights: Floats | None, only: Only) -> Errors:
    """The arrays are (targets, rows) here, and small enough to stay in the cache."""

    def total(a: Floats) -> Any:
        return np.einsum("kn->k", a) if weights is None else np.einsum("kn,n->k", a, weights)

    def squares(a: Floats) -> Any:
        return np.einsum("kn,kn->k", a, a if weights is None else a * weights)

    count = actual.shape[1]
    weight = count if weights is None else float(weights.sum())
    absolute = squared = origin = mean = spread = np.zeros(len(actual))
    work = np.subtract(actual, predicted, dtype=np.float64, order="C")
    if only != "absolute":
        squared = squares(work)
    if only != "squared":
        absolute = total(np.abs(work, out=work))
    if weight and not only:
        origin = actual[:, 0 if weights is None else weights.argmax()].astype(np.float64)
        mean = total(np.subtract(actual, origin[:, None], out=work)) / weight
        work -= mean[:, None]
        spread = squares(work)
    return Errors(count, weight, absolute, squared, origin, mean, spread)


def against_guessing(
    error: float, baseline: float, rival: str = "the mean", name: str = "error"
) -> str:
    """The plain verdict on a model's error."""
    if error == 0 < baseline:
        return "no error at all"
    if error * 1.005 < baseline:
        return f"{baseline / error:,.2f} times less {name} than guessing {rival}"
    if error > baseline * 1.005 > 0:
        return f"{error / baseline:,.2f} times more {name} than guessing {rival}"
    return f"no better than guessing {rival}"
