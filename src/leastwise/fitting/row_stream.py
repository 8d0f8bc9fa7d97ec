"""Predict and learn one row at a time, each in one call of a kernel.

The kernels are made of the summary's own merge, factorisation and rank rule. They decline whatever
is out of the ordinary, bad input included, and the caller then goes the usual way.
"""

import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from leastwise.fitting.fading import FadingFit, half_life_of
from leastwise.fitting.fit import Fit
from leastwise.kernels import rounding
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.double_double import DoubleDouble, row_seconds
from leastwise.kernels.jit import Kernel, across, atomic_kernel, can_skip_numba, inlined
from leastwise.matrices.checks import UNDERFLOW
from leastwise.matrices.columns import (
    EXACT,
    FLOAT32_RESOLUTION,
    FLOAT64_RESOLUTION,
    LARGEST_WHOLE,
    WHOLE,
    Columns,
)
from leastwise.moments.factors.base import LEAST_NOISE, adds_something
from leastwise.moments.factors.exact import factorise, substitute_in_place
from leastwise.moments.fading import clear_faded, decay
from leastwise.moments.moments import Moments, merge_into
from leastwise.moments.noise import NEW_ROW_SLACK, could_hide_whole_numbers, fill_in_noise
from leastwise.sources.arrays.dataset import Dataset

_MOST_COLUMNS = 100
_LARGEST = 1e100  # a value, or a weight: no sum of their products can overflow
_HEAVIEST = 4.0  # times all the rows before. A heavier one could make the weights stiff.
_FLOAT64 = np.dtype(np.float64)
_RESOLUTIONS = {np.dtype(kind): EXACT for kind in "?" + np.typecodes["AllInteger"]} | {
    np.dtype(np.float32): FLOAT32_RESOLUTION,
    _FLOAT64: FLOAT64_RESOLUTION,
}
# The state's scalars. The weight has two parts, and so has the decay.
_COUNT, _LOG_WEIGHT, _RANK, _IS_OPEN, _ALPHA, _CENTRED, _LOG_DECAY, _DECAY = range(2, 10)
_UNSOLVED, _IN_DOUBT = -1, -2  # in place of a rank
_RESOLUTION, _MAGNITUDE = range(2)

_uncompiled = threading.Lock()
"""Held while a kernel runs as Python, where it is not atomic."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_uncompiled.acquire,
        after_in_parent=_uncompiled.release,
        after_in_child=_uncompiled.release,
    )


class RowStream:
    """A summary that changes in place, for least squares or ridge with one alpha.

    Predictions are (1,) if `flat`, and else (1, targets). Threads need no lock.
    """

    def __init__(self, fit: Fit, flat: bool, is_named: bool) -> None:
        moments, method, self._half_life = fit.require_moments(), fit.method, half_life_of(fit)
        p, k, half_lives = moments.n_features, moments.n_targets, 1 / (self._half_life or math.inf)
        scalars = [
            *moments.exact_weight.parts, moments.count, moments.log_weight, _UNSOLVED, True,
            max(method.target_alphas, default=0.0), method.fit_intercept,
            -math.log(2) * half_lives, *decay(half_lives).parts,
        ]  # fmt: skip
        self._scalars, self._columns = np.array(scalars), np.empty((2, p + k))
        self._columns[_RESOLUTION], self._columns[_MAGNITUDE] = (
            moments.resolution,
            moments.magnitude,
        )
        self._mean = moments.exact_mean.parts.copy()
        self._scatter = moments.exact_scatter.parts.copy()
        self._factor, self._order = np.empty((2, p + k + 1, p)), np.empty(p, np.intp)
        self._fit, self._n_targets = fit, k
        self._plain_shape = None if is_named else (1, p)  # bare arrays then get a warning
        self._target_shapes = [(1,), (1, 1)] if k == 1 else [(1, k)]
        self._flat = flat
        self._is_compiled = False

    def _learn_row(self, *args: Any) -> bool:
        m = self._mean.shape[1]
        return self._run(_learn_row, row_seconds(2 * m + 6, m), args)

    def _predict_row(self, *args: Any) -> bool:
        p, is_solved = len(self._order), self._scalars[_RANK] != _UNSOLVED
        return self._run(_predict_row, row_seconds(p * (1 if is_solved else p / 3 + 3), p), args)

    def _run(self, kernel: Kernel[..., bool], seconds: float, args: tuple[Any, ...]) -> bool:
        """As Python until Numba is worth its wait. Its functions then replace the two above."""
        with _uncompiled, np.errstate(all="ignore"):
            if not self._is_compiled and can_skip_numba(seconds, __name__):
                with _restored_on_error(self._scalars, self._mean, self._scatter, self._columns):
                    return bool(vars(kernel)["__wrapped__"](*args))
            self._is_compiled = True
        vars(self).update(_learn_row=_learn_row.compiled(), _predict_row=_predict_row.compiled())
        return kernel(*args)

    @staticmethod
    def suits(fits: Sequence[Fit], rows: Dataset) -> bool:
        """Whether to expect more rows like these, which the fits have just learned."""
        return _is_one_row(rows) and RowStream.can_hold(fits)

    @staticmethod
    def can_hold(fits: Sequence[Fit]) -> bool:
        moments = fits[0].require_moments()
        return (
            len(fits) == 1
            and len(moments.mean) <= min(_MOST_COLUMNS, moments.count - 1)
            and moments.heaviest is None
        )

    @property
    def fit(self) -> Fit:
        """To the rows so far. It does not change as more are learned."""
        while (fit := self._fit).require_moments().count != self._scalars[_COUNT]:
            with _uncompiled:
                scalars, columns = self._scalars.copy(), self._columns.copy()
                mean, scatter = self._mean.copy(), self._scatter.copy()
            moments = Moments(
                int(scalars[_COUNT]), self._n_targets, DoubleDouble(scalars[:2]),
                DoubleDouble(mean), DoubleDouble(scatter),
                columns[_RESOLUTION], columns[_MAGNITUDE], float(scalars[_LOG_WEIGHT]),
            )  # fmt: skip
            fit = Fit(fit.method, moments)  # and again if another thread has learned meanwhile
            self._fit = FadingFit(fit, self._half_life) if self._half_life else fit
        return fit

    def close(self) -> Fit:
        """Decline all further rows, so that none is lost by a thread that still holds this."""
        with _uncompiled:
            self._scalars[_IS_OPEN] = False
        return self.fit

    def learn_plain(self, X: Any, y: Any, weights: Any) -> bool:
        """Learn arrays or lists that need no reading. Returns whether it did."""
        X = X if type(X) is np.ndarray else _array_of(X)
        y = y if type(y) is np.ndarray else _array_of(y)
        if X.shape != self._plain_shape or y.shape not in self._target_shapes:
            return False
        if weights is None:
            return self._learn(X, y, 1.0)
        weights = weights if type(weights) is np.ndarray else _array_of(weights)
        is_one_number = weights.shape in ((), (1,)) and weights.dtype in _RESOLUTIONS
        return is_one_number and self._learn(X, y, float(weights.item()))

    def learn(self, rows: Dataset) -> bool:
        """As `learn_plain`, for rows that were read and checked."""
        if not (_is_one_row(rows) and rows.n_targets == self._n_targets):
            return False
        if len(set(rows.X.resolution())) > 1:  # joining the columns would hide the coarse ones
            return False
        return self._learn(np.hstack(rows.X.parts), rows.y, float(rows.weight))

    def _learn(self, X: Array, y: Array, weight: float) -> bool:
        of_X, of_y = _RESOLUTIONS.get(X.dtype), _RESOLUTIONS.get(y.dtype)
        if of_X is None or of_y is None:
            return False
        return self._learn_row(
            self._scalars, self._mean, self._scatter, self._columns,
            X.astype(_FLOAT64), (y if y.ndim == 1 else y[0]).astype(_FLOAT64), weight,
            of_X, of_y,
        )  # fmt: skip

    def predict_plain(self, X: Any) -> Floats | None:
        """For an array or a list that needs no reading. None if it declines."""
        X = X if type(X) is np.ndarray else _array_of(X)
        return (
            self._predict(X) if X.shape == self._plain_shape and X.dtype in _RESOLUTIONS else None
        )

    def predict(self, rows: Dataset) -> Floats | None:
        return self._predict(rows.X.to_array()) if _is_one_row(rows) else None

    def _predict(self, X: Array) -> Floats | None:
        out = np.empty(self._n_targets)
        if not self._predict_row(
            self._scalars, self._mean, self._scatter, self._columns, self._factor, self._order,
            X.astype(_FLOAT64), out,
        ):  # fmt: skip
            return None
        return out if self._flat else out[None]


@contextmanager
def _restored_on_error(*arrays: Floats) -> Iterator[None]:
    """Ctrl-C can stop Python half way through a row, as it cannot stop compiled code."""
    copies = [array.copy() for array in arrays]
    try:
        yield
    except BaseException:
        for array, before in zip(arrays, copies, strict=True):
            array[:] = before
        raise


def _is_one_row(rows: Dataset) -> bool:
    return type(rows.X) is Columns and len(rows.X) == 1


def _array_of(values: Any) -> Array:
    """Of a number, or a list of numbers or of one such list. Anything else gives an empty one."""
    row = values[0] if type(values) is list and len(values) == 1 else values
    is_numeric = type(row) is np.ndarray or all(
        isinstance(value, (float, int, np.number))
        for value in (row if type(row) is list else [row])
    )
    return np.array(values if is_numeric else ())


@atomic_kernel
def _learn_row(
    scalars: Floats, mean: Floats, scatter: Floats, columns: Floats,
    X: Floats, y: Floats, weight: float, resolution_of_X: float, resolution_of_y: float,
) -> bool:  # fmt: skip
    p, m = X.shape[1], mean.shape[1]
    row, row_weight = np.zeros((2, m)), np.zeros(2)
    for j in range(m):
        row[0, j] = X[0, j] if j < p else y[j - p]
        if not abs(row[0, j]) < _LARGEST:
            return False
    hi, lo = scalars[_DECAY], scalars[_DECAY + 1]
    heaviest = min(_LARGEST, _HEAVIEST * hi * scalars[0])
    if not (scalars[_IS_OPEN] and 1 / _LARGEST < weight <= heaviest):
        return False
    if hi < 1 or lo:
        scalars[0], scalars[1] = rounding.add_product(0.0, 0.0, scalars[0], scalars[1], hi, lo)
        for i in range(m):
            for j in across(0, m):
                scatter[0, i, j], scatter[1, i, j] = rounding.add_product(
                    0.0, 0.0, scatter[0, i, j], scatter[1, i, j], hi, lo
                )
    for j in range(m):
        value = row[0, j]
        columns[_MAGNITUDE, j] = max(columns[_MAGNITUDE, j], abs(value))
        columns[_RESOLUTION, j] = _merged_resolution(
            columns[_RESOLUTION, j], _squares(scalars, mean, scatter, j),
            _resolution(value, resolution_of_X if j < p else resolution_of_y), weight * value**2,
        )  # fmt: skip
    row_weight[0] = weight
    merge_into(scalars, mean, scatter, row_weight, row, np.zeros((2, m, m)), scatter)
    if hi < 1:
        clear_faded(scalars[0], mean, scatter, columns[_MAGNITUDE])
    scalars[_LOG_WEIGHT] += scalars[_COUNT] * scalars[_LOG_DECAY] + math.log(weight)
    scalars[_COUNT] += 1
    scalars[_RANK] = _UNSOLVED
    return True


@inlined
def _squares(scalars: Floats, mean: Floats, scatter: Floats, j: int) -> Any:
    return abs(scatter[0, j, j]) + scalars[0] * mean[0, j] * mean[0, j]


@inlined
def _resolution(value: float, of_dtype: float) -> float:
    """`measure_resolution` of one value."""
    size, usual = abs(value), max(of_dtype, FLOAT64_RESOLUTION)
    if value != np.rint(value) or not could_hide_whole_numbers(size, usual):
        return usual
    limit = 0.5 / of_dtype if of_dtype == FLOAT32_RESOLUTION else LARGEST_WHOLE
    return WHOLE if size < limit else of_dtype


@inlined
def _merged_resolution(ours: float, squares: float, theirs: float, their_squares: float) -> float:
    """As when two summaries are added."""
    if ours == theirs or not squares + their_squares:
        return max(ours, theirs)
    return math.sqrt((ours**2 * squares + theirs**2 * their_squares) / (squares + their_squares))


@atomic_kernel
def _predict_row(
    scalars: Floats, mean: Floats, scatter: Floats, columns: Floats, factor: Floats, order: Indices,
    X: Floats, out: Floats,
) -> bool:  # fmt: skip
    """With G = Uᵀ·D·U, it is ȳ + (x − x̄)·U⁻¹·D⁻¹·U⁻ᵀ·Xᵀy. The `factor` keeps U, then the last three
    of those for each target, then each column's noise."""
    p, centred = len(order), scalars[_CENTRED]
    if scalars[_RANK] == _UNSOLVED:
        scalars[_RANK] = _solve(scalars, mean, scatter, columns, factor, order)
    rank = int(scalars[_RANK])
    if rank == _IN_DOUBT:
        return False
    row = np.empty((2, 1, p))
    for k in range(p):
        j = order[k]
        row[0, 0, k], row[1, 0, k] = rounding.add(
            X[0, j], 0.0, -centred * mean[0, j], -centred * mean[1, j]
        )
    substitute_in_place(factor, row, True)
    for k in range(rank, p):  # all the best lines agree only on a row that obeys the dependencies
        if not row[0, 0, k] ** 2 * scalars[0] <= NEW_ROW_SLACK**2 * factor[0, -1, k]:
            return False
    for target in range(p, p + len(out)):
        hi, lo = centred * mean[0, target], centred * mean[1, target]
        for k in range(rank):
            hi, lo = rounding.add_product(
                hi, lo, row[0, 0, k], row[1, 0, k], factor[0, target, k], factor[1, target, k]
            )
        if not math.isfinite(hi):
            return False
        out[target - p] = hi
    return True


@inlined
def _solve(
    scalars: Floats, mean: Floats, scatter: Floats, columns: Floats, factor: Floats, order: Indices
) -> int:
    """As `factor_features`. Returns the rank."""
    p, m, alpha = len(order), mean.shape[1], scalars[_ALPHA]
    products = scatter if scalars[_CENTRED] else _about_zero(scalars, mean, scatter)
    table, pivots, cross = np.empty((4, m)), np.empty((2, p)), np.empty((2, m - p, p))
    for j in range(m):
        table[0, j], table[1, j] = _squares(scalars, mean, scatter, j), products[0, j, j]
        table[2, j] = min(columns[_RESOLUTION, j], FLOAT64_RESOLUTION if alpha else 1.0)
        if table[0, j] < UNDERFLOW and columns[_MAGNITUDE, j]:
            return _IN_DOUBT
    fill_in_noise(table)
    noise = table[3, :p]
    for j in range(p):
        order[j], noise[j] = j, max(noise[j], LEAST_NOISE)
    factor.fill(0.0)
    rank = factorise(products, alpha, noise, order, factor, pivots)
    if rank and not adds_something(pivots[0, rank - 1], noise[order[rank - 1]], np.inf):
        return _IN_DOUBT
    for k in range(p):
        j = order[k]
        # A constant column has a coefficient of zero, whatever a new row holds.
        factor[0, m, k] = noise[j] if products[0, j, j] > noise[j] else _LARGEST
        for target in range(p, m):
            cross[0, target - p, k] = products[0, target, j]
            cross[1, target - p, k] = products[1, target, j]
    substitute_in_place(factor, cross, True)
    for k in range(rank):
        for target in range(p, m):
            factor[0, target, k], factor[1, target, k] = rounding.divide(
                cross[0, target - p, k], cross[1, target - p, k], pivots[0, k], pivots[1, k]
            )
    return rank


@inlined
def _about_zero(scalars: Floats, mean: Floats, scatter: Floats) -> Floats:
    """As `Moments.products`."""
    products = scatter.copy()
    for i in range(mean.shape[1]):
        hi, lo = rounding.add_product(0.0, 0.0, mean[0, i], mean[1, i], scalars[0], scalars[1])
        for j in across(0, mean.shape[1]):
            products[0, i, j], products[1, i, j] = rounding.add_product(
                scatter[0, i, j], scatter[1, i, j], hi, lo, mean[0, j], mean[1, j]
            )
    return products
