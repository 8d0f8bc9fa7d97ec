"""The terms of a model, given the rows that it learns from."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product

import numpy as np

from leastwise.design.census import Census, categories_in
from leastwise.design.names import unique_names
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Schema
from leastwise.design.terms import IS_MISSING, Encoder, Term, summary_terms
from leastwise.errors import quoted
from leastwise.kernels.arrays import Floats


class Design:
    """Levels are measured against the commonest, gaps take the mean, and constants rest."""

    def __init__(self, schema: Schema, census: Census) -> None:
        self.schema, self.census = schema, census
        self.levels = {c.name: census.levels(c) for c in schema.features if c.kind == "category"}
        self.base = {
            name: max(levels, key=lambda level: levels[level][1])
            for name, levels in self.levels.items()
        }
        self.means = {name: spread.mean for name, spread in census.numbers.items()}
        self.terms = [term for term in summary_terms(schema, census) if self._is_used(term)]
        self.encoder = Encoder(self.terms, self.means)

    def _is_used(self, term: Term) -> bool:
        for name, power in term.powers:
            spread = self.census.numbers[name]
            if power == IS_MISSING:
                return len(term.powers) == 1 and not term.levels and spread.weight > 0
            if spread.low == spread.high:
                return False
        return all(level != self.base[name] for name, level in term.levels)

    @cached_property
    def names(self) -> list[str]:
        """What each term is called: ``bmi^2``, ``smoker=yes``, ``bmi:smoker=yes``."""
        labels = {column.name: column.label for column in self.schema.features}

        def number(name: str, power: int) -> str:
            if power == IS_MISSING:
                return f"{name} (missing)"
            return labels[name] if power == 1 else f"{labels[name]}^{power}"

        return unique_names(
            [
                ":".join(
                    [number(*power) for power in term.powers]
                    + [self.level_name(*level) for level in term.levels]
                )
                for term in self.terms
            ]
        )

    def level_name(self, column: str, level: str) -> str:
        """``region=southeast``."""
        return f"{column}={self.levels[column][level][0]}" if level else f"{column} (missing)"

    def recipe(self, ingredients: Sequence[Term]) -> Floats:
        """The matrix that makes these terms from a summary's, whose gaps hold placeholders."""
        index = {term: position for position, term in enumerate(ingredients)}
        placeholders = {column.name: column.placeholder for column in self.schema.features}

        def parts(name: str, power: int) -> list[tuple[tuple[str, int], float]]:
            if power == IS_MISSING or not self.census.numbers[name].missing:
                return [((name, power), 1.0)]
            correction = self.means[name] ** power - placeholders[name] ** power
            return [((name, power), 1.0), ((name, IS_MISSING), correction)]

        matrix = np.zeros((len(ingredients), len(self.terms)))
        for position, term in enumerate(self.terms):
            for choice in product(*(parts(*power) for power in term.powers)):
                part = Term(tuple(power for power, _ in choice), term.levels)
                if part in index:
                    matrix[index[part], position] = np.prod([factor for _, factor in choice])
        return matrix

    def covers(self, other: Census) -> bool:
        """Whether there is a rule for every one of the rows that ``other`` counted."""
        for column in self.schema.features:
            if column.kind == "category":
                if not other.levels(column).keys() <= self.levels[column.name].keys():
                    return False
                continue
            ours, theirs = self.census.numbers[column.name], other.numbers[column.name]
            if (theirs.missing and not ours.missing) or (theirs.weight and not ours.weight):
                return False
        return all(seen <= self.census.combinations[i] for i, seen in other.combinations.items())

    def without_rule(self, rows: Rows) -> dict[str, Mask]:
        """The rows that the model cannot answer, by reason."""
        reasons = {}
        for column in self.schema.features:
            name = quoted(column.name)
            if column.name not in rows.numbers and column.name not in rows.labels:
                continue  # a constant, which no term needs
            if column.kind == "category":
                codes, meanings = rows.levels([column.name])
                known = self.levels[column.name]
                unseen = np.array([level not in known for (level,) in meanings], bool)
                if unseen.any():
                    blank = np.array([not level for (level,) in meanings], bool)
                    reasons[f"{name} has a level not seen in training"] = (unseen & ~blank)[codes]
                    reasons[f"{name} is missing, as it never was in training"] = (unseen & blank)[
                        codes
                    ]
                continue
            spread, gaps = self.census.numbers[column.name], np.isnan(rows.numbers[column.name])
            if self.schema.missing != "fill":
                reasons[f"{name} is missing, and such rows were left out of training"] = gaps
            elif not spread.missing:
                reasons[f"{name} is missing, as it never was in training"] = gaps
            elif not spread.weight:
                reasons[f"{name} has a value, as it never had in training"] = ~gaps
        for position, seen in self.census.combinations.items():
            categories = categories_in(self.schema.interactions[position], self.schema)
            codes, meanings = rows.levels(categories)
            unseen = np.array([levels not in seen for levels in meanings], bool)
            reasons[f"these levels of {' and '.join(categories)} never met in training"] = unseen[
                codes
            ]
        return {reason: mask for reason, mask in reasons.items() if mask.any()}
