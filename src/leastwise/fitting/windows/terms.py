"""The terms that every window fits, and their values. Nothing in them is learned from the rows."""

from dataclasses import replace

import numpy as np

from leastwise.design import splines
from leastwise.design.census import Census, Spread
from leastwise.design.design import Design
from leastwise.design.origins import without_shared_origins
from leastwise.design.rows import Mask, Rows
from leastwise.design.rules import without_rule
from leastwise.design.schema import Schema
from leastwise.design.terms import Term
from leastwise.design.variables import Powers
from leastwise.errors import InputError
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.spellings import with_levels_settled
from leastwise.fitting.tables.term_moments import TermMoments
from leastwise.fitting.tables.training import require_bases
from leastwise.inference.tabulate import INTERCEPT
from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats
from leastwise.matrices.columns import EXACT, FLOAT32_RESOLUTION, FLOAT64_RESOLUTION, WHOLE
from leastwise.moments.noise import could_hide_whole_numbers
from leastwise.solvers.method import Method
from leastwise.wording import option

MOST_TERMS = 100
_LARGEST_SQUARE = 1e290  # weighted, with room to add up the rows


def require_fixed_knots(schema: Schema) -> None:
    for variable in schema.features:
        if (spline := variable.expression.spline) and not splines.is_learned(spline):
            raise InputError(
                f"{variable.name.rpartition('[')[0]} would place its knots by looking at later "
                "rows. Give them all, as in bs(x, knots=[10, 20], Boundary.knots=[0, 100])."
            )


class WindowTerms:
    """A `census` tells the levels. Only a number in a product is measured from an origin, and the
    product is taken to 32 digits, since most windows are far from any one origin."""

    def __init__(self, schema: Schema, census: Census) -> None:
        numbers = {v.name: Spread(weight=1.0) for v in schema.features if not v.is_category}
        census = replace(census, numbers=numbers)
        for name in (v.name for v in schema.features if v.is_category):
            if name not in census.spellings:
                raise InputError("No row has a value in every column of the formula.")
        schema = with_levels_settled(schema, TermMoments(census))
        multiplied = {
            name
            for powers, categories in schema.blocks
            for name, power in powers
            if power + len(powers) + len(categories) > 2
        }
        pairs = list(zip(schema.features, without_shared_origins(schema).features, strict=True))
        features = tuple(moved if moved.name in multiplied else read for moved, read in pairs)
        self._shifts = {v.name: read.origin - v.origin for v, read in pairs if v.name in multiplied}
        self.schema = replace(schema, features=features)
        self._design = design = Design(self.schema, census)
        require_bases(Fit(Method(), None, design=design))
        if len(design.terms) > MOST_TERMS:
            raise InputError(
                f"A window's fit has at most {MOST_TERMS} terms, and this has "
                f"{len(design.terms):,}. For a fit to each level, use {option('by')}."
            )
        self.names = [INTERCEPT] * schema.intercept + design.names
        self.shape = (1 + bool(multiplied), len(design.terms) + 2)
        """That of a `Series`' values, but for the rows."""
        target = Term(((schema.target.name, 1),))
        self.resolution = np.array([[self._resolution(t.powers)] for t in (*design.terms, target)])
        self.combinations = None
        """The terms measured from zero, in those that are fitted, if they differ."""
        if origins := {name: -origin for name, origin in design.origins.items()}:
            start = 1 - schema.intercept
            self.combinations = design.shift_matrix(origins)[start:, start:]

    def _resolution(self, powers: Powers) -> float:
        """The relative rounding error of a term's values, from its columns' types."""
        variables = [self.schema.feature.get(name, self.schema.target) for name, _ in powers]
        columns = self.schema.columns_of(variables)
        if any(column.float32 for column in columns):
            return FLOAT32_RESOLUTION * sum(power for _, power in powers)
        if not (variables and all(variable.column for variable in variables)):
            return FLOAT64_RESOLUTION
        if all(c.whole and could_hide_whole_numbers(abs(c.typical), EXACT) for c in columns):
            return WHOLE if sum(power for _, power in powers) == 1 else EXACT
        return EXACT if all(column.kind == "date" for column in columns) else FLOAT64_RESOLUTION

    def write(self, rows: Rows, usable: Mask, values: Floats) -> Mask:
        """Fill a `Series`' values from rows with no shared origin. Returns those with all terms."""
        design, weights = self._design, rows.weights(self.schema)
        has_terms = ~rows.in_any(without_rule(design, rows).values())
        if design.levels:
            ones = dict.fromkeys(rows.numbers, np.ones(len(rows)))
            indicators = design.encoder.matrix(replace(rows, numbers=ones)).T
        values[0, 0] = 1.0 if weights is None else weights
        values[0, -1] = rows.numbers[self.schema.target.name]
        values[1:] = 0.0
        for j, term in enumerate(design.terms):
            values[:, j + 1] = self._product(rows, term.powers)[: len(values)]
            if term.levels:
                values[:, j + 1] *= indicators[j]
        if not has_terms.all():
            values[:, :, ~has_terms] = 0.0
        if not usable.all():
            values[0, 0, ~usable] = values[0, -1, ~usable] = 0.0
        if len(values) > 1 or weights is not None:
            _require_in_range(values[0])
        return has_terms

    @np.errstate(all="ignore")
    def _product(self, rows: Rows, powers: Powers) -> Floats:
        """(parts, rows), or a shape that broadcasts to it."""
        if len(powers) == 1 and self.shape[0] == 1:
            return rows.numbers[powers[0][0]][None]
        product: rounding.Pair = (np.ones(1), np.zeros(1))
        for name, power in powers:
            factor = rounding.add(rows.numbers[name], 0.0, self._shifts.get(name, 0.0), 0.0)
            for _ in range(power):
                product = rounding.add_product(0.0, 0.0, *product, *factor)
        return np.array(product)


@np.errstate(over="ignore", invalid="ignore")
def _require_in_range(values: Floats) -> None:
    peak = np.abs(values[1:]).max(initial=0.0)
    if not peak * peak * values[0].max(initial=1.0) < _LARGEST_SQUARE:
        raise InputError(
            "The weighted squares of some terms are too large for 64-bit numbers. "
            "Use lower powers, or rescale the largest columns."
        )
