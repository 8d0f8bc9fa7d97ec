"""Least squares on rows too wide for a summary, by conjugate gradients."""

from typing import Any

import numpy as np
from scipy import optimize, sparse

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.jit import reordering_kernel
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.matrices.checks import out_of_range, require_finite
from leastwise.matrices.columns import resolution_of
from leastwise.moments.noise import noise_level
from leastwise.moments.sparse_products import canonical, column_ranges
from leastwise.moments.sums import exact_shift
from leastwise.solvers.solution import Solution

TOLERANCE = 1e-12  # of the gradient, in each column's own scale
_UNSCALED_STEPS = 300


class CentredRows:
    """A sparse matrix, as if its weighted column means had been subtracted."""

    @np.errstate(all="ignore")
    def __init__(self, X: Any, weights: Floats | None, centre: bool, n_jobs: int | None) -> None:
        resolution = np.full(X.shape[1], resolution_of(X.dtype))
        X = canonical(sparse.csr_array(X))
        n, p = X.shape
        self.weights = np.ones(n) if weights is None else weights
        self.weight = float(self.weights.sum())
        # Only a column with no gaps can have a mean that dwarfs its spread.
        shift = exact_shift(*column_ranges(X, self.weights)) * centre
        if shift.any():
            X = sparse.csr_array((X.data - shift[X.indices], X.indices, X.indptr), X.shape)
        self.X = X
        self.offset = self.weights @ X / self.weight if centre else np.zeros(p)
        self.mean = shift + self.offset
        squared = sparse.csr_array((X.data**2, X.indices, X.indptr), X.shape)
        self.spread = self.weights @ squared - self.weight * self.offset**2
        if not np.isfinite(self.spread).all():
            require_finite(X, "X")
            raise out_of_range(f"column {np.isfinite(self.spread).argmin()}", too_large=True)
        noise = noise_level(self.spread + self.weight * self.mean**2, self.spread, resolution)
        self.varies = self.spread > noise
        self._runs = split_rows(n, X.nnz * 1.5e-9 - p * 2e-9, n_jobs)

    def gradient(self, coef: Floats, y: Floats | None = None) -> Floats:
        """Xᵀ·W·(X·coef − y), in one pass over the entries. y must be centred."""
        X, bias = self.X, float(np.einsum("p,p", self.offset, coef))

        def work(run: slice) -> Floats:
            out = np.zeros(len(coef))
            starts = X.indptr[run.start : run.stop + 1]
            target = np.empty(0) if y is None else y[run]
            total = _add_gradient(
                starts, X.indices, X.data, self.weights[run], target, coef, bias, out
            )
            return out - total * self.offset

        first, *others = in_parallel(work, self._runs)
        gradient: Floats = sum(others, first) * self.varies
        return gradient


def solve_iteratively(
    rows: CentredRows, y: Array, alphas: Floats, fit_intercept: bool, positive: bool, steps: int
) -> tuple[Solution, float]:
    """Solve for each target of y (rows, targets). Also returns the relative gradient that is left
    if the steps ran out, or else 0."""
    require_finite(y, "y")
    y_mean = np.average(y.astype(np.float64), axis=0, weights=rows.weights) * fit_intercept
    coef, worst = np.zeros((y.shape[1], len(rows.mean))), 0.0
    for target, alpha in enumerate(alphas):
        centred = y[:, target] - y_mean[target]
        size = np.abs(centred).max()
        if size:
            method = _non_negative if positive else _unconstrained
            coef[target], gradient = method(rows, centred / size, alpha, steps)
            coef[target] *= size
            worst = max(worst, gradient)
    solution = Solution(coef, y_mean - coef @ rows.mean, None, np.flatnonzero(~rows.varies))
    return solution, worst if worst > (1e-6 if positive else TOLERANCE) else 0.0


def _scales(rows: CentredRows, alpha: float) -> Floats:
    return np.sqrt(np.where(rows.varies, rows.spread + alpha, 1.0))


def _dot(a: Floats, b: Floats) -> float:
    return float(np.einsum("p,p", a, b))  # BLAS would wake its own threads


def _unconstrained(rows: CentredRows, y: Floats, alpha: float, steps: int) -> tuple[Floats, float]:
    """Scaled steps converge whatever the units, but only unscaled ones stay in the row space, where
    the least-norm answer lies. So without a penalty those go first, and the scaled ones finish."""
    scaling = _scales(rows, alpha) ** -2
    coef = np.zeros(len(scaling))
    downhill = -rows.gradient(coef, y)
    initial = _dot(downhill * scaling, downhill) or 1.0
    rounds = [(scaling, steps), (scaling, steps // 10)]
    if not alpha:
        rounds.insert(0, (np.ones(len(coef)), _UNSCALED_STEPS))
    for preconditioner, limit in rounds:
        direction = downhill * preconditioner
        slope = _dot(direction, downhill)
        for _ in range(limit):
            if _dot(downhill * scaling, downhill) <= (TOLERANCE / 2) ** 2 * initial:
                break
            change = rows.gradient(direction) + alpha * direction
            curvature = _dot(direction, change)
            if not curvature > 0:
                break
            coef += slope / curvature * direction
            downhill -= slope / curvature * change
            scaled = downhill * preconditioner
            slope, previous = _dot(scaled, downhill), slope
            direction = scaled + slope / previous * direction
        downhill = -rows.gradient(coef, y) - alpha * coef  # afresh: the running value drifts
        remaining = np.sqrt(_dot(downhill * scaling, downhill) / initial)
        if remaining <= TOLERANCE:
            break
    return coef, remaining


def _non_negative(rows: CentredRows, y: Floats, alpha: float, steps: int) -> tuple[Floats, float]:
    scales = _scales(rows, alpha)
    at_zero = rows.gradient(np.zeros(len(scales)), y) / scales
    size = np.sqrt(_dot(at_zero, at_zero)) or 1.0
    at_zero /= size

    def objective(z: Floats) -> tuple[float, Floats]:
        curved = (rows.gradient(z / scales) + alpha * z / scales) / scales
        return _dot(z, curved / 2 + at_zero), curved + at_zero

    best = optimize.minimize(
        objective, np.zeros(len(scales)), jac=True, method="L-BFGS-B",
        bounds=optimize.Bounds(0, np.inf), options={"ftol": 0, "gtol": TOLERANCE, "maxiter": steps},
    )  # fmt: skip
    free = np.where(best.x > 0, best.jac, np.minimum(best.jac, 0))
    return best.x * size / scales, np.sqrt(_dot(free, free))


@reordering_kernel
def _add_gradient(
    starts: Indices,
    indices: Indices,
    data: Floats,
    weights: Floats,
    y: Floats,
    coef: Floats,
    bias: float,
    out: Floats,
) -> float:
    total = 0.0
    for row in range(len(weights)):
        entries = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
        residual = -bias - (y[row] if len(y) else 0.0)
        for entry in entries:
            residual += data[entry] * coef[np.uint64(indices[entry])]
        residual *= weights[row]
        for entry in entries:
            out[np.uint64(indices[entry])] += data[entry] * residual
        total += residual
    return total
