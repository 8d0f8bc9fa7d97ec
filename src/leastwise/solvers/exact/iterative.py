"""Ridge regression and least squares on sparse rows, by iteration."""

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.elementwise import summed
from leastwise.kernels.jit import across, optional_reordering_kernel
from leastwise.solvers.centred import CentredTable
from leastwise.solvers.exact.sparse_objective import SparseObjective, dot
from leastwise.solvers.solution import Solution

TOLERANCE = 1e-12  # of the gradient, in each column's own scale
_POSITIVE_TOLERANCE = 1e-6
_UNSCALED_STEPS = 300
_NOISE_MARGIN = 1e3  # a step with less curvature, beside the rounding noise, may be fitting that


def solve_iteratively(
    table: CentredTable, alphas: Floats, positive: bool, steps: int, n_jobs: int | None
) -> tuple[Solution, float]:
    """Solve for each target of a sparse table that is held by rows. Also returns the relative
    gradient that is left if the steps ran out, infinity if they met a dependency that holds to
    about the rounding noise, or else 0."""
    coef, worst = np.zeros((len(alphas), len(table.mean))), 0.0
    objective, method = SparseObjective(table, n_jobs), _non_negative if positive else _least_norm
    for target, alpha in enumerate(alphas):
        if size := np.abs(table.y[:, target]).max():
            coef[target], left = method(
                SparseRidge(objective, alpha), table.y[:, target] / size, steps
            )
            coef[target] *= size
            worst = max(worst, left)
    solution = Solution(coef, table.intercept(coef), None, np.flatnonzero(table.norms == 0))
    return solution, worst if worst > (_POSITIVE_TOLERANCE if positive else TOLERANCE) else 0.0


class SparseRidge:
    """Half of ‖X·coef − y‖² + alpha·‖coef‖², for the centred X."""

    def __init__(self, objective: SparseObjective, alpha: float) -> None:
        self._objective, self.table, self.alpha = objective, objective.table, float(alpha)
        self.diagonal = np.where(self.table.norms > 0, self.table.norms**2 + alpha, np.inf)
        """Of the Hessian. It is infinite for a column that stays where it is."""
        # As in a summary, a penalty settles what rounding would leave open.
        self._noise = self.table.noise * (_NOISE_MARGIN * (alpha == 0))
        self.met_dependency = False

    def descent(self, y: Floats, coef: Floats | None = None) -> Floats:
        """The negative gradient, by default at zero."""
        if coef is None:
            return -self._objective.gradient(y)
        return -self._objective.gradient(y, coef) - self.alpha * coef

    def hessian_times(self, direction: Floats) -> Floats:
        product: Floats = self._objective.hessian_times(direction).sum(axis=0)
        return product + self.alpha * direction

    def size(self, gradient: Floats) -> float:
        """Its norm, in each column's own scale."""
        return float(np.sqrt(dot(gradient / self.diagonal, gradient)))

    def preconditioner(self) -> Floats:
        """The diagonal, unless columns outnumber rows. Scaled steps then leave the row space, and
        only the penalty brings them back. So the many small columns share one scale, a little
        above the eigenvalue that they make together."""
        n, squares = len(self.table.y), self.table.norms**2
        if len(squares) <= n:
            return self.diagonal
        small = np.partition(squares, -(n // 2) - 1)[: len(squares) - n // 2]
        return np.maximum(self.diagonal, 4 * small.sum() / n)  # type: ignore[no-any-return]

    def conjugate_gradients(
        self, residual: Floats, preconditioner: Floats, goal: float, steps: int
    ) -> Floats:
        """Solve Hessian·x = residual, until what is left has this `size` (Hestenes and Stiefel
        1952). The preconditioner is a diagonal that stands for the Hessian."""
        scaling = 1 / self.diagonal
        inverse = (scaling > 0) / preconditioner
        x, residual, direction = np.zeros(len(residual)), residual.copy(), residual * inverse
        slope, size = dot(direction, residual), self.size(residual)
        for _ in range(steps):
            if size <= goal:
                break
            parts = self._objective.hessian_times(direction)
            curvature, noise = _curvature(parts, direction, self.alpha, self._noise)
            if not curvature > 0:
                break
            if curvature < noise:
                # Hold one of the dependency's columns where it is, and restart on the others.
                held = (np.abs(direction) * self.table.norms).argmax()
                self.diagonal[held], self.met_dependency = np.inf, True
                scaling[held] = inverse[held] = 0
                direction = residual * inverse
                slope, size = dot(direction, residual), self.size(residual)
            else:
                slope, size = _step(
                    x, residual, direction, parts[0], inverse, scaling, slope, curvature
                )
        return x


def _least_norm(problem: SparseRidge, y: Floats, steps: int) -> tuple[Floats, float]:
    """Scaled steps converge whatever the units, but only unscaled ones stay in the row space, where
    the least-norm answer lies. So without a penalty those go first, and the scaled ones finish."""
    coef, residual = np.zeros(len(problem.diagonal)), problem.descent(y)
    initial, scaled = problem.size(residual) or 1.0, problem.diagonal
    if problem.alpha:
        rounds = [(problem.preconditioner(), steps), (scaled, steps // 10)]
    else:
        rounds = [(np.ones(len(coef)), _UNSCALED_STEPS), (scaled, steps), (scaled, steps // 10)]
    for preconditioner, limit in rounds:
        goal = TOLERANCE / 2 * initial
        coef += problem.conjugate_gradients(residual, preconditioner, goal, limit)
        residual = problem.descent(y, coef)  # afresh: the running value drifts
        if (left := problem.size(residual) / initial) <= TOLERANCE:
            break
    return coef, np.inf if problem.met_dependency else left


def _non_negative(problem: SparseRidge, y: Floats, steps: int) -> tuple[Floats, float]:
    from scipy import optimize

    scales, descent = np.sqrt(problem.diagonal), problem.descent(y)
    size = problem.size(descent) or 1.0
    at_zero = -descent / scales / size

    def objective(z: Floats) -> tuple[float, Floats]:
        curved = problem.hessian_times(z / scales) / scales
        return dot(z, curved / 2 + at_zero), curved + at_zero

    best = optimize.minimize(
        objective, np.zeros(len(scales)), jac=True, method="L-BFGS-B",
        bounds=optimize.Bounds(0, np.inf), options={"ftol": 0, "gtol": TOLERANCE, "maxiter": steps},
    )  # fmt: skip
    free = np.where(best.x > 0, best.jac, np.minimum(best.jac, 0))
    return best.x * size / scales, np.sqrt(dot(free, free))


_vector_kernel = optional_reordering_kernel(lambda vectors, *_: 1e-5 + vectors.size * 5e-9)


@_vector_kernel
def _curvature(
    parts: Floats, direction: Floats, alpha: float, noise: Floats
) -> tuple[float, float]:
    """Put the Hessian times the direction in `parts[0]`. Returns the curvature, and its noise."""
    change, curvature, total_noise = parts[0], 0.0, 0.0
    for part in range(1, len(parts)):
        for j in across(0, len(change)):
            change[j] += parts[part, j]
    for j in across(0, len(change)):
        change[j] += alpha * direction[j]
        curvature += summed(direction[j] * change[j])
        total_noise += summed(direction[j] * noise[j] * direction[j])
    return curvature, total_noise


@_vector_kernel
def _step(
    x: Floats, residual: Floats, direction: Floats, change: Floats, inverse: Floats,
    scaling: Floats, slope: float, curvature: float,
) -> tuple[float, float]:  # fmt: skip
    """Move to the minimum along the direction, and turn it. Returns the new slope and size."""
    length, new_slope, squares = slope / curvature, 0.0, 0.0
    for j in across(0, len(x)):
        residual[j] -= length * change[j]
        new_slope += summed(residual[j] * inverse[j] * residual[j])
        squares += summed(residual[j] * scaling[j] * residual[j])
    turn = new_slope / slope
    for j in across(0, len(x)):
        x[j] += length * direction[j]
        direction[j] = residual[j] * inverse[j] + turn * direction[j]
    return new_slope, np.sqrt(squares)
