"""A fitted plane, held so that no offset of the columns or the target costs it digits."""

from typing import Any, NamedTuple, Self

import numpy as np

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.kernels.double_double import DoubleDouble
from leastwise.matrices.columns import FLOAT64_RESOLUTION
from leastwise.moments.factors.base import Factor
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.least_squares import shortest
from leastwise.solvers.solution import Solution

_FAR = 8  # deviations: a column whose mean is nearer zero loses few digits as it is


class Plane(NamedTuple):
    """`level + (x − origin) @ coef`, where the level is the sum of two floats."""

    origin: Floats
    coef: Floats
    level: tuple[float, float]

    @classmethod
    def of(cls, moments: Moments, centred: bool, solution: Solution) -> Self:
        origin = origin_of(moments, centred)
        coef, intercept = solution.coef[0], float(solution.intercept[0])
        return cls(origin, coef, rounding.add(*_dot(origin, coef), intercept, 0.0))

    @property
    def intercept(self) -> float:
        return float(rounding.add(*self.level, *_dot(self.origin, -self.coef))[0])

    def moved(self, change: Floats) -> "Plane":
        """The change is of the coefficients, and last of the level."""
        level = rounding.add(*self.level, float(change[-1]), 0.0)
        return Plane(self.origin, self.coef + change[:-1], level)

    def measured(self, X: Any) -> Any:
        return less_origin(X, self.origin)

    def residuals(self, measured: Any, y: Floats) -> Floats:
        residuals: Floats = np.subtract(y, self.level[0], dtype=np.float64)
        residuals -= measured @ self.coef
        residuals -= self.level[1]
        return residuals


def origin_of(moments: Moments, centred: bool) -> Floats:
    """The mean of each column that is far from zero, and zero for the others."""
    mean, deviations = moments.mean[:-1], moments.deviations[:-1]
    return np.where((np.abs(mean) > _FAR * deviations) & centred, mean, 0.0)


def less_origin(X: Any, origin: Floats) -> Any:
    """Rows of `Columns` or a sparse matrix, less the origin. Do not write to them."""
    if is_sparse(X):
        if not origin.any():
            return X
        return X - type(X)(np.ones((X.shape[0], 1))) @ type(X)(origin[None])
    if len(X.parts) == 1:
        return X.parts[0] - origin if origin.any() else X.to_array()
    columns = np.concatenate([part.T for part in X.parts], dtype=np.float64)
    if origin.any():
        columns -= origin[:, None]
    return columns.T


def _dot(a: Floats, b: Floats) -> tuple[float, float]:
    if not a.any():
        return 0.0, 0.0
    hi, lo = (DoubleDouble.of(a[None]) @ b[:, None]).parts.ravel().tolist()
    return hi, lo


def rounding_error(moments: Moments, solution: Solution) -> float:
    """The most that rounding leaves in the residual of a row that is exactly on the line."""
    sizes = np.hypot(moments.mean[:-1], moments.deviations[:-1])
    resolution = np.maximum(moments.resolution, max(moments.resolution[-1], FLOAT64_RESOLUTION))
    effects = np.append(np.abs(solution.coef[0]) * sizes, abs(solution.intercept[0]))
    return 8 * float(resolution @ effects)


def whitened_changes(moments: Moments, factor: Factor, centred: bool, origin: Floats) -> Floats:
    """Changes to a `Plane`, a row each, whose effects on the factored rows are orthonormal. In
    these coordinates, no unit, offset or correlation of the columns shows."""
    slopes = shortest(factor, DoubleDouble.of(factor.inverse_root().T))[0].hi
    changes = np.zeros((len(slopes) + centred, len(origin) + 1))
    changes[: len(slopes), :-1] = slopes
    if centred:
        changes[:-1, -1] = slopes @ (origin - moments.mean[:-1])
        changes[-1, -1] = moments.weight**-0.5
    return changes
