"""A shorter way to apply the reduced equations, where most rows stay with one level.

Such as workers, firms and years, with few workers who move. Among the firms only the movers count,
and only once for each firm. The columns of the matrix for the few years are formed outright.
"""

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.solvers.absorbing.conjugate_gradients import Operator
from leastwise.solvers.absorbing.level_tables import LINE, new_table
from leastwise.solvers.absorbing.schur import Schur
from leastwise.solvers.absorbing.sorting import SortedRows

_MANY_LEVELS = 1024
_MOST_FORMED = 4 * LINE
_MOST_CELLS = 0.4  # to a row


def quickest_product(schur: Schur) -> Operator:
    """As `schur.times`."""
    many, few = schur.offsets[1], schur.size - schur.offsets[1]
    if many <= _MANY_LEVELS or few > _MOST_FORMED or schur.movers_to_a_row(1) > _MOST_CELLS:
        return schur.times
    first, second, weights = schur.movers(1)
    starts = np.append(np.flatnonzero(np.diff(first, prepend=-1)), len(first))
    rows = SortedRows(starts, second[:, None], weights)
    totals = np.add.reduceat(weights, starts[:-1])
    of_movers = Schur(rows, schur.offsets, totals, schur.other_weights)

    formed = np.empty((schur.size, few))
    for start in range(0, few, LINE):
        count, units = min(LINE, few - start), new_table(schur.size, LINE)
        units[many + start : many + start + count] = np.eye(count, LINE)
        formed[:, start : start + count] = schur.times(units)[:, :count]

    def times(effects: Floats) -> Floats:
        product = of_movers.times(effects)
        if few:
            product[:many] += formed[:many] @ effects[many:]
            product[many:] = formed.T @ effects
        return product

    return times
