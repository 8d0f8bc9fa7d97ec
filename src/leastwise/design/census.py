"""What some rows contain: each number's range and mean, and how often each level occurs."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from leastwise.design import limits
from leastwise.design.labels import level_of
from leastwise.design.rows import Rows
from leastwise.design.schema import Column, Schema
from leastwise.errors import InputError, quoted
from leastwise.kernels.arrays import Floats
from leastwise.wording import option


@dataclass(frozen=True)
class Spread:
    """The values of one column of numbers."""

    missing: int = 0
    weight: float = 0.0  # of the rows that have a value; the rest is 0 while it is
    mean: float = 0.0
    low: float = 0.0
    high: float = 0.0

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> "Spread":
        """The spread of values, among which NaN is missing."""
        missing, low = 0, values.min()
        if np.isnan(low):
            present = ~np.isnan(values)
            missing, values = len(values) - int(present.sum()), values[present]
            if not len(values):
                return cls(missing)
            weights, low = None if weights is None else weights[present], values.min()
        weight = len(values) if weights is None else weights.sum()
        total = values.sum() if weights is None else (values * weights).sum()
        return cls(missing, float(weight), float(total / weight), float(low), float(values.max()))

    def __add__(self, other: "Spread") -> "Spread":
        parts = [part for part in (self, other) if part.weight] or [self]
        weight, first, last = self.weight + other.weight, parts[0], parts[-1]
        mean = first.mean + (last.mean - first.mean) * (last.weight / weight if weight else 0)
        low, high = min(first.low, last.low), max(first.high, last.high)
        return Spread(self.missing + other.missing, weight, mean, low, high)


@dataclass(frozen=True)
class Census:
    """Censuses of different rows add up, matching levels by name.

    Features are measured as they enter the model, and the target as it is scored: before any log.
    """

    rows: int = 0
    numbers: dict[str, Spread] = field(default_factory=dict)
    spellings: dict[str, dict[str, int]] = field(default_factory=dict)
    # For each interaction of several categories, by its position: the levels seen together.
    combinations: dict[int, frozenset[tuple[str, ...]]] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Rows, schema: Schema) -> "Census":
        """Count at least one row."""
        weights = rows.weights(schema)
        columns = {**rows.numbers, schema.target.name: rows.as_written(schema.target)}
        numbers = {name: Spread.of(values, weights) for name, values in columns.items()}
        spellings = {}
        for name, labels in rows.labels.items():
            counts: Counter[str] = Counter()
            for spelling, count in zip(labels.spellings, np.bincount(labels.codes), strict=False):
                counts[spelling] += int(count)
            spellings[name] = dict(+counts)
        combinations = {}
        for position, names in enumerate(schema.interactions):
            if len(categories := categories_in(names, schema)) > 1:
                codes, meanings = rows.levels(categories)
                combinations[position] = frozenset(meanings[code] for code in np.unique(codes))
        return Census() + cls(len(rows), numbers, spellings, combinations)

    def __add__(self, other: "Census") -> "Census":
        numbers, spellings = dict(self.numbers), dict(self.spellings)
        combinations = dict(self.combinations)
        for name, spread in other.numbers.items():
            numbers[name] = numbers.get(name, Spread()) + spread
        for name, counts in other.spellings.items():
            spellings[name] = dict(Counter(spellings.get(name)) + Counter(counts))
            if len(spellings[name]) > limits.LEVELS:
                raise InputError(
                    f"Column {quoted(name)} has more than {limits.LEVELS:,} different values, the "
                    f"limit for a category. Leave it out with {option('drop')}."
                )
        for position, seen in other.combinations.items():
            combinations[position] = combinations.get(position, frozenset()) | seen
        return Census(self.rows + other.rows, numbers, spellings, combinations)

    def levels(self, column: Column) -> dict[str, tuple[str, int]]:
        """Each level's commonest spelling and its number of rows, in alphabetical order."""
        levels: dict[str, tuple[str, int]] = {}
        counts = self.spellings[column.name]
        for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
            shown, rows = levels.get(level_of(spelling), (spelling, 0))
            levels[level_of(spelling)] = shown, rows + counts[spelling]
        return dict(sorted(levels.items()))


def categories_in(names: tuple[str, ...], schema: Schema) -> list[str]:
    """The categories among the columns of an interaction, in the schema's order."""
    return [c.name for c in schema.features if c.name in names and c.kind == "category"]
