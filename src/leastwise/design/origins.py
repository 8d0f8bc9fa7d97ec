"""Moving the origin of a number. With an intercept and x, (x − c)² spans what x² does.

So a model is fitted about origins near its values, where powers and products are far from
collinear, and its coefficients are then expanded by the binomial theorem, in exact fractions.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import product

from leastwise.design.schema import Schema
from leastwise.design.terms import IS_MISSING, Term
from leastwise.design.variables import Block, Variable

Expansion = dict[int, Fraction]
"""A combination of the terms, by position from 1. Position 0 is the constant."""


class Span:
    """What the terms of some blocks can add up to. `levels` has each category's base first."""

    def __init__(
        self,
        blocks: Iterable[Block],
        terms: Sequence[Term],
        intercept: bool,
        levels: Mapping[str, Sequence[str]],
    ) -> None:
        self._levels = levels
        self._position = {term: j for j, term in enumerate(terms, 1)} | {Term(): 0}
        self._blocks: dict[object, list[dict[str, bool]]] = {(): [{}] * intercept}
        for block in blocks:
            self._blocks.setdefault(block.powers, []).append(dict(block.categories))

    def shifted(
        self, shifts: Mapping[str, float], terms: Iterable[Term]
    ) -> dict[int, Expansion] | None:
        """What each term gains when its numbers are shifted; None if that leaves the span."""
        gains: dict[int, Expansion] = {}
        for term in terms:
            powers, levels = term
            ranges = [
                range(k, -1, -1) if k != IS_MISSING and shifts.get(name) else [k]
                for name, k in powers
            ]
            for kept in list(product(*ranges))[1:]:
                factor, lower = Fraction(1), []
                for (name, k), j in zip(powers, kept, strict=True):
                    factor *= math.comb(k, j) * Fraction(shifts.get(name, 0)) ** (k - j)
                    lower += [(name, j)] * bool(j)
                if (parts := self._express(Term(tuple(lower), levels))) is None:
                    return None
                _add(gains.setdefault(self._position[term], {}), parts, factor)
        return gains

    def _express(self, term: Term) -> Expansion | None:
        given = dict(term.levels)
        for coding in self._blocks.get(term.powers, ()):
            if coding.keys() == given.keys():
                for name, drops_base in coding.items():
                    base, *others = self._levels[name]
                    if drops_base and given[name] == base:  # it is what the others leave over
                        rest = tuple(pair for pair in term.levels if pair[0] != name)
                        parts = [(term._replace(levels=rest), 1)]
                        parts += [(self._at(term, given | {name: level}), -1) for level in others]
                        return self._sum(parts)
                position = self._position.get(
                    self._at(term, {name: given[name] for name in coding})
                )
                return {} if position is None else {position: Fraction(1)}  # absent, so all zeros
        for coding in self._blocks.get(term.powers, ()):
            extra = coding.keys() - given.keys()
            is_whole = not any(coding[name] for name in extra)
            if (
                given.keys() < coding.keys()
                and is_whole
                and not any(coding[n] and given[n] == self._levels[n][0] for n in given)
            ):
                choices = product(*([given[n]] if n in given else self._levels[n] for n in coding))
                return self._sum(
                    (self._at(term, dict(zip(coding, c, strict=True))), 1) for c in choices
                )
        return None

    @staticmethod
    def _at(term: Term, levels: Mapping[str, str]) -> Term:
        return term._replace(levels=tuple(levels.items()))

    def _sum(self, parts: Iterable[tuple[Term, int]]) -> Expansion | None:
        total: Expansion = {}
        for term, sign in parts:
            if (expansion := self._express(term)) is None:
                return None
            _add(total, expansion, sign)
        return total


def _add(total: Expansion, part: Expansion, factor: Fraction | int) -> None:
    for position, value in part.items():
        total[position] = total.get(position, Fraction(0)) + factor * value


def movable(blocks: Sequence[Block], intercept: bool, names: Iterable[str]) -> list[str]:
    """The numbers whose origin does not change the model. Two levels stand in for any number."""
    levels = {name: ("base", "other") for block in blocks for name, _ in block.categories}
    terms = [
        Term(block.powers, combination)
        for block in blocks
        for combination in product(
            *([(n, level) for level in levels[n][drops:]] for n, drops in block.categories)
        )
    ]
    by_number: dict[str, list[Term]] = {}
    for term in terms:
        for name, _ in term.powers:
            by_number.setdefault(name, []).append(term)
    span = Span(blocks, terms, intercept, levels)
    return [
        name for name in names if span.shifted({name: 1.0}, by_number.get(name, [])) is not None
    ]


def without_shared_origins(schema: Schema) -> Schema:
    """But for those that columns are read from. The first rows' would round rows far from them."""

    def as_read(variable: Variable) -> Variable:
        origin = schema.column[variable.column].origin if variable.column else 0.0
        if variable.origin in (0, origin):
            return variable
        placeholder = variable.placeholder + variable.origin - origin
        return replace(variable, origin=origin, placeholder=placeholder)

    return replace(schema, features=tuple(map(as_read, schema.features)))


def movable_in(schema: Schema, names: Iterable[str]) -> list[str]:
    """The same for a model, whose first stages must not change either."""
    names = movable(schema.blocks, schema.intercept, names)
    return movable(schema.first_stage, schema.intercept, names) if schema.first_stage else names
