"""From the groups' summaries to their lines, in the terms of one design.

This is `TermMoments.moments_of` across groups: each fills gaps with its own means, and has its own
origins. Levels and their bases are those of the whole table, so that a column means one thing.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.design.census import Spread
from leastwise.design.design import Design, is_distant
from leastwise.design.encoder import Encoder
from leastwise.design.rows import Rows
from leastwise.design.shifting import Shifting
from leastwise.design.terms import Term
from leastwise.design.variables import Variable
from leastwise.fitting.groups.absences import Absences
from leastwise.fitting.groups.census import spread_of
from leastwise.fitting.groups.origins import Offsets, moved
from leastwise.fitting.groups.summaries import Tallied
from leastwise.fitting.tables.reading.resolutions import term_resolutions
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.caching import cached_property
from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.stacks.stack import MomentStack
from leastwise.solvers.exact.stacked import StackSolution
from leastwise.solvers.method import Method


class Lines:
    """Of some groups. Nothing is worked out until it is asked for."""

    def __init__(self, design: Design, method: Method, tallied: Tallied, offsets: Offsets) -> None:
        self.design, self.tallied, self._method, self.offsets = design, tallied, method, offsets
        self._spreads: dict[str, Spread] = {}
        features = design.schema.features
        self._moved = [v.name for v in features if v.origin or v.name in offsets]

    def spread(self, name: str) -> Spread:
        if name not in self._spreads:
            self._spreads[name] = spread_of(self.tallied, name)
        return self._spreads[name]

    def _origin(self, name: str) -> Any:
        offsets = self.offsets.get(name, np.zeros(len(self.tallied.stack)))
        return self.design.schema.feature[name].origin + offsets

    @cached_property
    def _shifting(self) -> Shifting:
        return Shifting(self.design, self._moved)

    @cached_property
    def shifts(self) -> dict[str, Floats]:
        """Each group's `Design.shifts`, which a penalty depends on."""
        schema, shifts = self.design.schema, {}
        penalised = self._moved if self._method.penalty else []
        for name in filter(self.design.depends_on_origin, penalised):
            spread, origin = self.spread(name), self._origin(name)
            is_far = is_distant(spread, origin) | (schema.kind_of(schema.feature[name]) == "date")
            shifts[name] = np.where(is_far & schema.intercept, -spread.mean, origin)
        return shifts

    def in_design(self, tallied: Tallied) -> MomentStack:
        """These groups' rows, with any weights, in the terms that are fitted before any shift."""
        ingredients = self.design.by_level(tallied.terms)
        recipes = self.design.recipes(ingredients, lambda name, k: self.spread(name).mean ** k)
        return tallied.stack.transform([{j + 1: f for j, f in r.items()} for r in recipes])

    def _measures(self, variable: Variable) -> tuple[Any, Any, Any]:
        stack, j = self.tallied.stack, self.tallied.terms.index(Term.of(variable.name))
        variance = stack.triangles.hi[stack.diagonal_entries[j]] / stack.weight
        return self._origin(variable.name), self.spread(variable.name).mean, variance

    @np.errstate(all="ignore")
    def solve(self, precise: bool = False) -> StackSolution:
        stack = self.in_design(self.tallied)
        resolution = term_resolutions(self.design, stack.resolution, self._measures, self._moved)
        stack = replace(stack, resolution=np.nan_to_num(resolution))
        if self.shifts:
            shifts = {name: DoubleDouble.of(each) for name, each in self.shifts.items()}
            stack = stack.transform(self._shifting.columns(shifts)[1:])
        if self._method.penalty and (is_base := self.absences.own_bases()).any():
            stack = stack.transform([{j: 1.0 - each} for j, each in enumerate(is_base, 1)])
        return StackSolution(
            stack, self._method, self.design.indicators, self.to_zero, precise=precise
        )

    @cached_property
    def to_zero(self) -> DoubleDouble | None:
        """(terms, terms, groups): the reported terms as combinations of those that are fitted."""
        if not self._moved:
            return None
        back = {n: DoubleDouble.of(self.shifts.get(n, 0.0)) - self._origin(n) for n in self._moved}
        return self._shifting.matrices(back, len(self.tallied.stack))

    def as_summed(self, rows: Rows, codes: Indices) -> Rows:
        """Rows of these groups, measured from their origins."""
        return moved(rows, {name: each[codes] for name, each in self.offsets.items()})

    def encode(self, rows: Rows, codes: Indices) -> Floats:
        """(terms, rows), as they are fitted."""
        rows, design, fills = self.as_summed(rows, codes), self.design, dict[str, Any]()
        rows = moved(rows, {name: -each[codes] for name, each in self.shifts.items()})
        for name in design.schema.feature.keys() & rows.numbers.keys():
            if design.census.numbers[name].missing:
                fills[name] = np.add(self.spread(name).mean, self.shifts.get(name, 0.0))[codes]
        return Encoder(design.terms, fills, design.spellings).matrix(rows).T

    @cached_property
    def counts(self) -> Mapping[Term, Floats]:
        """The rows in each group that have a gap, a level, or some levels together."""
        counts: dict[Term, Floats] = {}
        tallies = self.tallied.tallies
        for term, sums in zip(self.design.by_level([*tallies]), tallies.values(), strict=True):
            if not term.alone:
                counts[term] = counts.get(term, 0.0) + sums
        return counts

    @property
    def absences(self) -> Absences:
        return Absences(self.design, self.counts, len(self.tallied.stack))
