"""Ridge regression and least squares in float64, where an exact summary would cost far more.

Each measures its own error, and returns None unless the summary would give the same answer.
"""

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.factors.base import WELL_CONDITIONED
from leastwise.solvers.centred import CentredTable
from leastwise.solvers.exact.iterative import SparseRidge
from leastwise.solvers.exact.row_space import RowSpace
from leastwise.solvers.exact.sparse_objective import SparseObjective, dot
from leastwise.solvers.gram import blas_threads_for, cholesky
from leastwise.solvers.solution import Solution

_ERROR = 1e-11  # of the largest coefficient, in the columns' own scales
_GRADIENT = 1e-13  # of its first size
_USUAL_STEPS, _MOST_STEPS = 40, 200
_LEAST_EIGENVALUE = 1e-9  # of the correlations
_NOISE = 1e-12  # of a column's spread
_CORRECTIONS = 4


def solve_dense(table: CentredTable, alphas: Floats, n_jobs: int | None) -> Solution | None:
    """By the normal equations, corrected from the rows' residuals (Björck 1987)."""
    if not (table.norms.all() and (alphas == alphas[0]).all()):
        return None
    alpha, least = alphas[0], max(_LEAST_EIGENVALUE, 1e6 * _noise_share(table))
    if not (factor := cholesky(table.products(n_jobs), alpha, least)):
        return None
    coef, residuals = np.zeros((len(alphas), len(table.norms))), table.y
    for _ in range(_CORRECTIONS):
        step = factor.solve(DoubleDouble.of(table.correlate(residuals) - alpha * coef)).hi
        coef += step
        change, size = (np.abs(each * table.norms).max(axis=1) for each in (step, coef))
        if (change <= _ERROR * size).all():
            squares = np.einsum("nk,nk->k", residuals, residuals)
            return _unless_cancelled(table, coef, squares, len(table.norms))
        residuals = table.y - table.combine(coef)
    return None


def solve_wide(space: RowSpace, alphas: Floats, n_jobs: int | None) -> Solution | None:
    """By the factor of the rows' own products, for no more rows than columns."""
    table = space.table
    if _noise_share(table) > _NOISE or not (table.norms.any() and (alphas == alphas[0]).all()):
        return None
    with blas_threads_for(len(table.y), n_jobs):
        if (coef := space.by_factor(table.y, alphas[0])) is None:
            return None
        residuals = table.y - table.combine(coef)
    return _unless_cancelled(table, coef, np.einsum("nk,nk->k", residuals, residuals), None)


def solve_sparse(table: CentredTable, alphas: Floats, n_jobs: int | None) -> Solution | None:
    """By conjugate gradients, for a table that is held by rows."""
    if _noise_share(table) > _NOISE or not (table.norms.any() and table.y.any(axis=0).all()):
        return None
    objective = SparseObjective(table, n_jobs)
    objective.prepare_for(_USUAL_STEPS * len(alphas))
    coef, squares = np.zeros((len(alphas), len(table.norms))), np.zeros(len(alphas))
    for target, alpha in enumerate(alphas):
        problem = SparseRidge(objective, alpha)
        if (preconditioner := _probe(problem)) is None:
            return None
        size = np.abs(table.y[:, target]).max()
        y = table.y[:, target] / size
        residual = Xty = problem.descent(y)
        initial, found = problem.size(Xty), coef[target]
        for _ in range(2):  # the second corrects the Hessian's own rounding
            goal = _GRADIENT / 4 * initial
            found += problem.conjugate_gradients(residual, preconditioner, goal, _MOST_STEPS)
            residual = problem.descent(y, found)
            if problem.size(residual) <= _GRADIENT * initial and not problem.met_dependency:
                break
        else:
            return None
        squares[target] = (dot(y, y) - dot(found, Xty)) * size**2
        found *= size
    return _unless_cancelled(table, coef, squares, None)


def _probe(problem: SparseRidge) -> Floats | None:
    """A preconditioner that leads to the least-norm answer, if one is sure to.

    A small gradient can hide a large error along nearly collinear columns. So first solve for
    known, irregular coefficients: what is not recovered lies along such columns.
    """
    table, diagonal = problem.table, problem.preconditioner()
    if problem.alpha >= WELL_CONDITIONED * table.norms.max() ** 2:
        return diagonal
    if len(table.y) <= len(diagonal):  # most directions would be lost
        return None
    known = np.cos(np.arange(1.0, len(diagonal) + 1) ** 2) / np.sqrt(diagonal)
    image = problem.hessian_times(known)
    goal = _GRADIENT / 4 * problem.size(image)
    lost = known - problem.conjugate_gradients(image, diagonal, goal, _MOST_STEPS)
    errors = np.abs(lost) * np.sqrt(table.norms**2 + problem.alpha)
    if errors.max() <= _ERROR:
        return diagonal
    involved = errors > _ERROR
    if problem.alpha or not _is_dependency_of_indicators(table, lost * involved):
        return None
    # Steps stay clear of the dependencies if all the columns in them share one scale.
    return np.where(involved, diagonal[involved].mean(), diagonal)


def _is_dependency_of_indicators(table: CentredTable, combination: Floats) -> bool:
    """Columns of 0 and 1 are never nearly dependent: some row would show a difference of 1."""
    X = table.unweighted
    if combination[X.indices[(X.data != 1) & (X.data != 0)]].any():
        return False
    values = X @ combination
    spread = np.ptp(values) if table.centre else np.abs(values).max()
    return bool(spread <= 1e-9 * np.abs(combination).max())


def _noise_share(table: CentredTable) -> float:
    """The most of any column's spread that may be rounding."""
    varies = table.norms > 0
    return float((table.noise[varies] / table.norms[varies] ** 2).max(initial=0.0))


def _unless_cancelled(
    table: CentredTable, coef: Floats, squared_errors: Floats, rank: int | None
) -> Solution | None:
    """Errors are small beside the largest terms. The intercept, or a tiny effect in a near-perfect
    fit, may be far smaller than those."""
    spread, intercept = np.sqrt(np.einsum("nk,nk->k", table.y, table.y)), table.intercept(coef)
    root_weight = np.sqrt(table.weight)
    is_far = np.einsum("kp,p->k", np.abs(coef), np.abs(table.mean)) * root_weight > 1e3 * spread
    least = np.abs(coef * table.norms)[:, table.norms > 0].min(axis=1)
    if table.centre:
        least = np.minimum(least, np.abs(intercept) * root_weight)
    has_tiny_effect = (squared_errors < 1e-6 * spread**2) & (least < 1e-6 * spread)
    return None if (is_far | has_tiny_effect).any() else Solution(coef, intercept, rank)
