"""An approximate inverse of the reduced equations: a sum over pairs of effects (additive Schwarz).

A diagonal is enough where rows connect the levels well. Few movers need a `LaplacianFactor`, which
is then cheap. An effect with few levels can slow conjugate gradients by only as many steps.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.numbering import Codes
from leastwise.solvers.absorbing.laplacian import LaplacianFactor
from leastwise.solvers.absorbing.level_tables import LINE, inverse_of, new_table, scale_rows
from leastwise.solvers.absorbing.schur import Schur
from leastwise.solvers.absorbing.sorting import cells, sort_rows

_FEW_LEVELS = 32
_SAMPLED_LEVELS = 512
_SPARSE = 0.125  # cells to a row, below which a factor costs less than the steps that it saves


class Preconditioner:
    def __init__(
        self, schur: Schur, codes: Sequence[Codes], weights: Floats | None, complete: bool
    ) -> None:
        """If `complete`, every pair is factored, whatever it costs."""
        self.complete, self._factors = complete, []
        offsets, levels = schur.offsets, np.diff(schur.offsets).tolist()
        self._inverse_diagonal = inverse_of(schur.other_weights)
        self._solution = new_table(schur.size, LINE)
        for k in range(len(levels)):
            if complete or (levels[k] > _FEW_LEVELS and _has_few_movers(schur, k)):
                self._inverse_diagonal[offsets[k] : offsets[k + 1]] = 0
                if len((movers := cells(schur.rows, k, schur.size, 2)).first):
                    self._factors.append(LaplacianFactor(movers, schur.size, None))
        for j, k in combinations(range(len(levels)), 2) if complete else ():
            rows = sort_rows(codes[j + 1], levels[j], [codes[k + 1]], [offsets[k]], weights)
            pairs = cells(rows, 0, schur.size, 0)
            self._factors.append(LaplacianFactor(pairs, schur.size, offsets[j]))

    def __call__(self, residual: Floats) -> Floats:
        """The next call overwrites the result."""
        scale_rows(residual, self._inverse_diagonal, self._solution)
        for factor in self._factors:
            factor.add_solution(residual, self._solution)
        return self._solution


def _has_few_movers(schur: Schur, effect: int) -> bool:
    middle = max(len(schur.rows.starts) - _SAMPLED_LEVELS, 0) // 2
    starts = schur.rows.starts[middle : middle + _SAMPLED_LEVELS + 1]
    movers = cells(schur.rows._replace(starts=starts), effect, schur.size, 2)
    return bool(len(movers.first) < _SPARSE * (starts[-1] - starts[0]))
