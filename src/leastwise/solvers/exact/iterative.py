"""Least squares on rows too wide for a summary, by conjugate gradients (Hestenes and Stiefel)."""

import numpy as np
from scipy import optimize

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.jit import reordering_kernel
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.solvers.centred import CentredTable
from leastwise.solvers.solution import Solution

TOLERANCE = 1e-12  # of the gradient, in each column's own scale
_UNSCALED_STEPS = 300
_NOISE_MARGIN = 1e3  # a step with less curvature, beside the rounding noise, may be fitting that


def solve_iteratively(
    table: CentredTable, alphas: Floats, positive: bool, steps: int, n_jobs: int | None
) -> tuple[Solution, float]:
    """Solve for each target of a sparse table that is held by rows. Also returns the relative
    gradient that is left if the steps ran out, infinity if they met a dependency that holds to
    about the rounding noise, or else 0."""
    coef, worst = np.zeros((len(alphas), len(table.mean))), 0.0
    method = _non_negative if positive else _unconstrained
    for target, alpha in enumerate(alphas):
        if size := np.abs(table.y[:, target]).max():
            problem = _Ridge(table, alpha, n_jobs)
            coef[target], gradient = method(problem, table.y[:, target] / size, steps)
            coef[target] *= size
            worst = max(worst, gradient)
    solution = Solution(coef, table.intercept(coef), None, np.flatnonzero(table.norms == 0))
    return solution, worst if worst > (1e-6 if positive else TOLERANCE) else 0.0


class _Ridge:
    """Half of ‖X·coef − y‖² + alpha·‖coef‖², for the centred X."""

    def __init__(self, table: CentredTable, alpha: float, n_jobs: int | None) -> None:
        self._table, self.alpha, self.free = table, alpha, table.norms > 0
        self.scales = np.sqrt(np.where(self.free, table.norms**2 + alpha, 1.0))
        # As in a summary, a penalty settles what rounding would leave open.
        self.noise = table.noise * (alpha == 0)
        n, p = table.X.shape
        self._runs = split_rows(n, table.X.nnz * 1.5e-9 - p * 2e-9, n_jobs)

    def gradient(self, coef: Floats, y: Floats | None = None) -> Floats:
        """In one pass over the entries. With no y, it is the Hessian times `coef`."""
        X, unit, offsets = self._table.X, self._table.unit, self._table.offsets
        bias = _dot(offsets, coef)

        def work(run: slice) -> Floats:
            out = np.zeros(len(coef))
            starts = X.indptr[run.start : run.stop + 1]
            target = np.empty(0) if y is None else y[run]
            total = _add_gradient(starts, X.indices, X.data, unit[run], target, coef, bias, out)
            return out - total * offsets

        first, *others = in_parallel(work, self._runs)
        gradient: Floats = sum(others, first) * self.free + self.alpha * coef
        return gradient


def _dot(a: Floats, b: Floats) -> float:
    return float(np.einsum("p,p", a, b))  # BLAS would wake its own threads


def _unconstrained(problem: _Ridge, y: Floats, steps: int) -> tuple[Floats, float]:
    """Scaled steps converge whatever the units, but only unscaled ones stay in the row space, where
    the least-norm answer lies. So without a penalty those go first, and the scaled ones finish."""
    scaling = problem.scales**-2
    coef = np.zeros(len(scaling))
    residual = -problem.gradient(coef, y)
    initial = _dot(residual * scaling, residual) or 1.0
    rounds = [(scaling, steps), (scaling, steps // 10)]
    is_doubtful = False
    if not problem.alpha:
        rounds.insert(0, (np.ones(len(coef)), _UNSCALED_STEPS))
    for preconditioner, limit in rounds:
        direction = residual * preconditioner
        slope = _dot(direction, residual)
        for _ in range(limit):
            if _dot(residual * scaling, residual) <= (TOLERANCE / 2) ** 2 * initial:
                break
            change = problem.gradient(direction)
            curvature = _dot(direction, change)
            if not curvature > 0:
                break
            if curvature < _NOISE_MARGIN * _dot(direction * problem.noise, direction):
                # Hold one of the dependency's columns where it is, and restart on the others.
                held = np.abs(direction * problem.scales).argmax()
                problem.free[held], residual[held], is_doubtful = False, 0, True
                direction = residual * preconditioner
                slope = _dot(direction, residual)
                continue
            coef += slope / curvature * direction
            residual -= slope / curvature * change
            scaled = residual * preconditioner
            slope, previous = _dot(scaled, residual), slope
            direction = scaled + slope / previous * direction
        residual = -problem.gradient(coef, y)  # afresh: the running value drifts
        remaining = np.sqrt(_dot(residual * scaling, residual) / initial)
        if remaining <= TOLERANCE:
            break
    return coef, np.inf if is_doubtful else remaining


def _non_negative(problem: _Ridge, y: Floats, steps: int) -> tuple[Floats, float]:
    scales = problem.scales
    at_zero = problem.gradient(np.zeros(len(scales)), y) / scales
    size = np.sqrt(_dot(at_zero, at_zero)) or 1.0
    at_zero /= size

    def objective(z: Floats) -> tuple[float, Floats]:
        curved = problem.gradient(z / scales) / scales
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
    unit: Floats,
    y: Floats,
    coef: Floats,
    bias: float,
    out: Floats,
) -> float:
    total = 0.0
    for row in range(len(unit)):
        entries = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
        residual = -bias * unit[row] - (y[row] if len(y) else 0.0)
        for entry in entries:
            residual += data[entry] * coef[np.uint64(indices[entry])]
        for entry in entries:
            out[np.uint64(indices[entry])] += data[entry] * residual
        total += residual * unit[row]
    return total
