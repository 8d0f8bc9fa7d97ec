"""The normal equations of several effects, for a correction to each column's fit."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.numbering import Codes
from leastwise.solvers.absorbing.conjugate_gradients import conjugate_gradients
from leastwise.solvers.absorbing.level_tables import (
    LINE,
    column_squares,
    dots,
    inverse_of,
    new_table,
    scale_rows,
)
from leastwise.solvers.absorbing.movers import quickest_product
from leastwise.solvers.absorbing.preconditioners import preconditioners
from leastwise.solvers.absorbing.schur import Schur


class Equations:
    """The largest effect is the first. Tables are as from `new_table`, and are solved a cache line
    of columns at a time."""

    def __init__(
        self, codes: Sequence[Codes], levels: Sequence[int], weights: Floats | None, m: int,
        is_stiff: bool,
    ) -> None:  # fmt: skip
        self._schur, self._m = Schur.of(codes, levels, weights), m
        self._times = self._schur.times if is_stiff else quickest_product(self._schur)
        self._stronger = preconditioners(self._schur, codes, weights, is_stiff)
        self._lines = [slice(j, j + LINE) for j in range(0, m, LINE)]
        self._amplification = np.ones(len(self._lines) * LINE)
        self._precondition, self._patience = next(self._stronger)

    def strengthen(self) -> bool:
        """Move on to the next preconditioner, if there is one."""
        if self._patience is None:
            return False
        self._precondition, self._patience = next(self._stronger)
        return True

    def pose(self, sums: Sequence[Floats]) -> None:
        """Take the residuals' sums in each level, which are used up, as the right-hand side."""
        self._means, self._reduced = sums[0], np.concatenate(sums[1:])
        scale_rows(self._means, inverse_of(self._schur.level_weights), self._means)
        for line in self._lines:
            self._reduced[:, line] -= self._schur.spread(np.ascontiguousarray(self._means[:, line]))

    def correction(self) -> Floats:
        """An estimate of the norm by which `solve` would move each column's residuals."""
        of_first = self._norms(self._means, self._schur.level_weights)
        return np.hypot(of_first, self.correction_of_others(self._reduced))

    def correction_of_others(self, sums: Floats) -> Floats:
        """The same from the other effects' sums, if those of the largest are zero."""
        blocks = (np.ascontiguousarray(sums[:, line]) for line in self._lines)
        sizes = np.concatenate([dots(block, self._precondition(block)) for block in blocks])
        squares: Floats = np.abs(sizes) * self._amplification
        return np.sqrt(squares[: self._m])

    def norms_of_others(self, effects: Sequence[Floats]) -> Floats:
        """Over all rows. The largest effect's is at most this and the column's own together."""
        return self._norms(np.concatenate(effects[1:]), self._schur.other_weights)

    def most_rows(self) -> int:
        """In a level of the largest effect."""
        return int(np.diff(self._schur.rows.starts).max())

    def _norms(self, table: Floats, weights: Floats) -> Floats:
        blocks = (np.ascontiguousarray(table[:, line]) for line in self._lines)
        squares: Floats = np.concatenate([column_squares(block, weights) for block in blocks])
        return np.sqrt(squares[: self._m])

    def solve(self, norms: Floats, tolerance: float) -> list[Floats]:
        """The effects, with an error below this share of the `norms`."""
        scale = np.ones(self._reduced.shape[1])
        scale[: self._m] = np.where(norms > 0, norms, 1.0)
        others = new_table(*self._reduced.shape)
        for line in self._lines:
            solution = self._solve_line(line, self._reduced[:, line] / scale[line], tolerance)
            solution *= scale[line]
            others[:, line], means = solution, np.ascontiguousarray(self._means[:, line])
            self._schur.subtract_means(solution, means)
            self._means[:, line] = means
        return [self._means, *(others[slice(*own)] for own in pairwise(self._schur.offsets))]

    def _solve_line(self, line: slice, residual: Floats, tolerance: float) -> Floats:
        solution = new_table(len(residual), LINE)
        while True:
            self._amplification[line], finished = conjugate_gradients(
                self._times, self._precondition, solution, residual, tolerance, self._patience
            )
            if finished or not self.strengthen():
                return solution
