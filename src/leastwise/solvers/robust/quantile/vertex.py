"""The best line for rows that are few enough to pivot on.

The simplex method runs in float64. Its vertex is then solved afresh to 32 digits, and is accepted
only if, with every row's side taken from that, no pivot remains. That is the condition of
optimality: the basis rows can balance all the others with slopes that are within their bounds.
"""

from dataclasses import replace

import numpy as np

from leastwise.kernels.arrays import Floats, Indices, is_sparse
from leastwise.kernels.double_double import DoubleDouble
from leastwise.solvers.robust.quantile.coordinates import Coordinates
from leastwise.solvers.robust.quantile.hinges import Hinges, LinearLoss, jitter_of
from leastwise.solvers.robust.quantile.interior import near_best
from leastwise.solvers.robust.quantile.line import TIE, ExactLine, exact_residuals
from leastwise.solvers.robust.quantile.simplex import EMPTY, pivot

_MOST_ROUNDS, _MOST_REFINEMENTS = 50, 10
_EPSILON = 2.0**-100  # of the least residual: the ε of `ExactLine`
_SETTLED = 2.0**-20  # of what counts as a tie
_WHITENED_SPARSE_TERMS, _SPARSE = 32, 0.2
_WELL_CONDITIONED = 100  # whitening may multiply the columns' rounding by this
_MANY_TERMS, _NEAR_ROWS_A_TERM, _MANY_ROWS_A_TERM = 64, 2, 8
_GAP = 3e-3  # of the loss of as many rows as terms
_FIRST_PENALTY_ID = 1 << 63


class Program:
    """Minimise the cost of some hinges, a linear loss and the penalty.

    The penalty on a coefficient is one more row, which has only that term, and a target of zero.
    """

    def __init__(self, hinges: Hinges, linear: LinearLoss, coordinates: Coordinates) -> None:
        self._linear, self._coordinates = linear, coordinates
        free, penalties = coordinates.free, coordinates.penalties
        self._penalised = free[:0] if penalties is None else free[free < len(penalties)]
        self._rows, self._terms = len(hinges), coordinates.terms(hinges.X, len(self._penalised))
        self._y, self._above, self._below = hinges.y, hinges.above, hinges.below
        self._ids = hinges.ids
        if penalties is not None:
            self._add_penalty_rows(penalties)
        self._jitter = jitter_of(self._ids)
        is_wide = len(free) > _WHITENED_SPARSE_TERMS and self._is_mostly_zero(hinges)
        if penalties is None and not (is_wide or coordinates.has_stiff_weights):
            self._directions = coordinates.whitener
            self._Z = self._directions.T @ self._terms
        else:
            self._directions, self._Z = self._scaled()

    def _add_penalty_rows(self, penalties: Floats) -> None:
        columns = self._penalised
        sizes = self._coordinates.sizes[columns]
        self._terms[columns, self._rows + np.arange(len(columns))] = sizes
        costs = penalties[columns] / sizes
        self._y = np.append(self._y, np.zeros(len(columns)))
        self._above, self._below = np.append(self._above, costs), np.append(self._below, costs)
        self._ids = np.append(self._ids, columns.astype(np.uint64) + _FIRST_PENALTY_ID)

    def _is_mostly_zero(self, hinges: Hinges) -> bool:
        """Dense rows must also be so well conditioned that they have no need of the whitener."""
        if is_sparse(hinges.X):
            return True
        coordinates, some = self._coordinates, self._terms[:, :: self._rows // 256 + 1]
        is_plain = np.abs(coordinates.whitener.T * coordinates.sizes).max() < _WELL_CONDITIONED
        return bool(is_plain and np.count_nonzero(some) < _SPARSE * some.size)

    def _scaled(self) -> tuple[Floats, Floats]:
        """Directions that only undo the units, and the rows along them. Unlike the whitener, they
        keep the terms' zeros, and the digits of light rows beside heavy ones."""
        free, directions = self._coordinates.free, np.zeros_like(self._coordinates.whitener)
        Z = self._terms[free]
        largest = np.abs(Z).max(axis=1, initial=0)
        largest = np.where(largest, largest, self._coordinates.sizes[free])
        Z /= largest[:, None]
        directions[free, np.arange(len(free))] = 1 / largest
        return directions, Z

    def solve(self, line: ExactLine) -> ExactLine:
        """Search from this line. The answer has its very `coef` if that could not be bettered, and
        no basis if the loss has no minimum or these rows do not fix one."""
        Z, directions, k = self._Z, self._directions, len(self._Z)
        basis, duals = self._first_basis(line), np.empty(k)
        edges, preference = self._edges(basis), self._coordinates.preference @ directions
        gradient, size = self._linear.gradient @ directions, np.abs(Z)
        linear_size = self._linear.total * self._coordinates.sizes @ np.abs(directions)
        entries = self._sparse_entries()
        is_large = k >= _MANY_TERMS and len(self._y) >= _MANY_ROWS_A_TERM * k
        can_restart = is_large and directions is self._coordinates.whitener
        is_far, given = not len(line.basis), line.coef
        for _ in range(_MOST_ROUNDS):
            if can_restart and is_far:
                can_restart = False
                if EMPTY not in (likely := self._likely_basis(line, gradient, preference)):
                    basis, edges = likely, self._edges(likely)
                    line = self._through(basis, edges, line, self._residuals(line, basis[:0])[1])
            most = k if can_restart else 500 + 20 * k  # a restart costs about k pivots
            residuals, is_tied = self._residuals(line, basis[basis != EMPTY])
            slopes = np.where(residuals > 0, self._above, -self._below * (residuals < 0))
            pivots, has_ends = pivot(
                Z, *entries, residuals, self._above, self._below, self._jitter,
                gradient + Z @ slopes, linear_size + size @ np.abs(slopes), preference, edges,
                basis, duals, most,
            )  # fmt: skip
            if not pivots and has_ends and EMPTY not in basis:
                return replace(line, basis=self._ids[basis], duals=duals)
            if pivots:
                edges = self._edges(basis)
                line = self._through(basis, edges, line, is_tied)
            if not (pivots and has_ends):
                break
            is_far = pivots == most and line.coef is not given
            can_restart &= is_far
        return ExactLine(line.coef, line.tie_coef, line.least_residual)

    def distances(self, line: ExactLine) -> Floats:
        """Of the hinges from the line, in float64. The basis, which is put on it, has infinity."""
        distances = np.abs(self._y - line.coef.hi @ self._terms)
        distances[np.isin(self._ids, line.basis, kind="sort")] = np.inf
        return distances[: self._rows]

    def products(self, factors: Floats) -> Floats:
        """The hinges' whitened cross-products, with their weights times these factors."""
        Z = self._Z[:, : self._rows] * np.sqrt((self._above + self._below)[: self._rows] * factors)
        products, whitener, free = Z @ Z.T, self._coordinates.whitener, self._coordinates.free
        if self._directions is whitener:
            return products
        change = whitener[free] / self._directions[free].diagonal()[:, None]
        return change.T @ products @ change

    def _sparse_entries(self) -> tuple[Indices, Indices, Floats]:
        """For `pivot`, those of the coordinates that are mostly zero."""
        k, m = self._Z.shape
        if self._directions is self._coordinates.whitener:
            return np.zeros(k + 1, np.intp), np.empty(0, np.intp), np.empty(0)
        is_listed = self._Z != 0
        is_listed[is_listed.sum(axis=1) > _SPARSE * m] = False
        places = np.flatnonzero(is_listed)
        return np.searchsorted(places, m * np.arange(k + 1)), places % m, self._Z.take(places)

    def _first_basis(self, line: ExactLine) -> Indices:
        if len(line.basis):
            found = np.flatnonzero(np.isin(self._ids, line.basis, kind="sort"))
            if len(found) == len(self._Z) == len(np.unique(self._ids[found])):
                return found
        basis = np.full(len(self._Z), EMPTY)
        zeros = np.flatnonzero(line.coef.hi[self._penalised] == 0)
        basis[zeros] = self._rows + zeros
        return basis

    def _likely_basis(self, line: ExactLine, gradient: Floats, preference: Floats) -> Indices:
        """Many terms take thousands of pivots, so make them on only the rows that an interior point
        leaves nearest the line. The basis has empty places if that fails."""
        (k, m), above, below = self._Z.shape, self._above, self._below
        basis, start = np.full(k, EMPTY), self._y - line.coef.hi @ self._terms
        if not (near := near_best(self._Z, start, above, below, gradient, _GAP * k / m)):
            return basis
        (residuals, slopes), count = near, _NEAR_ROWS_A_TERM * k
        rows = np.argpartition(np.abs(residuals), count)[:count]
        Z, residuals = self._Z.take(rows, axis=1), residuals[rows]
        slopes[rows] = np.where(residuals > 0, above[rows], -below[rows])
        size = np.abs(gradient) + np.abs(slopes).sum()
        pivot(
            Z, *self._sparse_entries(), residuals, above[rows], below[rows], self._jitter[rows],
            gradient + self._Z @ slopes, size, preference, np.eye(k), basis, np.empty(k), 10 * k,
        )  # fmt: skip
        return np.where(basis == EMPTY, EMPTY, rows[basis])

    def _edges(self, basis: Indices) -> Floats:
        rows = np.where(basis == EMPTY, np.eye(len(basis)), self._Z[:, basis])
        edges: Floats = np.linalg.inv(rows)
        return edges

    def _residuals(self, line: ExactLine, basis: Indices) -> tuple[Floats, Floats]:
        """With the ties broken, so that only the basis has zeros; and which rows were tied."""
        residuals = line.residuals(self._terms, self._y)
        residuals[basis] = 0
        is_tied = residuals == 0
        if np.count_nonzero(is_tied) > len(basis):
            least = np.abs(residuals[~is_tied]).min(initial=1.0)
            broken = line.tie_residuals(self._terms[:, is_tied], self._jitter[is_tied])
            residuals[is_tied] = _EPSILON * least * np.where(broken, broken, TIE)
            residuals[basis] = 0
        return residuals, is_tied

    def _through(
        self, basis: Indices, edges: Floats, line: ExactLine, is_tied: Floats
    ) -> ExactLine:
        """The line through the basis, by iterative refinement. Empty places stay as in `line`."""
        is_taken = basis != EMPTY
        rows, moves = basis[is_taken], self._directions @ edges[is_taken].T
        terms, y = self._terms.take(rows, axis=1), self._y[rows]
        tie_coef = line.tie_coef + moves @ line.tie_residuals(terms, self._jitter[rows])
        if is_tied[rows].all():
            return ExactLine(line.coef, tie_coef, line.least_residual)
        coef = DoubleDouble.of(moves @ y) if is_taken.all() else line.coef.copy()
        least = TIE * float(np.abs(y[y != 0]).min()) if y.any() else 0.0
        for _ in range(_MOST_REFINEMENTS):
            residuals = exact_residuals(terms, y, coef.parts, _SETTLED * TIE, _SETTLED * least)
            if not residuals.any():
                break
            coef = coef + moves @ residuals
        coef.parts[:, np.abs(coef.hi) * self._coordinates.sizes < least] = 0
        return ExactLine(coef, tie_coef, least)
