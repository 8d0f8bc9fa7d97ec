"""The best line for rows that are too many to pivot on, or are not in memory.

Each pass keeps the rows near the last line, and the best line for those is the next. If they leave
the line where it is, it meets the condition of optimality for all the rows. The rows that are kept
are solved in the same way, until they are few.
"""

from functools import partial
from itertools import count

import numpy as np

from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.kernels.hashing import mix
from leastwise.solvers.robust.problem import Chunk, Problem
from leastwise.solvers.robust.quantile.coordinates import Coordinates
from leastwise.solvers.robust.quantile.hinges import Hinges, LinearLoss, PinballRows
from leastwise.solvers.robust.quantile.line import ExactLine
from leastwise.solvers.robust.quantile.nearby import PROBES, Nearby, Sieve, signed_distances
from leastwise.solvers.robust.quantile.vertex import Program

_FEW_ROWS = 4000
_KEPT_VALUES, _MOST_GROWTH = 1 << 21, 4  # 16 MiB in each pool, or up to 64 where that saves passes
_LEAST_ROWS, _LEAST_ROWS_A_TERM = 500, 40
_USUAL_PASSES = 5  # each further one keeps twice as many rows
_ANYWHERE = 1 / 16  # of the rows that are kept, however far they are from the line
_NEAR = 1e-6  # of a large residual
_FLOAT64_DOUBT = 2.0**-46  # of the size of a residual's terms
_LEAST_CURVATURE, _CURVATURE_NOISE = 1e-10, 2.0


class Reduction:
    """The line so far, and the rows that were last pivoted on, which show its likely error."""

    def __init__(self, problem: Problem, coordinates: Coordinates, start: ExactLine) -> None:
        self._problem, self._coordinates, self.line = problem, coordinates, start
        self._last: Program | None = None
        self._sieves = 0

    def run(self) -> int:
        """Find the best line. Returns how many passes that took, which for rows in memory is 1."""
        problem, p = self._problem, self._problem.moments.n_features
        quantile, weight = problem.method.quantile, problem.moments.weight
        if whole := problem.passes.whole:
            self._in_memory(PinballRows(whole, quantile), weight, LinearLoss(np.zeros(p + 1)))
            return 1
        width, ideal = p, self._capacity(problem.moments.count)
        for number in count(1):
            usual = _KEPT_VALUES // (width + 5)
            capacity = max(usual, min(ideal, _MOST_GROWTH * usual), self._capacity(0))
            sieve = self._sieve(capacity << max(number - _USUAL_PASSES, 0), weight)
            nearby = problem.passes.reduce(partial(_sift_chunk, sieve, quantile))
            if self._improve(nearby, LinearLoss(np.zeros(p + 1)), sieve.line is None, True):
                break
            if is_sparse(X := nearby.parts[0].rows.X):
                width = min(p, 2 * X.nnz // max(X.shape[0], 1))
        return number

    def _in_memory(
        self, rows: Hinges | PinballRows, weight: float, linear: LinearLoss, is_rough: bool = False
    ) -> bool:
        """Move to the best line, or if it `is_rough` only near it. Returns whether it is the best.

        The first two passes are seldom enough to reach it, so they spend little on trying.
        """
        capacity, rough_passes = self._capacity(len(rows)), 2 * (self._last is None)
        for number in count(1):
            capacity *= 1 + (number > _USUAL_PASSES)
            if len(rows) <= max(_FEW_ROWS, 3 * capacity):
                break
            nearby = self._sieve(capacity, weight)(rows)
            if 5 * len(nearby.parts[0].rows) > 4 * len(rows):
                break
            if self._improve(nearby, linear, is_rough or number <= rough_passes):
                return True
            if is_rough and number == 2:
                return False
        self._last = Program(rows[:], linear, self._coordinates)
        self.line = self._last.solve(self.line)
        return True

    def _improve(
        self, nearby: Nearby, linear: LinearLoss, is_rough: bool, may_repeat: bool = False
    ) -> bool:
        """Solve the rows that a pass kept. Returns whether the line is then the best for all."""
        hinges, by_chance = nearby.weighted()
        hinges = hinges.without_repeats() if may_repeat else hinges
        weight, is_complete = float(hinges.above.sum() + hinges.below.sum()), nearby.is_complete
        if not self._in_memory(
            hinges, weight, linear + nearby.linear, is_rough and not is_complete
        ):
            return False
        old, new = nearby.sieve.line, self.line
        if is_complete:
            return True
        if not (old and len(new.basis) and np.array_equal(old.coef.parts, new.coef.parts)):
            return False
        before, after = (signed_distances(at, by_chance, self._coordinates)[0] for at in (old, new))
        return not (((before > 0) != (after > 0)) | np.isin(by_chance.ids, new.basis)).any()

    def _capacity(self, rows: int) -> int:
        """The line of a sample of m leaves about n·√(k / m) rows on the wrong side, and m should
        be about that many (Portnoy and Koenker 1997)."""
        k = len(self._coordinates.free)
        return max(int((1.6 * rows * k**0.5) ** (2 / 3)), _LEAST_ROWS_A_TERM * k, _LEAST_ROWS)

    def _sieve(self, capacity: int, weight: float) -> Sieve:
        self._sieves += 1
        coordinates, k = self._coordinates, len(self._coordinates.free)
        draws = np.random.default_rng(self._sieves).normal(size=(k, min(k, PROBES)))
        probes, line, near = np.linalg.qr(draws)[0], None, 0.0
        if self._last:
            line, largest = self.line, coordinates.sizes * self._problem.moments.count**0.5
            doubt = _FLOAT64_DOUBT * float(np.abs(line.coef.hi) @ largest) + line.least_residual
            distances = self._last.distances(line)
            apart = np.sort(distances[(distances > doubt) & (distances < np.inf)])
            near = max(doubt, _NEAR * apart[len(apart) * 9 // 10] if len(apart) else 0.0)
            width = apart[len(apart) // 4] if len(apart) else doubt or 1.0
            probes = _errors_of(self._last.products(width / np.maximum(distances, width)), probes)
        # The few rows beyond an extreme quantile have the steepest slopes, and all count.
        quantile, by_weight = self._problem.method.quantile, _ANYWHERE * capacity / weight
        by_slope = by_weight / (2 * max(quantile * (1 - quantile), k / capacity)) if line else 0.0
        return Sieve(
            coordinates, line, (coordinates.whitener @ probes).T, near, capacity,
            (by_weight, by_slope), mix(np.array([self._sieves], np.uint64))[0],
            self._problem.n_jobs,
        )  # fmt: skip


def _errors_of(hessian: Floats, noise: Floats) -> Floats:
    """How noise in the gradient moves the line: far, where the targets are spread out.

    The Hessian is that of a smoothed loss on few rows, so small differences in it are dropped.
    """
    values, vectors = np.linalg.eigh(hessian)
    values = np.maximum(values / (values[-1] or 1.0), _LEAST_CURVATURE)
    values = np.clip(values[len(values) // 2], values / _CURVATURE_NOISE, values * _CURVATURE_NOISE)
    errors: Floats = vectors / values @ (vectors.T @ noise)
    return errors


def _sift_chunk(sieve: Sieve, quantile: float, chunk: Chunk) -> Nearby:
    return sieve(PinballRows.of_part(chunk, quantile))
