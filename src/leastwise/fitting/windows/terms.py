"""The terms that every window fits, and their values. Nothing in them is learned from the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.design import limits, splines
from leastwise.design.census import Census, Spread
from leastwise.design.design import Design
from leastwise.design.rows import Mask, Rows
from leastwise.design.rules import without_rule
from leastwise.design.schema import Schema
from leastwise.design.shifting import Shifting, needing_origins
from leastwise.design.terms import Term
from leastwise.design.variables import Powers, Variable
from leastwise.errors import InputError
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.reading.resolutions import term_resolutions
from leastwise.fitting.tables.reading.spellings import with_levels_settled
from leastwise.fitting.tables.reading.term_moments import (
    SQUARES_TOO_LARGE,
    TermMoments,
)
from leastwise.fitting.tables.training import require_bases
from leastwise.inference.tabulate import INTERCEPT
from leastwise.kernels import rounding
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.caching import cached_property
from leastwise.kernels.double_double import DoubleDouble, row_seconds
from leastwise.kernels.jit import across, optional_kernel
from leastwise.matrices.columns import EXACT, FLOAT32_RESOLUTION, FLOAT64_RESOLUTION, WHOLE
from leastwise.moments.noise import could_hide_whole_numbers
from leastwise.moments.stacks.stack import MomentStack
from leastwise.solvers.exact.stacked import StackSolution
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


def _too_many_terms(count: str) -> InputError:
    return InputError(
        f"A window's fit has at most {MOST_TERMS} terms, and this has {count}. For a fit to each "
        f"level, use {option('by')}."
    )


class WindowTerms:
    """A `census` tells the levels. A power or a product is nearly collinear with its factors unless
    they are measured from near their values, so each window has origins of its own for those."""

    def __init__(self, schema: Schema, census: Census) -> None:
        numbers = {v.name: Spread(weight=1.0) for v in schema.features if not v.is_category}
        census = replace(census, numbers=numbers)
        for name in (v.name for v in schema.features if v.is_category):
            if name not in census.spellings:
                raise InputError("No row has a value in every column of the formula.")
        if (most := max(map(len, census.combinations.values()), default=0)) > limits.TERMS:
            raise _too_many_terms(f"{most:,} combinations of levels")  # before they are listed
        self.schema = schema = with_levels_settled(schema, TermMoments(census))
        self._design = design = Design(schema, census)
        require_bases(Fit(Method(), None, design=design))
        if len(design.terms) > MOST_TERMS:
            raise _too_many_terms(f"{len(design.terms):,}")
        self.names = [INTERCEPT] * schema.intercept + design.names
        moved = needing_origins(schema)
        self._terms = [*dict.fromkeys([*design.terms, *map(Term.of, numbers if moved else ())])]
        self.moved = {name: 1 + self._terms.index(Term.of(name)) for name in moved}
        """The numbers that need origins, and their columns in a `Series`' values."""
        has_products = any(sum(power for _, power in t.powers) > 1 for t in self._terms)
        self.shape = (1 + bool(moved or has_products), len(self._terms) + 2)
        """That of a `Series`' values, but for the rows."""
        terms = (*self._terms, Term.of(schema.target.name))
        self.resolution = np.array([[self._resolution(term.powers)] for term in terms])
        self._shifted = [*dict.fromkeys([*moved, *design.origins])]
        self._shifting = Shifting(design, self._shifted)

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
        """Fill a `Series`' values from rows, and return those with all terms. A product still
        lacks its `moved` factors, which `measured` gives it."""
        design, weights = self._design, rows.weights(self.schema)
        has_terms = ~rows.in_any(without_rule(design, rows).values())
        if design.levels:
            ones = dict.fromkeys(rows.numbers, np.ones(len(rows)))
            indicators = design.encoder.matrix(replace(rows, numbers=ones)).T
        values[0, 0] = 1.0 if weights is None else weights
        values[0, -1] = rows.numbers[self.schema.target.name]
        values[1:] = 0.0
        for j, term in enumerate(self._terms):
            powers = tuple(each for each in term.powers if term.alone or each[0] not in self.moved)
            product = self._product(rows, powers)[: len(values)]
            values[: len(product), j + 1] = product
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
        """(1 or 2 parts, rows), or a shape that broadcasts to it."""
        if [power for _, power in powers] == [1]:
            return rows.numbers[powers[0][0]][None]
        product: rounding.Pair = (np.ones(1), np.zeros(1))
        for name, power in powers:
            for _ in range(power):
                product = rounding.add_product(0.0, 0.0, *product, rows.numbers[name], 0.0)
        return np.array(product)

    def measured(self, values: Floats, origins: Floats) -> Floats:
        """A `Series`' values, with each row's `moved` numbers measured from its origins."""
        if not self.moved:
            return values
        values, origins = np.ascontiguousarray(values), np.ascontiguousarray(origins)
        measured = values.copy()
        _multiply_by_moved(values[0], origins, self._moved_factors, measured)
        _require_in_range(measured[0])
        return measured

    @cached_property
    def _moved_factors(self) -> Indices:
        """For each factor that `write` leaves out: its term's column, its own, and its origin's."""
        origin = {name: k for k, name in enumerate(self.moved)}
        return np.array([
            (j, self.moved[name], origin[name])
            for j, term in enumerate(self._terms, 1)
            for name, power in term.powers
            for _ in range(power * (name in origin))
        ], np.intp)  # fmt: skip

    def solve(self, stack: MomentStack, origins: Floats) -> StackSolution:
        """Summaries of values that were `measured` from these origins."""
        design, method = self._design, Method(fit_intercept=self.schema.intercept)
        if not self.moved:
            return StackSolution(stack, method, None, self._to_zero)
        own, mean, variance = dict(zip(self.moved, origins, strict=True)), stack.mean, stack.spread
        variance /= stack.weight

        def measures(variable: Variable) -> tuple[Any, Any, Any]:
            j = self._terms.index(Term.of(variable.name))
            return variable.origin + own.get(variable.name, 0.0), mean[j], variance[j]

        stack = stack.select(range(len(design.terms)))
        resolution = term_resolutions(design, stack.resolution, measures, self.moved)
        stack = replace(stack, resolution=np.nan_to_num(resolution))
        back = {
            name: DoubleDouble.of(-design.origins.get(name, 0.0)) - own.get(name, 0.0)
            for name in self._shifted
        }
        return StackSolution(stack, method, None, self._shifting.matrices(back, len(stack)))

    @cached_property
    def _to_zero(self) -> DoubleDouble | None:
        """The terms measured from zero, in those that are fitted, if all windows share origins."""
        back = {name: -origin for name, origin in self._design.origins.items()}
        first = 1 - self.schema.intercept
        return self._design.shift_matrix(back)[first:, first:] if back else None


@optional_kernel(lambda values, origins, factors, out: row_seconds(len(factors), out.shape[2]))
def _multiply_by_moved(values: Floats, origins: Floats, factors: Indices, out: Floats) -> None:
    """A moved number that is a term by itself is replaced."""
    for f in range(len(factors)):
        j, number, origin = factors[f, 0], factors[f, 1], factors[f, 2]
        if j == number:
            out[0, j].fill(1.0)
        for s in across(0, out.shape[2]):
            hi, lo = rounding.add(values[number, s], 0.0, -origins[origin, s], 0.0)
            out[0, j, s], out[1, j, s] = rounding.add_product(
                0.0, 0.0, out[0, j, s], out[1, j, s], hi, lo
            )


@np.errstate(over="ignore", invalid="ignore")
def _require_in_range(values: Floats) -> None:
    peak = np.maximum(values[1:].max(initial=0.0), -values[1:].min(initial=0.0))
    if not peak * peak * values[0].max(initial=1.0) < _LARGEST_SQUARE:
        raise InputError(SQUARES_TOO_LARGE)
