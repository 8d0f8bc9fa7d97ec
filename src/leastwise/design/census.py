"""What some rows contain: each number's range and mean, and how often each spelling occurs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from leastwise.design import limits
from leastwise.design.names import tidy
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.errors import InputError, quoted
from leastwise.kernels.arrays import Floats
from leastwise.wording import option


class TooManyLevels(InputError):
    name: str  # of the category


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

    def plus(self, shift: float) -> "Spread":
        """The spread of the values with this added to each."""
        return replace(self, mean=self.mean + shift, low=self.low + shift, high=self.high + shift)

    def __add__(self, other: "Spread") -> "Spread":
        parts = [part for part in (self, other) if part.weight] or [self]
        weight, first, last = self.weight + other.weight, parts[0], parts[-1]
        mean = first.mean + (last.mean - first.mean) * (last.weight / weight if weight else 0)
        low, high = min(first.low, last.low), max(first.high, last.high)
        return Spread(self.missing + other.missing, weight, mean, low, high)


@dataclass(frozen=True)
class Census:
    """Censuses of different rows add up, matching spellings by their text.

    Features are measured as they enter the model, and the target as it is scored: before any log.
    """

    rows: int = 0
    numbers: dict[str, Spread] = field(default_factory=dict)
    spellings: dict[str, dict[str, int]] = field(default_factory=dict)
    # For each of the schema's crossings, the spellings that were seen together.
    combinations: dict[tuple[str, ...], frozenset[tuple[str, ...]]] = field(default_factory=dict)
    # Each category and family whose spellings differed among neighbouring rows, and not only
    # from one file to the next.
    mixed: frozenset[tuple[str, str]] = frozenset()

    @classmethod
    def of(cls, rows: Rows, schema: Schema) -> "Census":
        """Count at least one row."""
        weights = rows.weights(schema)
        columns = {**rows.numbers, schema.target.name: rows.actual(schema)}
        numbers = {name: Spread.of(values, weights) for name, values in columns.items()}
        by_code = {
            name: np.bincount(labels.codes.astype(np.intp, copy=False)).tolist()
            for name, labels in rows.labels.items()
        }
        combinations = {}
        for names in schema.crossings:
            codes, meanings = rows.spellings(names)
            combinations[names] = frozenset(compress(meanings, np.bincount(codes)))
        return cls.of_counts(rows, schema, len(rows), numbers, by_code, combinations)

    @classmethod
    def of_counts(
        cls, among: Rows, schema: Schema, rows: int, numbers: dict[str, Spread],
        by_code: Mapping[str, Sequence[int]],
        combinations: dict[tuple[str, ...], frozenset[tuple[str, ...]]],
    ) -> "Census":  # fmt: skip
        """Of some `rows`, given how many have each of the codes in `among`."""
        spellings, mixed = {}, set()
        for name, labels in among.labels.items():
            counts = spellings[name] = dict[str, int]()
            for spelling, count in zip(labels.spellings, by_code[name], strict=False):
                if count:
                    counts[spelling] = counts.get(spelling, 0) + count
            _check_levels(name, counts)
            if not (rule := schema.spelling_of(name)).exact:
                families = Counter(map(rule.family, set(map(tidy, counts))))
                mixed |= {(name, family) for family, count in families.items() if count > 1}
        return cls(rows, numbers, spellings, combinations, frozenset(mixed))

    def __add__(self, other: "Census") -> "Census":
        if not (self.rows and other.rows):
            return self if self.rows else other
        numbers, spellings = dict(self.numbers), dict(self.spellings)
        combinations = dict(self.combinations)
        for name, spread in other.numbers.items():
            numbers[name] = numbers.get(name, Spread()) + spread
        for name, counts in other.spellings.items():
            spellings[name] = dict(Counter(spellings.get(name)) + Counter(counts))
            _check_levels(name, spellings[name])
        for names, seen in other.combinations.items():
            combinations[names] = combinations.get(names, frozenset()) | seen
        return Census(
            self.rows + other.rows, numbers, spellings, combinations, self.mixed | other.mixed
        )


def _check_levels(name: str, counts: Mapping[str, int]) -> None:
    if len(counts) > limits.LEVELS:
        error = TooManyLevels(
            f"Column {quoted(name)} has more than {limits.LEVELS:,} different values, the limit "
            f"for a category. Use {option('absorb')} for it, or leave it out with {option('drop')}."
        )
        error.name = name
        raise error
