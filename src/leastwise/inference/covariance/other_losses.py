"""The sandwich of a robust loss (Huber 1967). With z a residual in scales and ψ the loss's slope,
a row's scores are w·ψ·x for the line and w·χ for the scale, and the bread is the inverse of
Σ w·ψ'·[x, z]·[x, z]ᵀ. Under skewed noise, the scale's own error moves the line."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from leastwise.inference.covariance.choice import Cov
from leastwise.inference.covariance.high_leverage import HIGH_LEVERAGE
from leastwise.inference.covariance.independent import OuterProducts, WhitenedProducts, leverage_of
from leastwise.inference.covariance.robust import RobustCovariance
from leastwise.inference.covariance.sandwich import is_well_conditioned, sandwich
from leastwise.inference.covariance.scores import Batch, Observed, Read, Scorer, total_of
from leastwise.inference.losses import Derivatives, derivatives_of
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.in_place import GrowsInPlace
from leastwise.matrices.columns import Columns
from leastwise.solvers.method import Method
from leastwise.solvers.robust.plane import Plane, rounding_error
from leastwise.solvers.solution import Solution

_NO_ROWS = 1e-9  # a share of the weight in a direction
_ON_PLANE = 1e-6  # scales


class AnyLine(Uncertainty):
    """The coordinates of least squares, with another loss's line in place of its own."""

    is_least_squares = False
    _solution: Solution

    @classmethod
    def of(cls, exact: Uncertainty, solution: Solution) -> Self:
        line = cls.__new__(cls)
        vars(line).update(vars(exact), _solution=solution)
        line.coef = DoubleDouble.of(solution.coef)
        line.squared_error = DoubleDouble.of(
            exact.moments.squared_error(solution.coef, solution.intercept)
        )
        return line

    def exact_line(self, target: int = 0) -> DoubleDouble:
        line = np.append(self._solution.intercept, self._solution.coef)
        return DoubleDouble.of(line[1 - self.fit_intercept :])

    def whitened_coef(self, target: int = 0) -> Floats:
        return (DoubleDouble.of(self.columns) @ self.exact_line()[:, None]).hi[:, 0]


def sandwich_of_loss(
    cov: Cov, fit: Uncertainty, method: Method, solution: Solution, read: Read,
    n_jobs: int | None = None,
) -> RobustCovariance:  # fmt: skip
    """From the very rows that were fitted, in the coordinates of their least-squares `fit`."""
    moments, size = fit.moments, fit.whitener.shape[1]
    rounding, scale = rounding_error(moments, solution), solution.scale or 0.0
    if scale <= rounding:  # there is no noise to measure
        return RobustCovariance(cov, np.zeros((size, size)), np.ones(size), np.eye(size))
    plane, loss = Plane.of(moments, fit.fit_intercept, solution), derivatives_of(method)
    mean_weight, on_plane = moments.weight / moments.count, max(rounding / scale, _ON_PLANE)
    scores = _Scores(Scorer.of(fit), plane, scale, on_plane, loss, mean_weight, cov.leverage_power)
    scorer = _widened(scores.plain, plane, moments.weight)
    products = partial(OuterProducts if is_well_conditioned(fit) else WhitenedProducts, scorer)
    bread_of, breads = partial(total_of, partial(_Bread, scores, products), n_jobs), []

    def read_scores(of: Callable[[Batch], Any]) -> Any:
        both = read(partial(_Both.of, of, scores, bread_of))
        breads.append(both.bread)
        return both.meat

    plain = Cov("HC0") if cov.leverage_power else cov  # since the scores have the correction
    meat = sandwich(plain, fit, read_scores, scorer=scorer, multipliers=_ones, n_jobs=n_jobs)
    curvature, used = breads[0].curvature.meat(), size + loss.estimates_scale
    shares, directions = np.linalg.eigh(curvature[:used, :used])
    kept, inverse = shares > _NO_ROWS, np.zeros((size + 1, size))
    inverse[:used] = directions[:, kept] / shares[kept] @ directions[:size, kept].T
    # The plane passes through the rows that alone fix a direction, whatever their noise.
    unknown = np.vstack([_unseen(m[:size, :size]) for m in (curvature, breads[0].off_plane.meat())])
    return replace(meat.through(inverse * (scale * mean_weight)), cov=cov, lone_rows=unknown)


def _unseen(products: Floats) -> Floats:
    shares, directions = np.linalg.eigh(products)
    return np.asarray(directions.T[shares < _NO_ROWS])


def _widened(plain: Scorer, plane: Plane, weight: float) -> Scorer:
    """For rows of `[x − the plane's origin, 1, one more value]`, which gets a last coordinate."""
    p, size = len(plane.coef), plain.whitener.shape[1]
    whitener = np.zeros((p + 3, size + 1))
    whitener[: p + 1, :size] = plain.whitener
    whitener[p, :size] += (plane.origin - plain.origin) @ plain.whitener[:p]
    whitener[p + 1, size] = weight**-0.5
    return Scorer(np.zeros((2, p + 3)), np.zeros(p + 2), whitener)


def _beside(x: Any, ones: Floats, last: Floats) -> Any:
    if not is_sparse(x):
        return Columns([x, ones, last])
    from scipy.sparse import hstack

    return hstack([x, type(x)(np.column_stack([ones, last]))], format="csr")


def _ones(rows: Observed) -> Floats:
    return np.ones(len(rows))


@dataclass(frozen=True)
class _Scores:
    plain: Scorer
    plane: Plane
    scale: float
    on_plane: float
    loss: Derivatives
    mean_weight: float
    leverage_power: int

    def measured(self, rows: Observed) -> tuple[Any, Floats]:
        """x and z, which is exactly 0 on the plane."""
        x = self.plane.measured(rows.X)
        z = self.plane.residuals(x, rows.y) / self.scale
        return x, z * (np.abs(z) > self.on_plane)

    def __call__(self, rows: Observed) -> Observed:
        """The rows with their scores in place of their terms."""
        x, z = self.measured(rows)
        factors = np.ones(len(z)) if rows.weights is None else rows.weights / self.mean_weight
        for run, whitened in self.plain.whitened(rows.X) if self.leverage_power else ():
            rest = np.maximum(1 - leverage_of(rows[run], whitened), 1 - HIGH_LEVERAGE)
            factors[run] *= rest ** (-self.leverage_power / 2)
        slopes = self.loss.slopes(z)
        of_scale, slopes = factors * (slopes * slopes - 1) / 2, factors * slopes
        x = x.multiply(slopes[:, None]).tocsr() if is_sparse(x) else x * slopes[:, None]
        return replace(rows, X=_beside(x, slopes, of_scale * self.loss.estimates_scale))


@dataclass(frozen=True)
class _ScoredBatch:
    batch: Batch
    scores: _Scores

    @property
    def width(self) -> int:
        return self.batch.width

    def as_stored(self, run: slice) -> None:
        return None

    def __len__(self) -> int:
        return len(self.batch)

    def __getitem__(self, rows: slice) -> Observed:
        return self.scores(self.batch[rows])


class _Bread(GrowsInPlace):
    def __init__(self, scores: _Scores, products: Callable[[], Any]) -> None:
        self._scores = scores
        self.curvature, self.off_plane = products(), products()

    def add(self, rows: Observed) -> None:
        x, z = self._scores.measured(rows)
        curvatures = self._scores.loss.curvatures(z)
        weights = 1.0 if rows.weights is None else rows.weights
        widened = Observed(_beside(x, _ones(rows), np.where(curvatures, z, 0.0)), z)
        self.curvature.add(widened, np.sqrt(weights * curvatures))
        self.off_plane.add(widened, np.sqrt(weights) * (z != 0))

    def __iadd__(self, other: Self) -> Self:
        self.curvature += other.curvature
        self.off_plane += other.off_plane
        return self


@dataclass
class _Both(GrowsInPlace):
    meat: Any
    bread: _Bread

    @classmethod
    def of(
        cls, meat_of: Callable[[Batch], Any], scores: _Scores,
        bread_of: Callable[[Batch], _Bread], batch: Batch,
    ) -> Self:  # fmt: skip
        return cls(meat_of(_ScoredBatch(batch, scores)), bread_of(batch))

    def __iadd__(self, other: Self) -> Self:
        self.meat += other.meat
        self.bread += other.bread
        return self
