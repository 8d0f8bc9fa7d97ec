"""A prediction as the average plus one contribution for each column of the table.

The contributions are Shapley values, with the training rows as the background (Lundberg and Lee,
2017). A term's are linear in the products of some of its factors, so each column's contribution is
an equation of its own, and the summary has the means that it takes.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from leastwise.design.design import Design
from leastwise.design.encoder import Encoder
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.design.terms import IS_MISSING, Term
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.reading.term_moments import TermMoments
from leastwise.kernels.arrays import Floats

_CONSTANT = Term()


class Share(NamedTuple):
    """What the terms add to one column's contribution."""

    encoder: Encoder
    coef: Floats
    constant: float


def explained_columns(schema: Schema) -> list[str]:
    features = (v for v in schema.features if v.name not in schema.instruments)
    return [column.name for column in schema.columns_to_predict(features)]


class Contributions:
    """`average` and `shares` are on the scale that was fitted."""

    def __init__(self, equation: Equation, seen: TermMoments) -> None:
        design, self._columns = equation.design, explained_columns(equation.design.schema)
        self._equation, means = equation, _Means(design, seen)
        constant = equation.effects.constant if equation.effects else equation.intercept
        parts = (equation.coef * [*map(means.of, design.terms)]).tolist()
        self.average = math.fsum([constant, *parts])
        shares = defaultdict[str, dict[Term, float]](lambda: defaultdict(float))
        for term, coef in zip(design.terms, equation.coef.tolist(), strict=True):
            for column, part, factor in _shapley(term, design, means):
                shares[column][part] += coef * factor
        self.shares = {}
        for column, terms in shares.items():
            constant = terms.pop(_CONSTANT)
            encoder = design.encoder_of([*terms])
            self.shares[column] = Share(encoder, np.array([*terms.values()]), constant)

    @np.errstate(all="ignore")
    def of(self, rows: Rows, predictions: Floats) -> list[Floats]:
        """The average, and then each column's contribution. NaN where there is no prediction."""
        equation, parts = self._equation, {name: np.zeros(len(rows)) for name in self._columns}
        for name, (encoder, coef, constant) in self.shares.items():
            parts[name] += encoder.combine(rows, coef, equation.shares) + constant
        for names, values in self._absorbed(rows):
            for name in names:
                parts[name] += values / len(names)
        average, scale = self.average, np.ones(len(rows))
        if equation.design.schema.target.is_log:
            scale = _logarithmic_mean(average, sum(parts.values(), np.full(len(rows), average)))
            average = float(np.exp(average))
        blank = np.where(np.isnan(predictions), np.nan, 0.0)
        return [average + blank, *(part * scale + blank for part in parts.values())]

    def _absorbed(self, rows: Rows) -> Iterator[tuple[tuple[str, ...], Floats]]:
        """Each effect's columns and values, whose mean is zero."""
        if not (effects := (equation := self._equation).effects):
            return
        for levels, values in zip(effects.levels, effects.each(rows), strict=True):
            if equation.for_new_levels:  # which estimates the effect from the terms that it spans
                values = values + (equation.linear(rows) - equation.with_effects(rows))
            yield levels.index.names, values


def _logarithmic_mean(log_a: float, log_b: Floats) -> Floats:
    """(b − a) / (log b − log a). It turns parts of the one difference into parts of the other, as
    in the log-mean Divisia index (Ang, 2005)."""
    gap = -np.abs(log_b - log_a)
    return np.exp(np.maximum(log_a, log_b)) * np.where(gap < 0, np.expm1(gap) / gap, 1.0)


def _shapley(term: Term, design: Design, means: "_Means") -> Iterator[tuple[str, Term, float]]:
    """A column's share of the term is the sum of these parts of it, each times its factor.

    The factors that read the same columns are one player, whose share those columns split evenly.
    A coalition is worth its factors' product in the row, times the mean of the others' product.
    """
    names = [name for name, _ in (*term.powers, *term.levels)]
    player_of = {n: frozenset(design.schema.feature[n].expression.columns) for n in names}
    players = [*dict.fromkeys(player_of.values())]
    for size in range(len(players) + 1):
        for coalition in combinations(players, size):
            inside = {name for name in names if player_of[name] in coalition}
            mean = means.of(_only(term, {*names} - inside))
            for player in players:
                is_in = player in coalition
                orders = len(players) * math.comb(len(players) - 1, size - is_in)
                for column in sorted(player):
                    factor = (mean if is_in else -mean) / orders / len(player)
                    yield column, _only(term, inside), factor


def _only(term: Term, names: set[str]) -> Term:
    return Term(
        tuple(power for power in term.powers if power[0] in names),
        tuple(level for level in term.levels if level[0] in names),
    )


class _Means:
    """Of terms and their parts, over the training rows, with their weights and filled gaps."""

    def __init__(self, design: Design, seen: TermMoments) -> None:
        self._design = design
        known = defaultdict[object, float](float)
        if seen.moments and (own := seen.moments_of(design)):
            for term, mean in zip(design.by_level(seen.terms), seen.moments.mean, strict=False):
                if not term.powers:
                    known[_unordered(term)] += float(mean)
            known.update(zip(map(_unordered, design.terms), own.mean.tolist(), strict=False))
        self._known: Mapping[object, float] = dict(known)

    def of(self, term: Term) -> float:
        """Where the summary lacks a product, its factors are taken to be independent."""
        if (known := self._known.get(_unordered(term))) is not None:
            return known
        design, rows = self._design, self._design.census.rows
        if len(term.powers) + len(term.levels) != 1:
            names = (name for name, _ in (*term.powers, *term.levels))
            return math.prod(self.of(_only(term, {name})) for name in names)
        if term.levels:
            ((name, level),) = term.levels
            return design.levels[name][level].rows / rows
        ((name, power),) = term.powers
        if power == IS_MISSING:
            return design.census.numbers[name].missing / rows
        return (design.means[name] + design.shifts.get(name, 0.0)) ** power


def _unordered(term: Term) -> object:
    return frozenset(term.powers), frozenset(term.levels)
