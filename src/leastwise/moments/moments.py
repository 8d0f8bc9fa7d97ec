"""The summary of a set of rows: all that least squares needs, however many they are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.caching import cached_property
from leastwise.kernels.double_double import DoubleDouble, row_seconds
from leastwise.kernels.jit import across, inlined, optional_kernel
from leastwise.kernels.lanes import down
from leastwise.matrices.checks import UNDERFLOW, column_label, no_rows, out_of_range
from leastwise.matrices.columns import FLOAT64_RESOLUTION
from leastwise.moments.noise import standard_deviations
from leastwise.moments.stiff_weights import are_uneven, heaviest_weights

MAX_COLUMNS = 8192  # a summary this wide takes 1 GiB


@dataclass(frozen=True, eq=False)
class Moments:
    """The weighted mean and centred cross-products of the columns of `[X, y]`, to 32 digits.

    The sum of two summaries is the summary of both sets of rows. Treat the arrays as read-only.
    """

    count: int
    """Rows with a weight above zero."""
    n_targets: int
    exact_weight: DoubleDouble
    exact_mean: DoubleDouble
    exact_scatter: DoubleDouble
    resolution: Floats
    """The relative rounding error in each column's values: that of the dtype that they came in,
    `EXACT` or `WHOLE`. Over rows of several kinds, it is the root mean square."""
    magnitude: Floats
    """Roughly each column's size. It tells a column of zeros from one whose squares underflow."""
    log_weight: float = 0.0
    """The sum of the logarithms of the weights, which the likelihood needs."""
    heaviest: Floats | None = None
    """The `heaviest_weights`, if a few rows outweigh all the others."""
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)
    """Factorisations that were made to check the summary, kept for the solve that follows."""

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"cache": {}}

    @classmethod
    def empty(cls, n_features: int, n_targets: int = 1) -> Moments:
        check_width(n_features)
        m = n_features + n_targets
        weight, mean, scatter = (DoubleDouble(np.zeros((2, *s))) for s in ((), (m,), (m, m)))
        return cls(0, n_targets, weight, mean, scatter, np.full(m, FLOAT64_RESOLUTION), np.zeros(m))

    @property
    def n_features(self) -> int:
        return len(self.resolution) - self.n_targets

    @property
    def weight(self) -> float:
        return float(self.exact_weight.hi)

    @property
    def mean(self) -> Floats:
        return self.exact_mean.hi

    @property
    def scatter(self) -> Floats:
        """The sum of w·(z − mean)(z − mean)ᵀ over the rows z of `[X, y]`."""
        return self.exact_scatter.hi

    @cached_property
    def deviations(self) -> Floats:
        """Each column's population standard deviation, or zero if it is constant."""
        variance = self.scatter.diagonal() / (self.weight or 1.0)
        return standard_deviations(self.mean, variance, self.resolution)

    def require_shape(self, n_features: int, n_targets: int) -> None:
        if (self.n_features, self.n_targets) != (n_features, n_targets):
            raise ValueError(
                f"Cannot merge rows of {self.n_features} features and {self.n_targets} targets "
                f"with rows of {n_features} and {n_targets}."
            )

    def __add__(self, other: Moments) -> Moments:
        self.require_shape(other.n_features, other.n_targets)
        if not (self.count and other.count):
            return self if self.count else other
        # Moving from the heavier mean keeps its digits when the other is vast but light.
        a, b = (self, other) if self.weight >= other.weight else (other, self)
        weight, mean = a.exact_weight.copy(), a.exact_mean.copy()
        scatter = DoubleDouble(np.empty_like(a.exact_scatter.parts))
        _merge(
            weight.parts, mean.parts, a.exact_scatter.parts,
            b.exact_weight.parts, b.exact_mean.parts, b.exact_scatter.parts, scatter.parts,
        )  # fmt: skip
        merged = Moments(
            self.count + other.count,
            self.n_targets,
            weight,
            mean,
            scatter,
            self._merged_resolution(other),
            np.maximum(self.magnitude, other.magnitude),
            self.log_weight + other.log_weight,
        )
        merged.require_in_range()
        if not merged.has_uneven_weights():
            return merged
        ours, theirs = self._ranked_weights(), other._ranked_weights()
        both, rest = np.append(ours[:-1], theirs[:-1]), ours[-1] + theirs[-1]
        return replace(merged, heaviest=heaviest_weights(both, self.n_features or 1, rest))

    def _merged_resolution(self, other: Moments) -> Floats:
        """Rounding noise adds up by rows, so one coarse row does not make the others coarse."""
        ours, theirs = self.resolution, other.resolution
        if ours is theirs or (ours == theirs).all():
            return ours
        with np.errstate(all="ignore"):
            noise = ours**2 * self.squares() + theirs**2 * other.squares()
            mixed = np.sqrt(noise / (self.squares() + other.squares()))
        coarser = np.maximum(ours, theirs)
        return np.where(ours == theirs, ours, np.fmin(mixed, coarser))

    def has_uneven_weights(self) -> bool:
        return are_uneven(self.count, self.weight, self.log_weight)

    def _ranked_weights(self) -> Floats:
        """`heaviest`, or else what it would be if the rows' weights were equal."""
        if self.heaviest is not None:
            return self.heaviest
        listed = min(self.count, self.n_features or 1)
        each = self.weight / self.count
        return np.array([each] * listed + [each * (self.count - listed)])

    def products(self, centred: bool = True) -> DoubleDouble:
        """The cross-products about the mean, or about zero for a model with no intercept."""
        if centred:
            return self.exact_scatter
        products = self.exact_scatter.copy()
        sums = self.exact_mean * self.exact_weight
        products.add_product(sums[:, None], self.exact_mean[None, :])
        return products

    def squares(self) -> Floats:
        """Each column's weighted sum of squares about zero."""
        return self._squares

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def _squares(self) -> Floats:
        squares: Floats = np.abs(self.scatter.diagonal()) + self.weight * self.mean * self.mean
        return squares

    def label(self, column: int, names: Sequence[str] | None = None) -> str:
        return "y" if column >= self.n_features else column_label(column, names)

    def is_in_range(self) -> bool:
        """Whether every value was finite, and no sum of squares has overflowed."""
        size = math.hypot(*self.mean.tolist())
        bound = sum(self.scatter.diagonal().tolist()) + self.weight * size * size
        return math.isfinite(bound) or bool(np.isfinite(self.squares()).all())

    def require_in_range(self, names: Sequence[str] | None = None) -> None:
        if not self.is_in_range():
            column = int(np.isfinite(self.squares()).argmin())
            raise out_of_range(self.label(column, names), too_large=True)

    def require_solvable(self, names: Sequence[str] | None = None) -> None:
        """Refuse what one batch may be, but not all the rows: empty, or lost to underflow."""
        if not self.count:
            raise no_rows()
        for column, squares in enumerate(self.squares().tolist()):
            if squares < UNDERFLOW and self.magnitude[column]:
                raise out_of_range(self.label(column, names), too_large=False)

    def select(self, features: Sequence[int] | Indices) -> Moments:
        """The summary of these features, in this order, and every target. -1 is all zeros."""
        check_width(len(features))
        targets = np.arange(self.n_targets) + self.n_features
        columns = np.concatenate([np.asarray(features, dtype=np.intp), targets])
        absent = columns < 0
        mean = self.exact_mean[columns]
        scatter = DoubleDouble(self.exact_scatter.parts.take(columns, 1).take(columns, 2))
        mean.parts[:, absent] = scatter.parts[:, absent] = scatter.parts[:, :, absent] = 0
        resolution = np.where(absent, FLOAT64_RESOLUTION, self.resolution[columns])
        return self._with_columns(mean, scatter, resolution, self.magnitude[columns] * ~absent)

    def transform(self, matrix: ArrayLike, offset: ArrayLike | None = None) -> Moments:
        """The summary that `X @ matrix + offset` would have had. The targets stay as they are."""
        matrix = np.asarray(matrix, dtype=np.float64)
        (p, q), k = matrix.shape, self.n_targets
        check_width(q)
        mixing = np.zeros((q + k, p + k))
        mixing[:q, :p], mixing[q:, p:] = matrix.T, np.eye(k)
        return self.mixed(mixing, offset if offset is None else np.append(offset, np.zeros(k)), k)

    def mixed(self, mixing: Floats, offset: Floats | None = None, n_targets: int = 1) -> Moments:
        """The summary of `[X, y] @ mixing.T + offset`, whose last columns are its targets."""
        exact = DoubleDouble.of(mixing)
        mean = (exact @ self.exact_mean[:, None])[:, 0]
        if offset is not None:
            mean = mean + offset
        scatter = exact @ (exact @ self.exact_scatter).T
        # The noise stays in the values, so it grows beside them where they cancel or are centred.
        terms = mixing * np.sqrt(self.squares())
        noise = np.linalg.norm(terms * self.resolution, axis=1)
        size = np.hypot(np.sqrt(np.abs(scatter.hi.diagonal())), np.sqrt(self.weight) * mean.hi)
        size = np.clip(size, noise, np.linalg.norm(terms, axis=1))
        resolution = np.divide(
            noise, size, out=np.full(len(size), FLOAT64_RESOLUTION), where=size > 0
        )
        # A column that cancels to zero here has not underflowed, so its size is measured afresh.
        return replace(
            self._with_columns(mean, scatter, resolution, np.abs(mean.hi)), n_targets=n_targets
        )

    def _with_columns(
        self, mean: DoubleDouble, scatter: DoubleDouble, resolution: Floats, magnitude: Floats
    ) -> Moments:
        return Moments(
            self.count, self.n_targets, self.exact_weight, mean, scatter, resolution, magnitude,
            self.log_weight, self.heaviest,
        )  # fmt: skip

    def squared_error(self, coef: ArrayLike, intercept: ArrayLike) -> Floats:
        """The weighted sum of squared residuals of each target. `coef` is (targets, features)."""
        contrast = self.contrast(coef)
        bias = (contrast @ self.exact_mean[:, None])[:, 0] - intercept
        error = self.residual_scatter(contrast) + bias * self.exact_weight * bias
        return np.maximum(error.hi, 0.0)

    def contrast(self, coef: ArrayLike | DoubleDouble) -> DoubleDouble:
        """For each target, the combination of the columns that is `y - X @ coef`."""
        k, p = self.n_targets, self.n_features
        contrast = DoubleDouble.of(np.eye(k, p + k, p))
        contrast.parts[:, :, :p] = -DoubleDouble.of(coef).parts.reshape(2, k, p)
        return contrast

    def residual_scatter(self, contrast: DoubleDouble) -> DoubleDouble:
        """The centred sum of squares of each combination of the columns."""
        return ((contrast @ self.exact_scatter) * contrast).row_sums()

    def to_dict(self) -> dict[str, Any]:
        """Plain numbers for JSON. Each exact value is a pair: [high parts, low parts]."""
        upper = np.triu_indices(len(self.resolution))
        return {
            "count": int(self.count),
            "n_targets": self.n_targets,
            "weight": self.exact_weight.parts.tolist(),
            "log_weight": float(self.log_weight),
            "mean": self.exact_mean.parts.tolist(),
            "scatter": self.exact_scatter[upper].parts.tolist(),
            "resolution": self.resolution.tolist(),
            "magnitude": self.magnitude.tolist(),
        } | ({} if self.heaviest is None else {"heaviest": self.heaviest.tolist()})

    @classmethod
    def from_dict(cls, stored: Any) -> Moments:
        """The inverse of `to_dict`. Raises `ValueError` for anything that is not a summary."""

        def numbers(key: str, *shape: int) -> Floats:
            values = np.array(stored[key], dtype=np.float64)
            if values.shape != shape or not np.isfinite(values).all():
                raise ValueError(f"{key!r} has the wrong size or a value that is not finite")
            return values

        try:
            count, k, m = stored["count"], stored["n_targets"], len(stored["resolution"])
            if not (type(count) is type(k) is int and 0 <= count < 2**63 and 0 < k <= m):
                raise ValueError("its counts are impossible")
            triangle = DoubleDouble(numbers("scatter", 2, m * (m + 1) // 2))
            rows, columns = np.triu_indices(m)
            scatter = DoubleDouble(np.empty((2, m, m)))
            scatter[rows, columns] = scatter[columns, rows] = triangle
            moments = cls(
                count, k, DoubleDouble(numbers("weight", 2)), DoubleDouble(numbers("mean", 2, m)),
                scatter, numbers("resolution", m), numbers("magnitude", m),
                float(numbers("log_weight")),
                numbers("heaviest", len(stored["heaviest"])) if "heaviest" in stored else None,
            )  # fmt: skip
            if moments.weight < 0 or (moments.weight > 0) != (count > 0):
                raise ValueError("its weight does not go with its count")
            if (heavy := moments.heaviest) is not None and not heavy.max() > 0 <= heavy.min():
                raise ValueError("its heaviest weights are impossible")
            moments.require_in_range()
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"The summary is damaged: {cause}.") from error
        return moments


@inlined
def merge_into(
    weight: Floats,
    mean: Floats,
    scatter: Floats,
    other_weight: Floats,
    other_mean: Floats,
    other_scatter: Floats,
    out: Floats,
) -> None:
    """The pairwise update of Chan, Golub and LeVeque (1979). `weight` and `mean` change in place,
    and `out` gets S₁ + S₂ + reduced·gap·gapᵀ, where reduced = w₁·w₂ / (w₁ + w₂)."""
    m = mean.shape[1]
    total_hi, total_lo = rounding.add(weight[0], weight[1], other_weight[0], other_weight[1])
    share_hi, share_lo = rounding.divide(other_weight[0], other_weight[1], total_hi, total_lo)
    reduced_hi, reduced_lo = rounding.add_product(
        0.0, 0.0, share_hi, share_lo, weight[0], weight[1]
    )
    weight[0], weight[1] = total_hi, total_lo
    gap = np.empty((2, 1, m))
    for j in across(0, m):
        hi, lo = rounding.add(other_mean[0, j], other_mean[1, j], -mean[0, j], -mean[1, j])
        gap[0, 0, j], gap[1, 0, j] = hi, lo
        mean[0, j], mean[1, j] = rounding.add_product(
            mean[0, j], mean[1, j], hi, lo, share_hi, share_lo
        )
    for i in across(0, m):
        for j in across(0, m):
            out[0, i, j], out[1, i, j] = rounding.add(
                scatter[0, i, j], scatter[1, i, j], other_scatter[0, i, j], other_scatter[1, i, j]
            )
        hi, lo = rounding.add_product(0.0, 0.0, gap[0, 0, i], gap[1, 0, i], reduced_hi, reduced_lo)
        rounding.add_scaled_row(out, i, down(hi), down(lo), gap, 0, 0, m)


_merge = optional_kernel(lambda weight, mean, *_: row_seconds(4, mean.size**2 / 10))(merge_into)


def check_width(n_features: int) -> None:
    if n_features > MAX_COLUMNS:
        raise ValueError(
            f"A summary holds at most {MAX_COLUMNS:,} features, and this has {n_features:,}. "
            "For more, call fit on all the rows at once, or stream them through SGDRegressor."
        )
