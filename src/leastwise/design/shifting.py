"""Origins that differ from one fit to the next, as those of groups and of windows do."""

import operator
from collections.abc import Mapping
from functools import reduce

import numpy as np

from leastwise.design.design import Design
from leastwise.design.origins import movable_in
from leastwise.design.schema import Schema
from leastwise.design.terms import Term
from leastwise.kernels.double_double import DoubleDouble


def needing_origins(schema: Schema) -> list[str]:
    """The numbers in powers and products; and all, where levels stand in for an intercept."""
    multiplied = {
        name
        for powers, categories in schema.blocks
        for name, power in powers
        if power > 1 or len(powers) > 1 or categories or not schema.intercept
    }
    plain = (v.name for v in schema.features if not v.expression.spline)
    return movable_in(schema, [name for name in plain if name in multiplied])


class Shifting:
    """`Design.shift_matrix` for shifts that differ from fit to fit. By the binomial theorem,
    an entry is that for shifts of 1, times a power of each shift."""

    def __init__(self, design: Design, names: list[str]) -> None:
        self._unit = design.shift_matrix(dict.fromkeys(names, 1.0)).hi
        self._first = 1 - design.schema.intercept
        self._powers = [dict(term.powers) for term in (Term(), *design.terms)]

    def columns(self, shifts: Mapping[str, DoubleDouble]) -> list[dict[int, DoubleDouble | int]]:
        """Each shifted term as a sum over the constant and the terms."""

        def factor(row: int, column: int) -> DoubleDouble | int:
            ours, theirs = self._powers[column], self._powers[row]
            lost = [s for n, s in shifts.items() for _ in range(theirs.get(n, 0), ours.get(n, 0))]
            return reduce(operator.mul, [*lost, self._unit[row, column]]) if lost else 1

        return [
            {row: factor(row, column) for row in np.flatnonzero(self._unit[:, column]).tolist()}
            for column in range(len(self._unit))
        ]

    def matrices(self, shifts: Mapping[str, DoubleDouble], fits: int) -> DoubleDouble:
        """(terms, terms, fits): those columns, with the constant only if it is fitted."""
        matrix = DoubleDouble(np.zeros((2, *self._unit.shape, fits)))
        for column, factors in enumerate(self.columns(shifts)):
            for row, factor in factors.items():
                matrix[row, column] += factor
        return matrix[self._first :, self._first :]
