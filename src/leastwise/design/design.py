"""The terms of a model, given the rows that it learns from."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import product, starmap
from typing import Any

import numpy as np

from leastwise.design.census import Census, Spread
from leastwise.design.encoder import Encoder
from leastwise.design.formula.functions import INDICATORS
from leastwise.design.levels import base_of, levels_of
from leastwise.design.names import unique_names
from leastwise.design.origins import Expansion, Span
from leastwise.design.schema import Schema
from leastwise.design.terms import IS_MISSING, Term
from leastwise.design.variables import Block, Powers
from leastwise.kernels.arrays import Floats
from leastwise.kernels.caching import cached_property
from leastwise.kernels.double_double import DoubleDouble

FAR = 10  # times its range: a mean this far from zero makes the zero arbitrary


def is_distant(spread: Spread, origin: float) -> bool:
    return abs(origin + spread.mean) > FAR * (spread.high - spread.low)


class Design:
    """Levels are measured against a base, and gaps take the mean.

    The terms are fitted with each number measured from its origin, and reported from zero. A
    penalty or a descent depends on the origin, so then they are fitted `as_named`, but for the
    products of dates and the like, which are taken about their means.
    """

    def __init__(
        self, schema: Schema, census: Census, as_named: bool = False, every_level: bool = False
    ) -> None:
        self.schema, self.census = schema, census
        self.levels = {
            name: levels_of(schema, name, census.spellings[name])
            for name in schema.feature
            if name in census.spellings
        }
        self.base = {name: base_of(schema, name, levels) for name, levels in self.levels.items()}
        self.means = {name: spread.mean for name, spread in census.numbers.items()}
        self.spellings = {name: schema.spelling_of(name) for name in self.levels}
        self.combinations = {
            names: self._levels_of(names, seen) for names, seen in census.combinations.items()
        }
        self.blocks = schema.blocks
        if every_level:
            self.blocks = tuple(
                Block(powers, tuple((name, False) for name, _ in categories))
                for powers, categories in schema.blocks
            )
        self.terms = list(self._terms())
        self.shifts = self._shifts() if as_named else {}

    @cached_property
    def encoder(self) -> Encoder:
        return self.encoder_of(self.terms)

    def encoder_of(self, terms: Sequence[Term]) -> Encoder:
        return Encoder(terms, self.means, self.spellings, self.shifts)

    def varies(self, name: str) -> bool:
        if name in self.levels:
            return len(self.levels[name]) > 1
        return self.census.numbers[name].low < self.census.numbers[name].high

    def _levels_of(
        self, names: Sequence[str], seen: frozenset[tuple[str, ...]]
    ) -> set[tuple[str, ...]]:
        return {
            tuple(self.spellings[n].level(text) for n, text in zip(names, texts, strict=True))
            for texts in seen
        }

    def _terms(self) -> Iterator[Term]:
        """Unless a formula asks for it, a constant has no term until more rows make it vary."""
        last = self._last_blocks_with_gaps()
        marked = set()  # the columns whose gaps have a term
        for i, (powers, categories) in enumerate(self.blocks):
            if self.schema.formula or all(self.varies(name) for name, _ in powers):
                yield from self._with_levels(powers, categories) if categories else [Term(powers)]
            for name, _ in powers:
                if last.get(name) != i:
                    continue
                if (columns := self.schema.feature[name].expression.columns) not in marked:
                    marked.add(columns)
                    yield Term(((name, IS_MISSING),))

    def _last_blocks_with_gaps(self) -> dict[str, int]:
        """For each number that has both gaps and values, the block that its gaps' term follows:
        the last that is the number alone, or else the last that has it."""
        spreads = self.census.numbers.items()
        if not (names := {name for name, spread in spreads if spread.missing and spread.weight}):
            return {}
        blocks = [*enumerate(self.blocks)]
        alone = [(i, b) for i, b in blocks if len(b.powers) == 1 and not b.categories]
        return {name: i for i, b in blocks + alone for name, _ in b.powers if name in names}

    def _with_levels(self, powers: Powers, categories: Sequence[tuple[str, bool]]) -> list[Term]:
        names = tuple([name for name, _ in categories])
        bases = {(name, self.base[name]) for name, drops in categories if drops}
        paired = [tuple(zip(names, levels, strict=True)) for levels in self._combinations(names)]
        return [Term(powers, pairs) for pairs in paired if bases.isdisjoint(pairs)]

    def _combinations(self, names: tuple[str, ...]) -> list[tuple[str, ...]]:
        if len(names) < 2:
            return list(product(*(self.levels[name] for name in names)))
        places = [{level: i for i, level in enumerate(self.levels[name])} for name in names]
        return sorted(
            self.combinations[names], key=lambda levels: [*map(dict.__getitem__, places, levels)]
        )

    def is_far(self, name: str) -> bool:
        """Whether a number's zero is arbitrary, as a date's is."""
        variable, spread = self.schema.feature[name], self.census.numbers[name]
        return is_distant(spread, variable.origin) or self.schema.kind_of(variable) == "date"

    def depends_on_origin(self, name: str) -> bool:
        """Whether a penalty would change with this number's origin."""
        return name in self._multiplied or not self.schema.intercept

    @cached_property
    def _multiplied(self) -> set[str]:
        return {name for term in self.terms if term.degree > 1 for name, _ in term.powers}

    def _shifts(self) -> dict[str, float]:
        shifts = {}
        for name, variable in self.schema.feature.items():
            if variable.origin and self.depends_on_origin(name):
                mean = self.means[name]
                shifts[name] = (
                    -mean if self.is_far(name) and self.schema.intercept else variable.origin
                )
        return shifts

    @cached_property
    def names(self) -> list[str]:
        """What each term is called: ``bmi^2``, ``smoker=yes``, ``bmi:smoker=yes``."""

        def number(name: str, power: int) -> str:
            if power == IS_MISSING:
                variable = self.schema.feature[name]
                columns = variable.expression.columns
                return f"{columns[0] if len(columns) == 1 else name} (missing)"
            return name if power == 1 else f"{name}^{power}"

        def called(term: Term) -> str:
            return ":".join([*starmap(number, term.powers), *starmap(self.level_name, term.levels)])

        return unique_names([*map(called, self.terms)])

    @cached_property
    def indicators(self) -> dict[int, int]:
        """From each term with levels or gaps in it to the term that is those alone, if any is."""
        positions = {term: position for position, term in enumerate(self.terms)}
        alone = (term.indicator for term in self.terms)
        found = {j: positions[term] for j, term in enumerate(alone) if term in positions}
        flags = (v.name for v in self.schema.features if v.expression.function in INDICATORS)
        flagged = (positions.get(Term(((name, 1),))) for name in flags)
        return found | {j: j for j in flagged if j is not None}

    def level_name(self, name: str, level: str) -> str:
        """``region=southeast``."""
        return f"{name}={self.levels[name][level].shown}" if level else f"{name} (missing)"

    def by_level(self, ingredients: Sequence[Term]) -> list[Term]:
        """A summary's terms, with levels in place of their spellings."""
        if all(rule.is_literal for rule in self.spellings.values()):
            return [*ingredients]
        return [
            Term(powers, tuple([(name, self.spellings[name].level(text)) for name, text in texts]))
            for powers, texts in ingredients
        ]

    def recipe(self, ingredients: Sequence[Term]) -> Floats:
        """The matrix that makes these terms, before any shift, from a summary's `by_level`.

        It adds up the spellings of a level, and moves gaps from their placeholder to the mean.
        """

        def correction(name: str, power: int) -> float:
            return self.means[name] ** power - self.schema.feature[name].placeholder ** power

        matrix = np.zeros((len(ingredients), len(self.terms)))
        for position, factors in enumerate(self.recipes(ingredients, correction)):
            matrix[[*factors], position] = [*factors.values()]
        return matrix

    def recipes(
        self, ingredients: Sequence[Term], correction: Callable[[str, int], Any]
    ) -> Iterator[dict[int, Any]]:
        """For each term, the factor of each ingredient in it. A gap in a power of a number gets
        its `correction`."""
        positions: dict[Term, list[int]] = {}
        for position, term in enumerate(ingredients):
            positions.setdefault(term, []).append(position)
        for term in self.terms:
            factors = {}
            for taken in product(*(dict.fromkeys([k, IS_MISSING]) for _, k in term.powers)):
                pairs = [*zip(term.powers, taken, strict=True)]
                part = Term(tuple((name, k) for (name, _), k in pairs), term.levels)
                for position in positions.get(part, []):
                    factors[position] = math.prod(correction(*p) for p, k in pairs if k != p[1])
            yield factors

    @cached_property
    def origins(self) -> dict[str, float]:
        """What the fitted terms measure each number from, where that is not zero."""
        origins = {v.name: v.origin - self.shifts.get(v.name, 0.0) for v in self.schema.features}
        return {name: origin for name, origin in origins.items() if origin}

    def gains(self, shifts: Mapping[str, float]) -> dict[int, Expansion]:
        """What each term gains from the others and the constant when its numbers are shifted."""
        levels = {
            name: sorted(seen, key=self.base[name].__ne__) for name, seen in self.levels.items()
        }
        span = Span(self.blocks, self.terms, self.schema.intercept, levels)
        gains = span.shifted(shifts, self.terms)
        if gains is None:
            raise ValueError("its origins change the model")
        return gains

    def shift_matrix(self, shifts: Mapping[str, float]) -> DoubleDouble:
        """M such that [1, terms] @ M is [1, terms] with `shifts` added to the numbers."""
        matrix = DoubleDouble.of(np.eye(len(self.terms) + 1))
        for column, gain in self.gains(shifts).items():
            for row, value in gain.items():
                matrix.parts[:, row, column] = float(value), float(value - Fraction(float(value)))
        return matrix

    def reported(self, line: DoubleDouble) -> Floats:
        """The intercept and coefficients in the user's units, from those that were fitted."""
        changed: dict[int, Fraction] = {}

        def exact(position: int) -> Fraction:
            return sum(map(Fraction, line.parts[:, position].tolist()), Fraction(0))

        for column, gain in self.gains({n: -origin for n, origin in self.origins.items()}).items():
            for row, value in gain.items():
                changed[row] = changed.get(row, exact(row)) + value * exact(column)
        values = line.hi.copy()
        values[list(changed)] = [*map(float, changed.values())]
        return values
