"""The lasso and the elastic net, which minimise

Σ w·residual² / 2Σw + alpha·l1_ratio·‖coef‖₁ + alpha·(1 − l1_ratio)·‖coef‖² / 2.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.factor import rounding_noise
from leastwise.moments.moments import Moments
from leastwise.solvers.centred import CentredTable
from leastwise.solvers.exact.least_squares import exact_intercept
from leastwise.solvers.lasso.active_set import follow_path, refine_exactly
from leastwise.solvers.lasso.coordinate_descent import descend
from leastwise.solvers.lasso.problem import DENSE, PRODUCTS, SPARSE, Problem, Workspace
from leastwise.solvers.method import Method
from leastwise.solvers.solution import Solution

_NO_ROWS = np.empty(0, np.uint32)
_LARGEST_FACTOR = 2040  # columns; not a power of two, whose rows would share cache sets
_CACHED_VALUES = 100_000
_FREE_WORK = 3e6  # about a millisecond, which buys the exact answer to any small problem
_NEARLY_DEPENDENT = 1e-6
_MOST_PASSES = 100_000


class NetPath(NamedTuple):
    """The answers for one target, a row for each alpha."""

    coef: Floats
    dual_gap: Floats
    n_iter: Floats
    converged: Floats


class NetSolver(ABC):
    """Rows, or their summary, in the form that coordinate descent reads."""

    weight: float
    n_features: int
    n_targets: int

    @abstractmethod
    def problem(self, target: int) -> Problem: ...

    @abstractmethod
    def products_of(self, column: int) -> Floats:
        """Its products with all the features."""

    @abstractmethod
    def intercept(self, coef: Floats) -> Floats:
        """For coefficients of shape (targets, features)."""

    def refine(self, target: int, coef: Floats, l1: float, l2: float, positive: bool) -> bool:
        """Make `coef` exact where float64 is not enough, if there are more digits to be had."""
        return False

    def largest_alpha(self, positive: bool = False) -> float:
        """The least alpha at which the lasso sets all the first target's coefficients to zero."""
        problem = self.problem(0)
        Xty = (problem.Xty if positive else np.abs(problem.Xty))[problem.norms > 0]
        return float(Xty.max(initial=0.0)) / self.weight

    def path(
        self,
        method: Method,
        alphas: Floats,
        target: int = 0,
        start: Floats | None = None,
    ) -> NetPath:
        """Solve for each alpha, starting from the answer before. Falling alphas are quickest."""
        problem, l1_ratio = self.problem(target), method.l1_ratio
        space = _new_workspace(problem, start)
        with np.errstate(over="ignore"):
            penalties = np.minimum(np.outer(alphas, [l1_ratio, 1 - l1_ratio]) * self.weight, 1e300)
        coef, report = np.empty((len(alphas), len(space.coef))), np.empty((len(alphas), 4))
        positive, limit = method.positive, method.steps or _MOST_PASSES
        if positive:
            np.maximum(space.coef, 0.0, out=space.coef)
        done = follow_path(problem, self.products_of, space.coef, penalties, positive, coef, report)
        if done < len(alphas):
            descend(
                problem, space, penalties[done:], positive, float(method.tol), float(limit),
                _FREE_WORK, coef[done:], report[done:],
            )  # fmt: skip
        gap, passes, converged, pivot = report.T
        for at in np.flatnonzero(pivot < _NEARLY_DEPENDENT):
            # Along a path only the errors matter, and columns that merely tie do not harm those.
            cancels = np.abs(coef[at]) @ problem.norms > 1e3 * np.sqrt(problem.yty)
            matters = len(alphas) == 1 or cancels or not converged[at]
            l1, l2 = penalties[at]
            if matters and self.refine(target, coef[at], l1, l2, positive):
                gap[at], converged[at] = 0.0, True
        return NetPath(coef, gap / self.weight, np.ceil(passes), converged)

    def solve(self, method: Method, start: Floats | None = None) -> Solution:
        """Solve for every target, from zero or from `start`, of shape (targets, features)."""
        if start is not None and start.shape != (self.n_targets, self.n_features):
            start = None  # it came from other data
        paths = [
            self.path(method, np.array([method.alpha]), t, None if start is None else start[t])
            for t in range(self.n_targets)
        ]
        coef, gap, passes, converged = (np.concatenate(parts) for parts in zip(*paths, strict=True))
        shortfall = None if converged.all() else unconverged(method, "Coordinate descent")
        return Solution(
            coef, self.intercept(coef), shortfall=shortfall, dual_gap=gap, passes=passes
        )


class SummaryNetSolver(NetSolver):
    def __init__(self, moments: Moments, fit_intercept: bool = True) -> None:
        moments.require_solvable()
        self.weight = moments.weight
        self.n_features, self.n_targets = moments.n_features, moments.n_targets
        self._moments, self._centred = moments, fit_intercept
        self._products = moments.products(fit_intercept)
        self._noise = rounding_noise(moments, fit_intercept)

    def problem(self, target: int) -> Problem:
        products, p = np.require(self._products.hi, requirements="W"), len(self._noise)
        squares, origin = products.diagonal()[:p], products[p + target]
        norms = np.sqrt(np.where(squares > self._noise, squares, 0.0))
        return Problem(
            PRODUCTS, products[:p].ravel(), np.arange(p + 1) * len(products), _NO_ROWS,
            norms[:0], norms[:0], norms, origin, origin[:p], max(float(origin[p + target]), 0.0),
        )  # fmt: skip

    def products_of(self, column: int) -> Floats:
        return self._products.hi[column, : self.n_features]

    def intercept(self, coef: Floats) -> Floats:
        if not self._centred:
            return np.zeros(len(coef))
        return exact_intercept(self._moments, DoubleDouble.of(coef)).hi.copy()

    def refine(self, target: int, coef: Floats, l1: float, l2: float, positive: bool) -> bool:
        return refine_exactly(self._products, self._noise, target, coef, l1, l2, positive)


class RowNetSolver(NetSolver):
    """For rows with too many columns for a summary."""

    def __init__(self, table: CentredTable) -> None:
        self.weight = table.weight
        self.n_features, self.n_targets = len(table.mean), len(table.y_mean)
        self._table, X = table, table.X
        self._Xty = table.correlate(table.y)
        if is_sparse(X):
            rows = X.indices if X.indices.itemsize == 4 else X.indices.astype(np.uint32)
            form, values, starts, rows = SPARSE, X.data, X.indptr, rows.view(np.uint32)
        else:
            form, values, rows = DENSE, X.ravel("F"), _NO_ROWS
            starts = np.arange(self.n_features + 1) * len(X)
        # Read-only arrays would be compiled for all over again.
        values, rows = np.require(values, None, ["C", "W"]), np.require(rows, None, ["C", "W"])
        starts, unit = starts.astype(np.intp), table.unit if table.centre else np.empty(0)
        self._columns = form, values, starts, rows, table.offsets, unit, table.norms

    def problem(self, target: int) -> Problem:
        y = self._table.y[:, target]
        total = float(np.einsum("n,n", y, y))
        return Problem(*self._columns, np.append(y, 0.0), self._Xty[target], total)

    def products_of(self, column: int) -> Floats:
        form, values, starts, rows, offsets, *_ = self._columns
        entries, centred = slice(*starts[column : column + 2]), -offsets[column] * self._table.unit
        centred[rows[entries] if form == SPARSE else ...] += values[entries]
        return self._table.correlate(centred[:, None])[0]  # type: ignore[no-any-return]

    def intercept(self, coef: Floats) -> Floats:
        return self._table.intercept(coef)


def unconverged(method: Method, what: str) -> str:
    return (
        f"{what} did not converge: after {method.steps or _MOST_PASSES:,} passes the duality gap "
        f"is still above {method.tol:g} of the objective."
    )


def alpha_grid(largest: float, count: int = 100, eps: float = 1e-3) -> Floats:
    """Alphas that fall evenly on a log scale, from `largest` to `eps` times it."""
    if not largest:  # no column helps, at any alpha
        return np.full(count, 1e-15)
    grid: Floats = largest * eps ** np.linspace(0, 1, count)
    return grid


def _new_workspace(problem: Problem, start: Floats | None) -> Workspace:
    p, length = len(problem.norms), len(problem.origin)
    size = min(p, _LARGEST_FACTOR, 4 * length + 500)
    coef = np.zeros(p) if start is None else np.where(problem.norms > 0, start, 0.0)
    may_round = problem.form == DENSE and len(problem.values) > _CACHED_VALUES
    if may_round:  # within the range of float32
        may_round = bool(
            ((problem.norms < 1e30) & (problem.norms > 1e-25) | (problem.norms == 0)).all()
        )
    return Workspace(
        coef, np.empty(length), np.zeros(length), np.empty(p), np.empty(p), np.empty(p, np.intp),
        np.empty(size, np.intp), np.zeros(p, np.intp), np.empty((size, size)), np.zeros((2, size)),
        np.zeros(p), np.zeros(length), np.empty(len(problem.values) * may_round, np.float32),
    )  # fmt: skip
